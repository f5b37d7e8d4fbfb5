"""Numbered files that appear whole or not at all, and never replace another."""

import os
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from itertools import count
from pathlib import Path

Writer = Callable[[Path], None]


def _claim(paths: Iterable[Path], cleanup: ExitStack) -> list[Path] | None:
    """A partial file for each path, if all are free. Whoever creates it owns the name, even against another ComfyUI."""
    partials = []
    for path in paths:
        partial = path.with_name(f"{path.name}.partial")
        try:
            partial.touch(exist_ok=False)
        except FileExistsError:
            return None
        cleanup.callback(partial.unlink, missing_ok=True)
        if os.path.lexists(path):
            return None
        partials.append(partial)
    return partials


def _fill(partial: Path, write: Writer) -> None:
    mode = partial.stat().st_mode
    write(partial)
    partial.chmod(mode)  # safetensors makes its files private
    with partial.open("rb+") as file:
        os.fsync(file.fileno())


def publish(folder: Path, name: str, first: int, writers: Mapping[str, Writer]) -> list[Path]:
    """A file `name_00001<ending>` for each ending in `writers`, all under the lowest free number from `first` on."""
    for number in count(first):
        paths = [folder / f"{name}_{number:05}{ending}" for ending in writers]
        with ExitStack() as cleanup:
            if partials := _claim(paths, cleanup):
                for partial, write in zip(partials, writers.values(), strict=True):
                    _fill(partial, write)
                for partial, path in zip(partials, paths, strict=True):
                    partial.rename(path)
                cleanup.pop_all()
                break
    return paths
