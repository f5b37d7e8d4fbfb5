"""The field file: safetensors with one JSON header. docs/field-format.md is its specification."""

import json
import math
from dataclasses import asdict
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file

from .covers.layout import SIZE_STEP
from .field import WEIGHT_CELLS, Field, Window, halvings
from .files import publish
from .space.surface import Surface
from .tiling import MOST_SIDES, SYMMETRIES, Tiling

VERSION = 1
SUFFIX = ".escher"
KEY = "escher_field"
MOST_STORED = 100_000


def save_field(field: Field, folder: Path, name: str) -> Path:
    header = {
        "version": VERSION,
        "curvature": field.surface.curvature,
        "radius": field.radius if math.isfinite(field.radius) else None,
        "tiling": asdict(field.tiling) if field.tiling else None,
    }
    tensors = {
        "frames": field.frames.contiguous(),
        "half_widths": torch.tensor([window.half_width for window in field.windows], dtype=torch.float64),
        "is_repair": torch.tensor([window.is_repair for window in field.windows]),
        "weights": torch.stack([window.weight for window in field.windows]),
        **{f"pixels.{i}": window.levels[0].contiguous() for i, window in enumerate(field.windows)},
    }
    return publish(folder, name, SUFFIX, lambda path: save_file(tensors, path, {KEY: json.dumps(header)}))


def load_field(path: Path, free_memory: int) -> Field:
    try:
        size = path.stat().st_size
        _require(
            size * 4 / 3 <= free_memory,
            f"its {size / 1e9:.1f} GB do not fit in the {free_memory / 1e9:.1f} GB of free memory",
        )
        with safe_open(path, "pt") as file:
            return _read(file)
    except (SafetensorError, OSError, ValueError, KeyError, TypeError, OverflowError, RecursionError) as error:
        cause = f"it is cut short, damaged or not a field ({error})" if not isinstance(error, _Unreadable) else error
        raise ValueError(
            f"Cannot load '{path.name}': {cause}. Choose a complete file written by Escher Save Field."
        ) from error


class _Unreadable(ValueError):
    pass


def _require(condition: object, cause: str) -> None:
    if not condition:
        raise _Unreadable(cause)


def _read(file: safe_open) -> Field:
    _require(KEY in (file.metadata() or {}), "it holds tensors, but not a field")
    header = json.loads(file.metadata()[KEY])
    _require(
        header["version"] == VERSION, f"its format is version {header['version']}, which needs a newer ComfyUI-Escher"
    )
    _require(header["curvature"] in (-1, 1), "its surface is unknown")
    surface, radius = (
        Surface(int(header["curvature"])),
        math.inf if header["radius"] is None else float(header["radius"]),
    )

    def tensor(name: str, dtype: torch.dtype, *shape: int) -> torch.Tensor:
        # A copy, so that the field does not depend on the file staying there.
        values = file.get_tensor(name).clone()
        _require(values.dtype == dtype and values.shape == shape, f"its '{name}' has the wrong shape or type")
        return values

    n = math.prod(file.get_slice("half_widths").get_shape())
    _require(1 <= n <= MOST_STORED, f"it has {n} windows, and the limit is {MOST_STORED}")
    frames, half_widths = tensor("frames", torch.float64, n, 3, 3), tensor("half_widths", torch.float64, n)
    is_repair, weights = (
        tensor("is_repair", torch.bool, n),
        tensor("weights", torch.uint8, n, WEIGHT_CELLS, WEIGHT_CELLS),
    )
    error = surface.invert(frames) @ frames - torch.eye(3)
    _require(
        (error.abs() < 1e-3).all() and (frames[:, 2, 2] > 0).logical_or(torch.tensor(surface.curvature > 0)).all(),
        "its frames are damaged",
    )
    _require(((half_widths > 1e-3) & (half_widths < 30)).all() and not is_repair[0], "its windows are damaged")
    tiling = None
    if (settings := header["tiling"]) is not None:
        sides = all(type(settings[key]) is int and 3 <= settings[key] <= MOST_SIDES for key in "pq")
        _require(
            sides and settings["symmetry"] in SYMMETRIES and 0 < settings["tile_size"] <= 1, "its tiling is damaged"
        )
        _require(n == 1 and surface.curvature < 0, "its tiling is damaged")
        tiling = Tiling(**settings)
    _require(radius == math.inf if tiling or surface.curvature > 0 else 0 < radius < 30, "its radius is damaged")
    windows = []
    for i in range(n):
        side = math.isqrt(math.prod(file.get_slice(f"pixels.{i}").get_shape()) // 3)
        _require(side and side % SIZE_STEP == 0, f"its window {i} has an impossible size")
        pixels = tensor(f"pixels.{i}", torch.uint8, 3, side, side)
        windows.append(Window(frames[i], float(half_widths[i]), halvings(pixels), weights[i], bool(is_repair[i])))
    return Field(surface, radius, tuple(windows), tiling)
