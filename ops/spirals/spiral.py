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

from torch import Tensor

from ..canvas import Canvas
from ..geometry import Size
from ..resample import Map, Read
from ..schedule import Schedule
from .bands import CanvasBand, FrameBand
from .copies import Copies
from .families import Conformal, Family, Rimrings, log
from .frame import Frame
from .inverse import Chart
from .seam import REACH, Seam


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
        # Rim Rings' copies are too small, and too many, to be read back.
        rings = Schedule(warm_up=0, first_twist=0, untwist=0, exact="off")
        return rings if isinstance(self.family, Rimrings) else Schedule()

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

    def follows_seam(self, operator: str) -> bool:
        """Whether an operator joins the copies along a picture's own seam. An untwisted frame is a seam already."""
        return operator in ("project", "unroll") and not (self.frame and self.in_place)

    def copies(self, source: Size, feather: float = 0.0, seamed: bool = False) -> Copies:
        if isinstance(self.family, Conformal) and not self.family.strands:
            raise ValueError(
                "strands is 0, so the picture shows only part of the scene, and cannot be read back. Set strands to 1."
            )
        given = self.canvas(source)
        # The band must be thinner than a copy, for the next one to lie inside it.
        reach = min(REACH, 0.4 * (1 - self.inset_scale)) if seamed else 0
        return Copies(lambda x, y: self.to_torus(*self.q(x, y, given)), self.period.real, given, feather, reach)

    def mapping(self, operator: str, source: Size, size: Size, feather: float = 0.0) -> Map:
        if operator in ("twist", "droste") or self.in_place:
            keep = operator == "droste" or (self.in_place and operator != "unroll")
            band, place = self._band(self.canvas(source), feather, keep), self._place(operator, source, size)
            return lambda x, y: band(*place(x, y))
        return self.read(operator, source, size, self.copies(source, feather))

    def read(self, operator: str, source: Size, size: Size, copies: Copies, seam: Seam | None = None) -> Map:
        """The map of an operator that reads a twisted picture. Without a seam, its copies join along its edge."""
        given, out, place = self.canvas(source), self.canvas(size), self._place(operator, source, size)
        # An output that goes on beyond the picture must repeat there too, and so cannot keep the picture's rim.
        kept = out if operator == "project" and given.holds(out) else None
        return copies.mapping(lambda x, y: self.to_torus(*place(x, y)), given, seam, kept)

    def _place(self, operator: str, source: Size, size: Size) -> Chart:
        out = self.canvas(size)
        twisted = out if operator == "twist" else self.canvas(source)

        def place(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
            if operator == "unroll":
                a = x / out.width
                return a * self.period.real, a * self.period.imag + y * (math.tau / out.height)
            x, y = out.to_plane(x, y)
            return self.q(x, y, twisted) if operator in ("twist", "project") else log(x, y)

        return place

    def braid_mapping(self, operator: str, source: Size, size: Size) -> Map:
        return self.mapping(operator, source, size)

    def _band(self, canvas: Canvas, feather: float, keep: bool) -> Callable[[Tensor, Tensor], list[Read]]:
        if self.frame:
            return FrameBand(canvas, self.frame, self.period, feather, keep)
        return CanvasBand(canvas, self.period.real, feather, keep)
