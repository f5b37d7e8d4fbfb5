"""A picture's rectangle in the plane of a geometry."""

from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class Canvas:
    """The origin is at `center`, a fraction of the picture; one unit is half the shorter side."""

    height: int
    width: int
    center: tuple[float, float] = (0.5, 0.5)

    @property
    def unit(self) -> float:
        return min(self.width, self.height) / 2

    @property
    def bounds(self) -> tuple[float, float, float, float]:
        """Left, top, right, bottom."""
        return (*self.at(0, 0), *self.at(1, 1))

    def at(self, x: float, y: float) -> tuple[float, float]:
        """The point at these fractions of the width and height."""
        return (x - self.center[0]) * self.width / self.unit, (y - self.center[1]) * self.height / self.unit

    def to_plane(self, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        return (x - self.center[0] * self.width).div_(self.unit), (y - self.center[1] * self.height).div_(self.unit)

    def to_pixels(self, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        return (x * self.unit).add_(self.center[0] * self.width), (y * self.unit).add_(self.center[1] * self.height)

    def depth(self, x: Tensor, y: Tensor) -> Tensor:
        """The share of the way from the edge to the origin; negative outside."""
        return 1 - self.reach(x, y)

    def reach(self, x: Tensor, y: Tensor) -> Tensor:
        """The share of the way from the origin to the edge."""
        left, top, right, bottom = self.bounds
        return (x * (1 / left)).clamp_(min=x * (1 / right)).clamp_(min=y * (1 / top)).clamp_(min=y * (1 / bottom))

    def holds(self, other: "Canvas") -> bool:
        """Whether another canvas lies within this one, give or take a pixel."""
        slack = 1 / min(self.unit, other.unit)
        return all(abs(theirs) <= abs(ours) + slack for ours, theirs in zip(self.bounds, other.bounds, strict=True))

    def margin(self, x: Tensor, y: Tensor) -> Tensor:
        """Distance to the nearest edge; negative outside."""
        left, top, right, bottom = self.bounds
        return torch.minimum(torch.minimum(x - left, right - x), torch.minimum(y - top, bottom - y))
