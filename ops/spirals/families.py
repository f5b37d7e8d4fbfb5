"""The spiral families of Appendix C. Each is one function Q, from an output point to a source log-position.

Q is returned as (log radius, angle). The source repeats under a lattice: a whole turn, and
`period` = log λ + i × the turn between copies. Arithmetic is real, for GPUs without complex tensors.
"""

import math
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor

from ..canvas import Canvas

TINY = 1e-18  # floors a squared radius at a singular centre


class Family(Protocol):
    @property
    def strands(self) -> int:
        """How often the scene circles the main centre; below 0, it is inside out."""

    def __call__(self, x: Tensor, y: Tensor, period: complex, canvas: Canvas) -> tuple[Tensor, Tensor]: ...


def log(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    return torch.addcmul(x * x, y, y).clamp_(min=TINY).log_().mul_(0.5), torch.atan2(y, x)


@dataclass(frozen=True)
class Conformal:
    """Q = β log w. One turn crosses `periods` source copies (k) and circles the source `strands` times (l)."""

    periods: int = 1
    strands: int = 1

    def __post_init__(self) -> None:
        if self.periods == 0 and self.strands == 0:
            raise ValueError("periods and strands are both 0, so the picture would be one colour. Set strands to 1.")

    def beta(self, period: complex) -> complex:
        return self.strands - 1j * self.periods * period / math.tau

    def __call__(self, x: Tensor, y: Tensor, period: complex, canvas: Canvas) -> tuple[Tensor, Tensor]:
        beta = self.beta(period)
        u, angle = log(x, y)
        return (u * beta.real).sub_(angle, alpha=beta.imag), (angle * beta.real).add_(u, alpha=beta.imag)


@dataclass(frozen=True)
class Square(Conformal):
    """The twist in the chart of concentric squares: radius max(|x|, |y|), angle by perimeter length."""

    def __post_init__(self) -> None:
        if self.strands == 0:
            raise ValueError("strands is 0, so a square spiral would not shrink towards its centre. Set it to 1.")

    def __call__(self, x: Tensor, y: Tensor, period: complex, canvas: Canvas) -> tuple[Tensor, Tensor]:
        radius = torch.maximum(x.abs(), y.abs()).clamp_(min=TINY**0.5)
        along = (x + y) / radius
        turns = torch.where(y < x, along - 1, 3 - along) / 8
        step = self.periods * period + 1j * math.tau * self.strands
        return radius.log_().mul_(self.strands).add_(turns, alpha=step.real), turns * step.imag


@dataclass(frozen=True)
class Rimrings(Conformal):
    """The twist plus A r / (R0 - r), which crowds copies against the circle of radius R0."""

    crowding: float = 1.2
    rim: float = 0.97

    def __post_init__(self) -> None:
        if self.strands < 1:
            raise ValueError(f"strands is {self.strands}, so the rings would fold back on themselves. Use 1 or more.")

    def __call__(self, x: Tensor, y: Tensor, period: complex, canvas: Canvas) -> tuple[Tensor, Tensor]:
        u, angle = super().__call__(x, y, period, canvas)
        last = self.rim - 1e-3
        radius = torch.addcmul(x * x, y, y).sqrt_()
        # Outside the rim the term is a large constant; whole periods are dropped to spare float32.
        outside = self.crowding * last / 1e-3 % period.real
        return u.add_((radius / (self.rim - radius)).mul_(self.crowding).masked_fill_(radius >= last, outside)), angle


@dataclass(frozen=True)
class Pole:
    x: float  # fractions of the picture
    y: float
    twist: Conformal


@dataclass(frozen=True)
class Poles:
    """A sum of twists about several centres."""

    poles: tuple[Pole, ...]

    @property
    def strands(self) -> int:
        return next((pole.twist.strands for pole in self.poles if pole.twist.strands), 0)

    def __post_init__(self) -> None:
        for i, pole in enumerate(self.poles):
            if any(math.hypot(pole.x - other.x, pole.y - other.y) < 0.01 for other in self.poles[:i]):
                raise ValueError(f"Two poles lie together at ({pole.x:g}, {pole.y:g}). Move them at least 0.01 apart.")

    def __call__(self, x: Tensor, y: Tensor, period: complex, canvas: Canvas) -> tuple[Tensor, Tensor]:
        u, angle = torch.zeros_like(x), torch.zeros_like(x)
        for pole in self.poles:
            px, py = canvas.at(pole.x, pole.y)
            term = pole.twist(x - px, y - py, period, canvas)
            u, angle = u.add_(term[0]), angle.add_(term[1])
        return u, angle


def mobius(a: tuple[float, float], b: tuple[float, float], periods: int, strands: int) -> Poles:
    """The twist after (w - a) / (w - b): two poles with opposite coefficients."""
    return Poles((Pole(*a, Conformal(periods, strands)), Pole(*b, Conformal(-periods, -strands))))
