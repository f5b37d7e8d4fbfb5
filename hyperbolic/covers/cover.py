"""Equal square windows on a surface, and how many of them blend at each place."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from ..space.group import Group
from ..space.surface import Surface


def hann(distance: Tensor, half_width: float) -> Tensor:
    return torch.cos((distance / half_width).clamp(max=1) * (math.pi / 2)).square()


def multiplicity(distances: Tensor, half_width: float) -> Tensor:
    weights = hann(distances, half_width) * (distances < half_width)
    return (weights.sum(0).square() / weights.square().sum(0).clamp(min=1e-20)).clamp(min=1)


@dataclass(frozen=True, eq=False)
class Cover:
    """Windows, which the group repeats."""

    group: Group
    frames: Tensor  # (N, 3, 3)
    half_width: float

    @property
    def surface(self) -> Surface:
        return self.group.surface

    @property
    def centres(self) -> Tensor:
        return self.frames[:, :, 2].T

    @property
    def overlaps(self) -> bool:
        """Whether there is more than one window, or copy of one."""
        return len(self.frames) > 1 or self.group.repeats

    def near(self, frame: Tensor, distance: float) -> tuple[Tensor, Tensor]:
        """The windows' copies within `distance` of a frame: whose they are, and their frames as seen from it."""
        return self.group.near(self.frames, frame, distance)

    def around(self, window: int, distance: float) -> tuple[Tensor, Tensor, int]:
        """Likewise around a window, and which of the copies is that window itself."""
        index, frames = self.near(self.frames[window], distance)
        return index, frames, int(self.surface.away(frames[:, :, 2].T).masked_fill(index != window, math.inf).argmin())

    def distances(self, frame: Tensor, points: Tensor, extent: float) -> Tensor:
        """(K, M) distances to a frame's points from the copies that may matter in a square of half-width `extent`."""
        frames = self.near(frame, math.sqrt(2) * (extent + self.half_width))[1]
        return self.surface.distances(frames[:, :, 2].T.float(), points.float())

    def territory(self, window: int, points: Tensor) -> Tensor:
        """Which of a window's own points are nearer to it than to any other."""
        _, frames, itself = self.around(window, 3 * self.half_width)
        return self.surface.nearest(frames[:, :, 2].T.float(), points.float()) == itself

    def multiplicity(self, frame: Tensor, points: Tensor, extent: float) -> Tensor:
        """m_eff of equation 8 under Hann weights, at points given in a frame."""
        return multiplicity(self.distances(frame, points, extent), self.half_width)
