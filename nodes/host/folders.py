"""Where files are saved and found: ComfyUI's own folders, under its own rules for names."""

import glob
import os
import re
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import folder_paths
from comfy_api.latest import io, ui
from comfy_execution.utils import get_executing_context

from ...hyperbolic.storage import SUFFIX
from ...ops.geometry import Size
from .serving import ROOT

LONGEST_NAME = 200  # bytes; file systems allow 255, and a number and suffix follow


def _roots() -> dict[str, str]:
    output, given = folder_paths.get_output_directory(), folder_paths.get_input_directory()
    return {"output": output, "input": given, "example": str(ROOT / "workflows")}


def _portable(prefix: str) -> str:
    """Only what Windows forbids in a name is replaced, so that files can move between machines."""
    text = re.sub(r'[<>:"|?*\x00-\x1f]', "_", prefix.strip()).replace("\\", "/")
    return os.path.normpath(text if text.rpartition("/")[2] else f"{text}escher")


def _ask_host(prefix: str, text: str, size: Size) -> tuple[Path, str, int]:
    try:
        if any(len(os.fsencode(part)) > LONGEST_NAME for part in Path(_portable(prefix)).parts):
            raise ValueError(f"a name is longer than {LONGEST_NAME} bytes")
        folder, name, number, *_ = folder_paths.get_save_image_path(text, _roots()["output"], size[1], size[0])
        if not os.access(folder, os.W_OK):
            raise PermissionError("its folder is read-only")
    except Exception as error:  # the host raises nothing narrower
        cause = str(error).splitlines()[0].strip("*. ").removeprefix("ERROR: ")
        raise ValueError(
            f"filename_prefix {prefix!r} cannot be used: {cause}. Use a plain name such as 'escher/print'."
        ) from error
    return Path(folder), name, number


def output_place(prefix: str, size: Size = (0, 0)) -> tuple[Path, str, int]:
    """The folder, created, the name and the next number that a filename_prefix asks for."""
    return _ask_host(prefix, _portable(prefix), size)


def check_prefix(prefix: str) -> None:
    """As far as its first variable: the host creates the folder, and %width% or %second% is not known yet."""
    _ask_host(prefix, _portable(prefix).partition("%")[0] + "_", (0, 0))


@dataclass
class _Saved:
    """What one node has saved, and how often some of it has gone missing since."""

    paths: set[Path] = field(default_factory=set)
    losses: int = 0


_SAVED: defaultdict[str | None, _Saved] = defaultdict(_Saved)


def _saved_by_this_node() -> _Saved:
    context = get_executing_context()
    return _SAVED[context and context.node_id]


def losses() -> int:
    """A number that rises when a file of the running node is deleted, so that the host's cache forgets the node."""
    saved = _saved_by_this_node()
    if missing := {path for path in saved.paths if not path.exists()}:
        saved.paths -= missing
        saved.losses += 1
    return saved.losses


def report(paths: list[Path], preview: bool = False) -> dict[str, Any]:
    """The UI output for files that the running node has saved."""
    _saved_by_this_node().paths.update(paths)
    relative = [Path(os.path.relpath(path, _roots()["output"])).as_posix() for path in paths]
    output: dict[str, Any] = {"escher_saved": [f"output/{name}" for name in relative]}
    if preview:
        parts = (name.rpartition("/") for name in relative)
        output["images"] = [ui.SavedResult(name, folder, io.FolderType.output) for folder, _, name in parts]
    return output


def viewer_folder() -> Path:
    return Path(folder_paths.get_temp_directory()) / "escher"


def field_files() -> list[str]:
    return [
        f"{name}/{Path(path).as_posix()}"
        for name, root in _roots().items()
        for path in sorted(glob.glob(f"**/*{SUFFIX}", root_dir=root, recursive=True))
    ]


def field_path(listed: str) -> Path:
    """A name from `field_files`. It may pass through a link that the user has made, but never climb out."""
    name, _, relative = listed.replace("\\", "/").partition("/")
    if name in _roots():
        root = Path(os.path.abspath(_roots()[name]))
        path = Path(os.path.normpath(root / relative))
        if path.is_relative_to(root) and os.path.isfile(path):
            return path
    raise ValueError(
        f"file {listed!r} does not exist in ComfyUI's output or input folder. "
        "Save a field, or drop a .escher file on the page, and press R to refresh."
    )
