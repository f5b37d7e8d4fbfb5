"""Field files, confined to ComfyUI's input and output folders."""

import os
import re
from pathlib import Path

import folder_paths

from ...hyperbolic.storage import SUFFIX

LONGEST_NAME = 200  # bytes; file systems allow 255, and a number and suffix follow


def _roots() -> dict[str, Path]:
    return {"output": Path(folder_paths.get_output_directory()), "input": Path(folder_paths.get_input_directory())}


def _within(root: Path, relative: str, what: str) -> Path:
    path = root / relative.replace("\\", "/")
    if "\0" in relative or not path.resolve().is_relative_to(root.resolve()):
        raise ValueError(f"{what} leads outside ComfyUI's {root.name} folder. Use a plain name such as 'escher/field'.")
    return path


def output_place(prefix: str) -> tuple[Path, str]:
    """The folder, created, and the name that a filename_prefix asks for."""
    what = f"filename_prefix {prefix!r}"
    _within(_roots()["output"], prefix, what)
    # Only what Windows forbids in a name is replaced, so that files can move between machines.
    *folders, name = re.split(r"[/\\]", re.sub(r'[<>:"|?*\x00-\x1f]', "_", prefix.strip()))
    if any(len(os.fsencode(part)) > LONGEST_NAME for part in (*folders, name)):
        raise ValueError(f"{what} is too long for a file name. Shorten it to {LONGEST_NAME} bytes.")
    folder = _within(_roots()["output"], "/".join(folders), what)
    folder.mkdir(parents=True, exist_ok=True)
    return folder, name or "field"


def viewer_folder() -> Path:
    return Path(folder_paths.get_temp_directory()) / "escher"


def label(path: Path) -> str:
    """How a saved file is listed."""
    return "output/" + path.resolve().relative_to(_roots()["output"].resolve()).as_posix()


def field_files() -> list[str]:
    return sorted(
        f"{name}/{path.relative_to(root).as_posix()}"
        for name, root in _roots().items()
        for path in root.rglob(f"*{SUFFIX}")
    )


def field_path(listed: str) -> Path:
    name, _, relative = listed.partition("/")
    path = _within(_roots()[name], relative, f"file {listed!r}") if name in _roots() else None
    if not (path and path.is_file()):
        raise ValueError(
            f"file {listed!r} does not exist. Save a field, or copy one into ComfyUI's input folder, and press R to refresh."
        )
    return path
