"""A picture on a surface: decoded windows, each with its frame and its share of every place.

The colour of a place is the weighted mean of the windows there, in any order. A repair is one more
window, whose share is taken from those below it, so no pixel is ever resampled twice. Where the
space repeats, a place is first folded into the group's region, and meets the windows' copies there.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import torch
import torch.nn.functional as F
from torch import Tensor

from ..ops.resample import halve, interpolate, premultiply, unpremultiply_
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


def without_idle_alpha(pixels: Tensor) -> Tensor:
    return pixels[:3] if (pixels[3:] == 255).all() else pixels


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

    def kept(self) -> "Window":
        """As a finished, opaque picture under new paint. Where it was transparent, it has no weight."""
        if len(self.levels[0]) == 3:
            return replace(self, is_kept=True)
        picture = unpremultiply_(self.levels[0][None] / 255)[0]
        weight = to_bytes(self.weight / 255 * F.adaptive_avg_pool2d(picture[3:], WEIGHT_CELLS)[0])
        return replace(self, levels=halvings(to_bytes(picture[:3])), weight=weight, is_kept=True)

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


class Layer:
    """Windows that lie side by side, such as those of one repaint."""

    def __init__(self, group: Group, windows: list[Window]) -> None:
        self.group, self.windows = group, windows
        self.frames = torch.stack([window.frame for window in windows])
        self.reach = max(window.reach for window in windows)

    def opacity(self, frame: Tensor, points: Tensor, reach: float) -> Tensor:
        """Their total weight, from 0 to 1, at (3, M) points within `reach` of a frame's centre."""
        surface, total = self.group.surface, torch.zeros(points.shape[1])
        index, frames = self.group.near(self.frames, frame, reach + self.reach)
        for i, inverse in zip(index.tolist(), surface.invert(frames).float(), strict=True):
            x, y = window_position(surface, inverse @ points.float(), self.windows[i].half_width)
            total += interpolate(self.windows[i].weight[None] / 255, x, y)[0] * inside(x, y)
        # Shares are rounded to bytes, and so add up to 1 only nearly.
        return total.mul_(1.03).clamp_(max=1)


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
    def sampled(self) -> list[int]:
        """The windows of stage A, of which there may be none."""
        return [i for i, window in enumerate(self.windows) if not (window.is_repair or window.is_kept)]

    @cached_property
    def cover(self) -> Cover:
        half_width = self.windows[min(self.sampled, default=0)].half_width
        return Cover(self.space.group, self.frames[self.sampled], half_width)

    @cached_property
    def mean_colour(self) -> Tensor:
        """In bytes."""
        return torch.stack(
            [with_channels(w.levels[-1], self.channels).float().mean((1, 2)) for w in self.windows[:32]]
        ).mean(0)

    @cached_property
    def kept(self) -> Layer | None:
        windows = [window for window in self.windows if window.is_kept]
        return Layer(self.space.group, windows) if windows else None

    def painted(self, patches: list[Window]) -> "Field":
        """This field under a layer of more windows, whose total weight is their opacity."""
        layer, windows = Layer(self.space.group, patches), []
        grids = {h: self.surface.grid(h, WEIGHT_CELLS).float() for h in {w.half_width for w in self.windows}}
        for below in self.windows:
            hidden = layer.opacity(below.frame, grids[below.half_width], below.reach).view_as(below.weight)
            windows.append(
                replace(below, weight=to_bytes(below.weight / 255 * (1 - hidden))) if hidden.any() else below
            )
        windows += [patch.repeated(self.space.group) for patch in patches]
        # Stage A's windows stay even when they are hidden, since they say where the junctions are.
        return replace(self, windows=tuple(w for w in windows if w.weight.any() or not (w.is_repair or w.is_kept)))

    def scaled(self, factor: float) -> "Field":
        """A flat field with all its lengths multiplied."""
        group, (width, height) = self.space.group, self.space.rectangle or (1, 1)

        def moved(frames: Tensor) -> Tensor:
            return frames * frames.new_tensor([[1, 1, factor], [1, 1, factor], [1, 1, 1]])

        normals = group.normals * group.normals.new_tensor([1, 1, factor])
        space = Space(
            replace(group, normals=normals, pairings=moved(group.pairings)), rectangle=(width * factor, height * factor)
        )
        windows = (
            replace(w, frame=moved(w.frame), half_width=w.half_width * factor, copies=moved(w.placements))
            for w in self.windows
        )
        return replace(self, space=space, windows=tuple(windows))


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
    pixels = without_idle_alpha(to_bytes(premultiply(picture[None])[0]))
    weight = torch.full((WEIGHT_CELLS, WEIGHT_CELLS), 255, dtype=torch.uint8)
    window = Window(torch.eye(3, dtype=torch.float64), tiling.half_width, halvings(pixels), weight, is_kept=True)
    return Field(tiling.space, (window,), window.size)
