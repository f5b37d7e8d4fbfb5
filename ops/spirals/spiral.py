"""Spiral geometries. Every operator is a way to place output points in the source, and a way to read them.

           places by    reads from
droste     log w        the untwisted picture's band
twist      Q(w)         the untwisted picture's band
untwist    log w        the twisted picture's best copy
project    Q(w)         the twisted picture's best copy
unroll     the strip    the twisted picture's best copy
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from .bands import CanvasBand, FrameBand
from ..canvas import Canvas
from .families import Conformal, Family, Rimrings, log
from .frame import Frame
from ..geometry import Size
from .inverse import Inverse
from ..resample import Map, Read
from ..schedule import Schedule


@dataclass(frozen=True)
class Spiral:
    family: Family
    inset_scale: float = 0.25  # 1 / λ
    center: tuple[float, float] = (0.5, 0.5)
    zoom: float = 1.0
    rotation: float = 0.0
    frame: Frame | None = None

    def framed(self, frame: Frame) -> "Spiral":
        return replace(self, frame=frame, inset_scale=frame.inset_scale, center=frame.center)

    @property
    def period(self) -> complex:
        """The log of the similarity from one copy to the next larger one."""
        return complex(-math.log(self.inset_scale), -self.frame.tilt if self.frame else 0)

    @property
    def schedule(self) -> Schedule:
        return Schedule(warm_up=0, first_twist=0, untwist=0) if isinstance(self.family, Rimrings) else Schedule()

    @property
    def in_place(self) -> bool:
        return self.family == Conformal(0, 1) and self.zoom == 1 and self.rotation == 0

    def canvas(self, size: Size) -> Canvas:
        return Canvas(*size, self.center)

    def q(self, x: Tensor, y: Tensor, twisted: Canvas) -> tuple[Tensor, Tensor]:
        u, angle = self.family(x, y, self.period, twisted)
        return u.sub_(math.log(self.zoom)), angle.sub_(self.rotation)

    def to_torus(self, u: Tensor, angle: Tensor) -> tuple[Tensor, Tensor]:
        """A log-position in periods and turns: the lattice becomes the whole numbers."""
        a = u / self.period.real
        return a, angle.sub(a, alpha=self.period.imag).div_(math.tau)

    def inverse(self, twisted: Canvas, feather: float = 0.0) -> Inverse:
        return Inverse(lambda x, y: self.to_torus(*self.q(x, y, twisted)), self.period.real, twisted, feather)

    def mapping(self, operator: str, source: Size, size: Size, feather: float = 0.0) -> Map:
        given, out = self.canvas(source), self.canvas(size)
        twisted = out if operator == "twist" else given

        def place(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
            if operator == "unroll":
                a = x / out.width
                return a * self.period.real, a * self.period.imag + y * (math.tau / out.height)
            x, y = out.to_plane(x, y)
            return self.q(x, y, twisted) if operator in ("twist", "project") else log(x, y)

        if operator in ("twist", "droste") or self.in_place:
            band = self._band(given, feather, keep=operator == "droste" or (self.in_place and operator != "unroll"))
            return lambda x, y: band(*place(x, y))

        inverse = self.inverse(given, feather)

        def best_copy(x: Tensor, y: Tensor) -> list[Read]:
            found = inverse(*self.to_torus(*place(x, y)))
            best = given.to_pixels(found[0, 0], found[0, 1])
            if not feather:
                return [Read(*best)]
            at_home = None
            if operator == "project":
                # The outermost copy is its own best source, and must not fade into a coarser one.
                at_home = (found[0, :2] - torch.stack(out.to_plane(x, y))).abs().sum(0) < 2e-3
            share = inverse.share(found, at_home)
            return [Read(*best, share), Read(*given.to_pixels(found[1, 0], found[1, 1]), 1 - share)]

        return best_copy

    def braid_mapping(self, operator: str, source: Size, size: Size) -> Map:
        return self.mapping(operator, source, size)

    def _band(self, canvas: Canvas, feather: float, keep: bool) -> Callable[[Tensor, Tensor], list[Read]]:
        if self.frame:
            return FrameBand(canvas, self.frame, self.period, feather, keep)
        return CanvasBand(canvas, self.period.real, feather, keep)
