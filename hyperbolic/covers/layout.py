"""Where the windows of a field lie, and what sampling them will cost."""

import math
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from ..memory import needed
from ..space.group import Group
from ..space.space import Space
from ..space.surface import FLAT, HYPERBOLIC, SPHERE, Surface
from .caps import fewest_caps, plan_caps
from .closed import closed_surface
from .cover import Cover
from .flat import CELL, SPACING, WRAPS, plan_grid
from .rings import Ring, lower_bound, plan_rings

MOST_WINDOWS = 5000
SIZE_STEP = 64
LARGEST_WINDOW = 4096
ENDLESS_TRUST = 0.78  # a face's circumradius over its window's half-width


@dataclass(frozen=True, eq=False)
class Layout:
    """A certified cover: listed frames, or for a disc a ring list, which can stand for millions of windows."""

    space: Space
    half_width: float
    trusted_radius: float
    window_size: int
    economy: str  # how to make it cheaper
    frames: Tensor | None = None
    rings: tuple[Ring, ...] = ()
    fewest: int | None = None  # where known: no cover with this trusted radius has fewer windows

    def __post_init__(self) -> None:
        if self.window_size % SIZE_STEP:
            raise ValueError(
                f"window_size is {self.window_size}. Use a multiple of {SIZE_STEP}, such as 1024 for FLUX."
            )
        if self.trusted_radius > self.half_width:
            raise ValueError(
                f"trusted_radius ({self.trusted_radius:g}) is larger than half_width ({self.half_width:g}), so the "
                f"windows would leave gaps. Try a trusted_radius of {0.75 * self.half_width:.2f}."
            )

    @property
    def surface(self) -> Surface:
        return self.space.surface

    @property
    def count(self) -> int:
        return sum(ring.n for ring in self.rings) if self.frames is None else len(self.frames)

    @property
    def pixels(self) -> int:
        return self.count * self.window_size**2

    def require_few(self, steps: int) -> None:
        if self.count > MOST_WINDOWS:
            raise ValueError(
                f"layout has {self.count:,} windows: {self.count * steps:,} model evaluations and "
                f"{needed(self.pixels, self.pixels) / 1e9:,.1f} GB of memory. The limit is {MOST_WINDOWS:,} windows. {self.economy}."
            )

    @cached_property
    def cover(self) -> Cover:
        frames = self.frames
        if frames is None:
            angles = [r.phase + torch.arange(r.n, dtype=torch.float64) * (math.tau / r.n) for r in self.rings]
            centres = [
                HYPERBOLIC.exp(r.radius * a.cos(), r.radius * a.sin()) for r, a in zip(self.rings, angles, strict=True)
            ]
            frames = HYPERBOLIC.upright(torch.cat(centres, 1))
        return Cover(self.space.group, frames, self.half_width)

    @cached_property
    def _copies(self) -> Tensor:
        return torch.cat([self.space.group.copies(frame, self.half_width) for frame in self.cover.frames])

    def nearby(self, points: Tensor) -> Tensor:
        """(K, M) distances from (3, M) points of the region to the centres around them, without listing all."""
        if self.frames is not None:
            return self.surface.distances(self._copies[:, :, 2].T.float(), points.float())
        n, radius, phase = torch.tensor(self.rings, dtype=torch.float64).T
        distance, angle = points[2].clamp(min=1).acosh(), torch.atan2(points[1], points[0])
        ring = torch.searchsorted(radius.contiguous(), distance) + torch.arange(-2, 2)[:, None, None]
        beside = torch.arange(-1, 2)[:, None]
        exists = (ring >= 0) & (ring < len(n))
        n, radius, phase = (v[ring.clamp(0, len(self.rings) - 1)] for v in (n, radius, phase))
        slot = (angle - phase) * n / math.tau
        apart = (slot.round() + beside - slot) * math.tau / n
        found = (points[2] * radius.cosh() - distance.sinh() * radius.sinh() * apart.cos()).clamp(min=1).acosh()
        return found.masked_fill_(~exists | (beside + 1 >= n), 99).flatten(0, 1).float()


def disc_layout(radius: float, half_width: float, trusted_radius: float, window_size: int) -> Layout:
    space, economy = Space(Group.trivial(HYPERBOLIC), radius), "Lower radius or window_size, or raise trusted_radius"
    rings, fewest = tuple(plan_rings(radius, trusted_radius)), lower_bound(radius, trusted_radius)
    return Layout(space, half_width, trusted_radius, window_size, economy, rings=rings, fewest=fewest)


def sphere_layout(field_of_view: float, trusted: float, window_size: int) -> Layout:
    """`trusted` is the share of a window's half-width that counts towards the cover."""
    reach = trusted * field_of_view / 2
    space, economy = Space(Group.trivial(SPHERE)), "Lower window_size, or raise field_of_view"
    frames = SPHERE.upright(torch.from_numpy(plan_caps(reach)).T)
    return Layout(space, field_of_view / 2, reach, window_size, economy, frames, fewest=fewest_caps(reach))


def endless_layout(windows: int, window_size: int) -> Layout:
    group, frames, reach = closed_surface(windows)
    return Layout(Space(group), reach / ENDLESS_TRUST, reach, window_size, "Lower window_size", frames)


def flat_layout(width: int, height: int, wrap: str, window_size: int) -> Layout:
    """A side that wraps is rounded to whole cells, and no window is wider than it, so that none overlaps itself."""
    wraps = WRAPS[wrap]
    width, height = (
        round(side / CELL) * CELL if wrapped else side for side, wrapped in zip((width, height), wraps, strict=True)
    )
    for side, wrapped in zip((width, height), wraps, strict=True):
        if wrapped:
            window_size = min(window_size, side // SIZE_STEP * SIZE_STEP)
    space, centres = plan_grid((width, height), wraps, window_size)
    economy = "Lower width and height, or raise window_size"
    return Layout(space, 1.0, SPACING * math.sqrt(2), window_size, economy, FLAT.upright(centres))
