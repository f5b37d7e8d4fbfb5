"""A picture on a surface: decoded windows, each with its frame and its share of every place.

The colour of a place is the weighted mean of the windows there, in any order. A repair is one more
window, whose share is taken from those below it, so no pixel is ever resampled twice. Where the
space repeats, a place is first folded into the group's region, and meets the windows' copies there.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

from ..ops.resample import halve, interpolate, premultiply
from .covers.cover import Cover
from .space.group import Group
from .space.space import Space
from .space.surface import Surface
from .tiling import Tiling

WEIGHT_CELLS = 128
LEVELS = 5


def to_bytes(values: Tensor) -> Tensor:
    return values.mul(255).add_(0.5).clamp_(0, 255).byte().cpu()


def with_channels(pixels: Tensor, channels: int) -> Tensor:
    """(C, H, W) bytes, made opaque RGBA if four channels are wanted."""
    return pixels if len(pixels) == channels else torch.cat([pixels, torch.full_like(pixels[:1], 255)])


def halvings(pixels: Tensor) -> tuple[Tensor, ...]:
    """(C, S, S) bytes and their halvings, kept so that distant windows cost little to draw."""
    levels = [pixels]
    for _ in range(LEVELS - 1):
        levels.append(halve(levels[-1].float()).round_().byte())
    return tuple(levels)


@dataclass(frozen=True, eq=False)
class Window:
    frame: Tensor
    half_width: float
    levels: tuple[Tensor, ...]  # RGB, or RGB multiplied by a fourth channel of alpha
    weight: Tensor  # (WEIGHT_CELLS, WEIGHT_CELLS) bytes
    is_repair: bool = False
    is_kept: bool = False  # it holds a finished picture, which has no junctions and which repairs leave alone
    copies: Tensor | None = None  # (K, 3, 3) its frames around the region, where those are not just `frame`

    def repeated(self, group: Group) -> "Window":
        return replace(self, copies=group.copies(self.frame, self.reach)) if group.repeats else self

    @property
    def placements(self) -> Tensor:
        return self.frame[None] if self.copies is None else self.copies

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
    space: Space
    windows: tuple[Window, ...]
    window_size: int  # the side in pixels at which a model paints it

    @property
    def surface(self) -> Surface:
        return self.space.surface

    @cached_property
    def channels(self) -> int:
        return max(len(window.levels[0]) for window in self.windows)

    @cached_property
    def placements(self) -> tuple[Tensor, Tensor]:
        """Every copy that is drawn, in the windows' order: whose it is, and its frame."""
        frames = [window.placements for window in self.windows]
        return torch.repeat_interleave(torch.tensor([len(some) for some in frames])), torch.cat(frames)

    @cached_property
    def frames(self) -> Tensor:
        return torch.stack([window.frame for window in self.windows])

    @cached_property
    def cover(self) -> Cover:
        """The windows of stage A, of which there may be none."""
        first = [i for i, window in enumerate(self.windows) if not (window.is_repair or window.is_kept)]
        return Cover(self.space.group, self.frames[first], self.windows[min(first, default=0)].half_width)

    @cached_property
    def mean_colour(self) -> Tensor:
        """In bytes."""
        return torch.stack(
            [with_channels(w.levels[-1], self.channels).float().mean((1, 2)) for w in self.windows[:32]]
        ).mean(0)

    def painted(self, patches: list[Window]) -> "Field":
        """This field under more windows, in order; each one's weight is its opacity."""
        surface, group = self.surface, self.space.group
        windows = [*self.windows, *(patch.repeated(group) for patch in patches)]
        frames = torch.stack([window.frame for window in windows])
        reaches = torch.tensor([window.reach for window in windows])
        grids = {h: surface.grid(h, WEIGHT_CELLS).float() for h in {window.half_width for window in windows}}
        for top, patch in enumerate(patches, len(self.windows)):
            opacity = patch.weight[None] / 255
            index, seen = group.near(frames[:top], patch.frame, float(reaches.max()) + patch.reach)
            close = surface.away(seen[:, :, 2].T) < reaches[index] + patch.reach
            for i, frame in zip(index[close].tolist(), seen[close].float(), strict=True):
                below = windows[i]
                x, y = window_position(surface, frame @ grids[below.half_width], patch.half_width)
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
    """The endless field of a (3 or 4, S, S) picture that already has the tiling's symmetry.

    Its one window holds the whole polygon, and so needs no copies.
    """
    pixels = to_bytes(premultiply(picture[None])[0])
    pixels = pixels[:3] if (pixels[3:] == 255).all() else pixels
    weight = torch.full((WEIGHT_CELLS, WEIGHT_CELLS), 255, dtype=torch.uint8)
    window = Window(torch.eye(3, dtype=torch.float64), tiling.half_width, halvings(pixels), weight, is_kept=True)
    return Field(tiling.space, (window,), window.size)
