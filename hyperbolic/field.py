"""A picture on a surface: decoded windows, each with its frame and its share of every place.

The colour of a place is the weighted mean of the windows there, in any order. A repair is one more
window, whose share is taken from those below it, so no pixel is ever resampled twice.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

from ..ops.resample import halve, interpolate
from .covers.layout import Cover
from .space.surface import Surface
from .tiling import Tiling

WEIGHT_CELLS = 128
LEVELS = 5


def to_bytes(values: Tensor) -> Tensor:
    return values.mul(255).add_(0.5).clamp_(0, 255).byte().cpu()


def halvings(pixels: Tensor) -> tuple[Tensor, ...]:
    """(3, S, S) bytes and their halvings, kept so that distant windows cost little to draw."""
    levels = [pixels]
    for _ in range(LEVELS - 1):
        levels.append(halve(levels[-1].float()).round_().byte())
    return tuple(levels)


@dataclass(frozen=True, eq=False)
class Window:
    frame: Tensor
    half_width: float
    levels: tuple[Tensor, ...]
    weight: Tensor  # (WEIGHT_CELLS, WEIGHT_CELLS) bytes
    is_repair: bool = False

    @property
    def size(self) -> int:
        return self.levels[0].shape[-1]

    @cached_property
    def reach(self) -> float:
        """How far from its centre the window has any weight."""
        axis = (torch.arange(WEIGHT_CELLS) + 0.5 - WEIGHT_CELLS / 2).abs() + 1
        return float((torch.hypot(axis[:, None], axis) * (self.weight > 0)).max()) * 2 * self.half_width / WEIGHT_CELLS


@dataclass(frozen=True, eq=False)
class Field:
    surface: Surface
    radius: float  # of the disc that is shown; infinite for a sphere or a tiling
    windows: tuple[Window, ...]
    tiling: Tiling | None = None  # repeats the only window over the whole plane

    @cached_property
    def frames(self) -> Tensor:
        return torch.stack([window.frame for window in self.windows])

    @cached_property
    def cover(self) -> Cover:
        """The windows of stage A."""
        first = [window for window in self.windows if not window.is_repair]
        return Cover(self.surface, torch.stack([window.frame for window in first]), first[0].half_width)

    @cached_property
    def mean_colour(self) -> Tensor:
        """In bytes."""
        return torch.stack([window.levels[-1].float().mean((1, 2)) for window in self.windows[:32]]).mean(0)

    def painted(self, patches: list[Window]) -> "Field":
        """This field under more windows, in order; each one's weight is its opacity."""
        windows, surface = [*self.windows, *patches], self.surface
        centres = torch.stack([window.frame[:, 2] for window in windows], 1)
        reaches = torch.tensor([window.reach for window in windows])
        grids = {h: surface.grid(h, WEIGHT_CELLS).float() for h in {window.half_width for window in windows}}
        for top, patch in enumerate(patches, len(self.windows)):
            opacity, inverse = patch.weight[None] / 255, surface.invert(patch.frame)
            close = surface.distances(patch.frame[:, 2:], centres[:, :top])[0] < reaches[:top] + patch.reach
            for i in close.nonzero().flatten().tolist():
                below = windows[i]
                x, y = window_position(
                    surface, (inverse @ below.frame).float() @ grids[below.half_width], patch.half_width
                )
                hidden = (interpolate(opacity, x, y)[0] * inside(x, y)).view_as(below.weight)
                windows[i] = replace(below, weight=to_bytes(below.weight / 255 * (1 - hidden)))
        return replace(self, windows=tuple(w for w in windows if not w.is_repair or w.weight.any()))


def window_position(surface: Surface, points: Tensor, half_width: float | Tensor) -> tuple[Tensor, Tensor]:
    """Points in a window's frame, as fractions of its width and height."""
    u, v = surface.log(points)
    return u.mul_(0.5 / half_width).add_(0.5), v.mul_(0.5 / half_width).add_(0.5)


def inside(x: Tensor, y: Tensor) -> Tensor:
    return torch.maximum((x - 0.5).abs_(), (y - 0.5).abs_()) < 0.5


def tiling_field(picture: Tensor, tiling: Tiling) -> Field:
    """The endless field of a (3, S, S) picture that already has the tiling's symmetry."""
    weight = torch.full((WEIGHT_CELLS, WEIGHT_CELLS), 255, dtype=torch.uint8)
    window = Window(torch.eye(3, dtype=torch.float64), tiling.half_width, halvings(to_bytes(picture)), weight)
    return Field(Surface(-1), math.inf, (window,), tiling)
