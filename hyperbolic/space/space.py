"""What a field covers: a surface, the group that repeats it, and where it ends."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from .group import Group
from .surface import Surface


@dataclass(frozen=True, eq=False)
class Space:
    group: Group
    radius: float = math.inf  # of a disc
    rectangle: tuple[float, float] | None = None  # half the width and height of a flat field, or of its repeat

    @property
    def surface(self) -> Surface:
        return self.group.surface

    @property
    def limits(self) -> tuple[float, float]:
        """The largest |x| and |y|: a rectangle ends wherever the group does not repeat it."""
        x, y = (
            self.rectangle[axis] if self.rectangle and (self.group.normals[:, axis].abs() < 1e-9).all() else math.inf
            for axis in (0, 1)
        )
        return x, y

    def margin(self, homogeneous: Tensor) -> Tensor:
        """For (4, ...) points (x, y, t, w), a smooth value that is positive where the field has content."""
        x, y, t, w = homogeneous
        margins = [w * limit - v.abs() for v, limit in zip((x, y, t), self.bounds, strict=True) if limit < math.inf]
        return torch.stack(margins).amin(0) if margins else w

    @property
    def bounds(self) -> tuple[float, float, float]:
        """The largest |x|, |y| and |t|."""
        return *self.limits, math.cosh(self.radius)

    def holds(self, points: Tensor, beyond: float = 0.0) -> Tensor:
        """Which (3, ...) points lie in the field, or up to a distance beyond it."""
        x, y = self.limits
        within = (points[0].abs() < x + beyond) & (points[1].abs() < y + beyond)
        return within & (self.surface.away(points) < self.radius + beyond)
