"""Numbered files that appear whole or not at all, and never replace another."""

import os
from collections.abc import Callable
from itertools import count
from pathlib import Path


def publish(folder: Path, name: str, suffix: str, write: Callable[[Path], None]) -> Path:
    """`write` fills a partial file, which then becomes `name_00001<suffix>` or the next free number."""
    for number in count(1):
        path = folder / f"{name}_{number:05}{suffix}"
        partial = path.with_name(f"{path.name}.partial")
        # Whoever creates the partial file owns the number, even against another ComfyUI.
        try:
            partial.touch(exist_ok=False)
        except FileExistsError:
            continue
        if not os.path.lexists(path):
            break
        partial.unlink()
    try:
        mode = partial.stat().st_mode
        write(partial)
        partial.chmod(mode)  # safetensors makes its files private
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        partial.rename(path)
    except BaseException:
        partial.unlink(missing_ok=True)
        raise
    return path
