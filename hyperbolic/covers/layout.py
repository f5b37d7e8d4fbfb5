"""Where the windows of a field lie, and what sampling them will cost."""

import math
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from ..space.surface import HYPERBOLIC, SPHERE, Surface
from .caps import fewest_caps, plan_caps
from .rings import Ring, lower_bound, plan_rings

MOST_WINDOWS = 5000
SIZE_STEP = 64
BYTES_PER_PIXEL = 9  # a decoded window with its halvings, and a sampler's copies of 16-channel latents


def hann(distance: Tensor, half_width: float) -> Tensor:
    return torch.cos((distance / half_width).clamp(max=1) * (math.pi / 2)).square()


@dataclass(frozen=True, eq=False)
class Cover:
    """Equal square windows on a surface."""

    surface: Surface
    frames: Tensor  # (N, 3, 3)
    half_width: float

    @property
    def centres(self) -> Tensor:
        return self.frames[:, :, 2].T

    def near(self, frame: Tensor, distance: float) -> tuple[Tensor, Tensor]:
        """The windows within `distance` of a frame, and their frames as seen from it."""
        index = (self.surface.distances(frame[:, 2:], self.centres)[0] < distance).nonzero().flatten()
        return index, self.surface.invert(frame) @ self.frames[index]

    def distances(self, frame: Tensor, points: Tensor, extent: float) -> tuple[Tensor, Tensor]:
        """The windows that may matter in a square of half-width `extent`, and their (K, M) distances to its points."""
        index, frames = self.near(frame, math.sqrt(2) * (extent + self.half_width))
        return index, self.surface.distances(frames[:, :, 2].T.float(), points.float())

    def multiplicity(self, frame: Tensor, points: Tensor, extent: float) -> Tensor:
        """m_eff of equation 8 under Hann weights, at points given in a frame."""
        return multiplicity(self.distances(frame, points, extent)[1], self.half_width)


def multiplicity(distances: Tensor, half_width: float) -> Tensor:
    weights = hann(distances, half_width) * (distances < half_width)
    return (weights.sum(0).square() / weights.square().sum(0).clamp(min=1e-20)).clamp(min=1)


@dataclass(frozen=True, eq=False)
class Layout:
    """A certified cover. A disc's is a ring list, which can stand for millions of windows."""

    surface: Surface
    radius: float  # infinite on the sphere
    half_width: float
    trusted_radius: float
    window_size: int
    rings: tuple[Ring, ...] = ()
    caps: Tensor | None = None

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
    def count(self) -> int:
        return sum(ring.n for ring in self.rings) if self.caps is None else self.caps.shape[1]

    @property
    def fewest(self) -> int:
        """No cover with this trusted radius has fewer windows."""
        return lower_bound(self.radius, self.trusted_radius) if self.rings else fewest_caps(self.trusted_radius)

    @property
    def memory(self) -> int:
        return self.count * self.window_size**2 * BYTES_PER_PIXEL

    def require_fit(self, steps: int, free_memory: int) -> None:
        if self.count > MOST_WINDOWS or self.memory > free_memory:
            lower = (
                "Lower radius or window_size, or raise trusted_radius"
                if self.rings
                else "Lower window_size, or raise field_of_view"
            )
            raise ValueError(
                f"layout has {self.count:,} windows: {self.count * steps:,} model evaluations and {self.memory / 1e9:,.1f} GB "
                f"of memory. The limits are {MOST_WINDOWS:,} windows and the {free_memory / 1e9:.1f} GB now free. {lower}."
            )

    @cached_property
    def cover(self) -> Cover:
        centres = self.caps
        if centres is None:
            angles = [
                ring.phase + torch.arange(ring.n, dtype=torch.float64) * (math.tau / ring.n) for ring in self.rings
            ]
            centres = torch.cat(
                [
                    HYPERBOLIC.exp(r.radius * a.cos(), r.radius * a.sin())
                    for r, a in zip(self.rings, angles, strict=True)
                ],
                1,
            )
        return Cover(self.surface, self.surface.upright(centres), self.half_width)

    def nearby(self, points: Tensor) -> Tensor:
        """(K, M) distances from (3, M) points to the centres around them, without listing every window."""
        if self.caps is not None:
            return self.surface.distances(self.caps.float(), points.float())
        n, radius, phase = torch.tensor(self.rings, dtype=torch.float64).T
        distance, angle = points[2].clamp(min=1).acosh(), torch.atan2(points[1], points[0])
        ring = torch.searchsorted(radius.contiguous(), distance) + torch.arange(-2, 2)[:, None, None]
        beside = torch.arange(-1, 2)[:, None]
        exists = (ring >= 0) & (ring < len(n))
        n, radius, phase = (v[ring.clamp(0, len(self.rings) - 1)] for v in (n, radius, phase))
        slot = (angle - phase) * n / math.tau
        apart = (slot.round() + beside - slot) * math.tau / n
        found = HYPERBOLIC.length(points[2] * radius.cosh() - distance.sinh() * radius.sinh() * apart.cos())
        return found.masked_fill_(~exists | (beside + 1 >= n), 99).flatten(0, 1).float()


def disc_layout(radius: float, half_width: float, trusted_radius: float, window_size: int) -> Layout:
    return Layout(
        HYPERBOLIC, radius, half_width, trusted_radius, window_size, tuple(plan_rings(radius, trusted_radius))
    )


def sphere_layout(field_of_view: float, trusted: float, window_size: int) -> Layout:
    """`trusted` is the share of a window's half-width that counts towards the cover."""
    reach = trusted * field_of_view / 2
    return Layout(SPHERE, math.inf, field_of_view / 2, reach, window_size, caps=torch.from_numpy(plan_caps(reach)).T)
