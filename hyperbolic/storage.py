"""The field file: safetensors with one JSON header. docs/field-format.md is its specification."""

import json
import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file

from .covers.layout import SIZE_STEP
from .field import WEIGHT_CELLS, Field, Window, halvings
from .space.colours import MOST_COLOURS
from .space.group import Group
from .space.space import Space
from .space.surface import Surface
from .tiling import MOST_SIDES, SYMMETRIES, Tiling

VERSION = 2
SUFFIX = ".escher"
KEY = "escher_field"
MOST_STORED = 100_000
MOST_COPIES = 1_000_000
LARGEST_LENGTH = 1e4


def save_field(field: Field, path: Path) -> None:
    space, group, (owners, copies) = field.space, field.space.group, field.placements
    header = {
        "version": VERSION,
        "curvature": field.surface.curvature,
        "radius": space.radius if math.isfinite(space.radius) else None,
        "rectangle": space.rectangle,
        "colours": group.colours,
        "window_size": field.window_size,
    }
    tensors = {
        "normals": group.normals.contiguous(),
        "pairings": group.pairings.contiguous(),
        "shades": group.shades,
        "copies": copies,
        "copy_counts": owners.bincount(),
        "frames": field.frames.contiguous(),
        "half_widths": torch.tensor([window.half_width for window in field.windows], dtype=torch.float64),
        "is_repair": torch.tensor([window.is_repair for window in field.windows]),
        "is_kept": torch.tensor([window.is_kept for window in field.windows]),
        "weights": torch.stack([window.weight for window in field.windows]),
        **{f"pixels.{i}": window.levels[0].contiguous() for i, window in enumerate(field.windows)},
    }
    save_file(tensors, path, {KEY: json.dumps(header)})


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


def _whole(value: Any, low: int, high: int) -> bool:
    return type(value) is int and low <= value <= high


class _Reader:
    """A file's tensors, checked as they are read."""

    def __init__(self, file: safe_open, surface: Surface) -> None:
        self.file, self.surface = file, surface

    def count(self, name: str) -> int:
        return math.prod(self.file.get_slice(name).get_shape())

    def tensor(self, name: str, dtype: torch.dtype, *shape: int) -> torch.Tensor:
        # A copy, so that the field does not depend on the file staying there.
        values = self.file.get_tensor(name).clone()
        _require(values.dtype == dtype and values.shape == shape, f"its '{name}' has the wrong shape or type")
        return values

    def isometries(self, name: str, count: int) -> torch.Tensor:
        frames = self.tensor(name, torch.float64, count, 3, 3)
        exact = ((self.surface.invert(frames) @ frames - torch.eye(3)).abs() < 1e-3).all()
        upper = self.surface.curvature > 0 or (frames[:, 2, 2] > 0).all()
        near = self.surface.curvature or (frames.abs() < LARGEST_LENGTH).all()
        _require(exact and upper and near, f"its {name} are damaged")
        return frames

    def pixels(self, window: int) -> torch.Tensor:
        shape = self.file.get_slice(f"pixels.{window}").get_shape()
        possible = len(shape) == 3 and shape[0] in (3, 4) and shape[1] and shape[1] % SIZE_STEP == 0
        _require(possible, f"its window {window} has an impossible size")
        return self.tensor(f"pixels.{window}", torch.uint8, shape[0], shape[1], shape[1])

    def windows(self) -> list[Window]:
        n = self.count("half_widths")
        _require(1 <= n <= MOST_STORED, f"it has {n} windows, and the limit is {MOST_STORED}")
        frames, half_widths = self.isometries("frames", n), self.tensor("half_widths", torch.float64, n)
        is_repair = self.tensor("is_repair", torch.bool, n)
        weights = self.tensor("weights", torch.uint8, n, WEIGHT_CELLS, WEIGHT_CELLS)
        _require(((half_widths > 1e-3) & (half_widths < 30)).all(), "its windows are damaged")
        return [
            Window(frames[i], float(half_widths[i]), halvings(self.pixels(i)), weights[i], bool(is_repair[i]))
            for i in range(n)
        ]

    def copies(self, windows: int) -> tuple[torch.Tensor, ...]:
        counts = self.tensor("copy_counts", torch.int64, windows).tolist()
        _require(min(counts) >= 1 and sum(counts) <= MOST_COPIES, "its copies are damaged")
        return self.isometries("copies", sum(counts)).split(counts)

    def group(self, colours: Any) -> Group:
        edges = self.count("shades")
        _require(edges <= MOST_SIDES and _whole(colours, 1, MOST_COLOURS), "its group is damaged")
        normals, shades = self.tensor("normals", torch.float64, edges, 3), self.tensor("shades", torch.int64, edges)
        pairings = self.isometries("pairings", edges)
        lengths = normals.square() @ normals.new_tensor([1, 1, self.surface.curvature])
        valid = ((lengths - 1).abs() < 1e-6) & (normals[:, 2] <= 1e-9) & (shades >= 0) & (shades < colours)
        _require(valid.all(), "its group is damaged")
        return Group(self.surface, normals, pairings, shades, colours)


def _from_version_1(reader: _Reader, header: dict[str, Any], radius: float) -> Field:
    """It named a tiling where later versions store the group, and had no flat surface."""
    windows, space = reader.windows(), Space(Group.trivial(reader.surface), radius)
    if (settings := header["tiling"]) is not None:
        sides = all(_whole(settings[key], 3, MOST_SIDES) for key in "pq")
        _require(sides and settings["symmetry"] in SYMMETRIES and len(windows) == 1, "its tiling is damaged")
        space = Space(Tiling(settings["p"], settings["q"], settings["symmetry"]).group, radius)
        _require(space.surface == reader.surface, "its tiling is damaged")
        windows = [replace(windows[0], is_kept=True)]
    return Field(space, tuple(windows), windows[0].size)


def _from_version_2(reader: _Reader, header: dict[str, Any], radius: float) -> Field:
    windows, rectangle, size = reader.windows(), header["rectangle"], header["window_size"]
    if rectangle is not None:
        width, height = map(float, rectangle)
        _require(1e-3 < width < LARGEST_LENGTH and 1e-3 < height < LARGEST_LENGTH, "its rectangle is damaged")
        rectangle = width, height
    _require(_whole(size, SIZE_STEP, 2**16) and size % SIZE_STEP == 0, "its window_size is damaged")
    kept, copies = reader.tensor("is_kept", torch.bool, len(windows)).tolist(), reader.copies(len(windows))
    placed = (replace(window, is_kept=kept[i], copies=copies[i]) for i, window in enumerate(windows))
    return Field(Space(reader.group(header["colours"]), radius, rectangle), tuple(placed), size)


def _read(file: safe_open) -> Field:
    _require(KEY in (file.metadata() or {}), "it holds tensors, but not a field")
    header = json.loads(file.metadata()[KEY])
    read = {1: _from_version_1, 2: _from_version_2}.get(header["version"])
    if read is None:
        raise _Unreadable(f"its format is version {header['version']}, which needs a newer ComfyUI-Escher")
    _require(_whole(header["curvature"], -1, 1), "its surface is unknown")
    radius = math.inf if header["radius"] is None else float(header["radius"])
    field = read(_Reader(file, Surface(header["curvature"])), header, radius)
    disc = field.surface.curvature < 0 and not field.space.group.repeats
    _require(0 < radius < 30 if disc else radius == math.inf, "its radius is damaged")
    _require(bool(field.space.rectangle) == (field.surface.curvature == 0), "its rectangle is damaged")
    return field
