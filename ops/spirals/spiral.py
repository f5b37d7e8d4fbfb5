"""Spiral geometries. Every operator is a way to place output points in the source, and a way to read them.

           places by    reads from
droste     the chart    the untwisted picture's band
twist      Q(w)         the untwisted picture's band
untwist    the chart    the twisted picture's best copy
project    Q(w)         the twisted picture's best copy
unroll     the strip    the twisted picture's best copy
"""

import math
from dataclasses import dataclass, replace

from torch import Tensor

from ..canvas import Canvas
from ..geometry import Size
from ..resample import Map, Read
from ..schedule import Schedule
from .bands import CanvasBand, HoleBand
from .copies import Copies
from .families import Conformal, Family, Rimrings
from .inverse import Places
from .outlines import CutOut, Hole, is_cut_out
from .recursion import Chart, Recursion
from .seam import REACH, Seam

UNTWISTED = Conformal(0, 1)
TOP = complex(math.log(0.7), -math.pi / 2)  # the log-position of a portrait's head


@dataclass(frozen=True)
class Spiral:
    family: Family
    recursion: Recursion = Recursion()
    zoom: float = 1.0
    rotation: float = 0.0
    keep_top: bool = False
    outline: Hole | CutOut | None = None
    eye: tuple[float, float] | None = None  # where a twisted picture closes in, if not at the centre

    @property
    def center(self) -> tuple[float, float]:
        return self.recursion.center

    @property
    def inset_scale(self) -> float:
        return self.recursion.inset_scale

    @property
    def period(self) -> complex:
        return self.recursion.period

    @property
    def schedule(self) -> Schedule:
        # Rim Rings' copies are too small, and too many, to be read back.
        rings = Schedule(warm_up=0, first_twist=0, untwist=0, exact="off")
        return rings if isinstance(self.family, Rimrings) else Schedule()

    @property
    def in_place(self) -> bool:
        return self.family == UNTWISTED and self.zoom == 1 and self.rotation == 0

    def canvas(self, size: Size) -> Canvas:
        """That of the untwisted picture."""
        return self.recursion.canvas(size)

    def view(self, size: Size) -> Canvas:
        """The canvas of the twisted picture."""
        return Canvas(*size, self.eye) if self.eye and self.family != UNTWISTED else self.canvas(size)

    def _canvases(self, operator: str, source: Size, size: Size) -> tuple[Canvas, Canvas]:
        given = self.canvas(source) if self.reads_band(operator) else self.view(source)
        return given, self.view(size) if operator in ("twist", "project") else self.canvas(size)

    def q(self, x: Tensor, y: Tensor, twisted: Canvas, out: Canvas | None = None) -> tuple[Tensor, Tensor]:
        """The log-positions that plane points show. Without a twist, the picture keeps its own perspective."""
        shift = -complex(math.log(self.zoom), self.rotation)
        if self.family == UNTWISTED:
            u, angle = Chart(self.recursion, twisted).log(x, y, out or twisted)
        else:
            u, angle = self.family(x, y, self.period, twisted)
            if self.keep_top and isinstance(self.family, Conformal):
                shift += TOP * (1 - self.family.beta(self.period))
        return u.add_(shift.real), angle.add_(shift.imag)

    def to_torus(self, u: Tensor, angle: Tensor) -> tuple[Tensor, Tensor]:
        """A log-position in periods and turns: the lattice becomes the whole numbers."""
        a = u / self.period.real
        return a, angle.sub(a, alpha=self.period.imag).div_(math.tau)

    def reads_band(self, operator: str) -> bool:
        """Whether an operator takes an untwisted picture. One that is nested in an outline has no other seam."""
        return operator in ("twist", "droste") or (self.in_place and (operator == "untwist" or bool(self.outline)))

    def follows_seam(self, operator: str) -> bool:
        return operator in ("project", "unroll") and not self.reads_band(operator)

    def for_picture(self, picture: Tensor) -> "Spiral":
        """A (1, C, H, W) picture that is a cut-out is its own outline."""
        if not self.outline and picture.shape[1] == 4 and is_cut_out(picture[0, 3]):
            return replace(self, outline=CutOut(picture[0, 3]))
        return self

    def prepared(self, operator: str, pictures: Tensor, size: Size) -> Tensor:
        """Pictures as an operator's map must find them."""
        if not (self.outline and self.reads_band(operator)):
            return pictures
        given = self.canvas((pictures.shape[2], pictures.shape[3]))
        out = self.canvas(size) if self._keeps(operator) else None
        return self.outline.prepared(pictures, Chart(self.recursion, given), given, out)

    def copies(self, source: Size, feather: float = 0.0, seamed: bool = False) -> Copies:
        if not self.family.strands and isinstance(self.family, Conformal):
            raise ValueError(
                "strands is 0, so the picture shows only part of the scene, and cannot be read back. Set strands to 1."
            )
        given = self.view(source)
        # The band holds the feather too. It must be thinner than a copy, for the next one to lie inside it.
        reach = max(min(REACH - feather, 0.4 * (1 - self.inset_scale)), 0.01) if seamed else 0
        return Copies(lambda x, y: self.to_torus(*self.q(x, y, given)), self.period.real, given, feather, reach)

    def mapping(self, operator: str, source: Size, size: Size, feather: float = 0.0) -> Map:
        if not self.reads_band(operator):
            return self.read(operator, source, size, self.copies(source, feather))
        (given, out), keep = self._canvases(operator, source, size), self._keeps(operator)
        place = self._place(operator, source, size)
        if isinstance(self.outline, Hole):
            around = HoleBand(given, Chart(self.recursion, given), self.outline, feather)
            # An output that goes on beyond the picture shows the frame around it, one copy further out.
            if keep and given.holds(out):
                return lambda x, y: around.kept(*out.to_plane(x, y))
            return lambda x, y: around(*place(x, y))
        if self.outline and keep:  # a stack holds its copies already

            def as_it_is(x: Tensor, y: Tensor) -> list[Read]:
                x, y = out.to_plane(x, y)
                return [Read(*given.to_pixels(x, y), (given.margin(x, y) > 0).float())]

            return as_it_is
        band = CanvasBand(given, self.period.real, feather, keep)
        return lambda x, y: band(*place(x, y))

    def read(self, operator: str, source: Size, size: Size, copies: Copies, seam: Seam | None = None) -> Map:
        """The map of an operator that reads a twisted picture. Without a seam, its copies join along its edge."""
        (given, out), place = self._canvases(operator, source, size), self._place(operator, source, size)
        # An output that goes on beyond the picture must repeat there too, and so cannot keep the picture's rim.
        kept = out if operator == "project" and given.holds(out) else None
        return copies.mapping(lambda x, y: self.to_torus(*place(x, y)), given, seam, kept)

    def braid_mapping(self, operator: str, source: Size, size: Size) -> Map:
        return self.mapping(operator, source, size)

    def _keeps(self, operator: str) -> bool:
        """Whether the outermost copy stays as it is."""
        return operator == "droste" or (self.in_place and operator != "unroll")

    def _place(self, operator: str, source: Size, size: Size) -> Places:
        given, out = self._canvases(operator, source, size)
        # Poles are fractions of the twisted picture, and a perspective is of the one that is given.
        twisted = out if operator == "twist" and self.family != UNTWISTED else given

        def place(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
            if operator == "unroll":
                a = x / out.width
                return a * self.period.real, a * self.period.imag + y * (math.tau / out.height)
            x, y = out.to_plane(x, y)
            if operator in ("twist", "project"):
                return self.q(x, y, twisted, out)
            return Chart(self.recursion, self.canvas(source)).log(x, y, out if self.reads_band(operator) else None)

        return place


@dataclass(frozen=True)
class Tracked:
    """A spiral for each picture of a batch."""

    spirals: tuple[Spiral, ...]

    @property
    def schedule(self) -> Schedule:
        return self.spirals[0].schedule
