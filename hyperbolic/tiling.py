"""Regular {p,q} tilings of the hyperbolic plane, as a geometry.

A source picture is a window centred on one polygon. The group is given by pairings: for each edge
of a region, the isometry that brings the neighbour across that edge back onto the region.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from ..ops.canvas import Canvas
from ..ops.geometry import Size
from ..ops.resample import Map, Read, smoothstep
from ..ops.schedule import Schedule
from .space.surface import HYPERBOLIC, turn
from .viewing.projections import View, poincare, to_points

SYMMETRIES = ("rotation", "mirror", "tile")
MOST_SIDES = 32
MOST_FOLDS = 200  # a point 20 from the origin needs under 50
BRAID_FEATHER = 0.03
TOP = -math.pi / 2  # the direction of edge 0


def _hyperbolic(p: int, q: int) -> bool:
    return (p - 2) * (q - 2) > 4


def _cycle(p: int, q: int) -> int | None:
    """How many corners of one tile can meet at a vertex: a divisor of q up to p. Without one, no group has that tile."""
    return next((d for d in range(p, 1, -1) if q % d == 0), None)


def _pairing(p: int, degree: int) -> list[int]:
    """Each edge's partner, such that corners meet in cycles of `degree` or 1.

    The edges are the walk around a chain of nodes of that degree. A node's spare slots hold an edge
    glued to itself (o), or two neighbouring edges glued to each other.
    """
    nodes, doubled = divmod(p, degree)
    word = "o" * (degree - 1)
    for _ in range(nodes - 1):
        word = "o" * (degree - 2) + f"({word})"
    partner, unclosed = list(range(p)), []
    for edge, letter in enumerate(("o" + word).replace("o", "()", doubled)):
        if letter == "(":
            unclosed.append(edge)
        elif letter == ")":
            other = unclosed.pop()
            partner[edge], partner[other] = other, edge
    return partner


@dataclass(frozen=True)
class Tiling:
    p: int
    q: int
    symmetry: str = "rotation"
    tile_size: float = 0.8  # the polygon's circumradius over half the picture's shorter side

    def __post_init__(self) -> None:
        if not self._possible(self.p, self.q):
            sides = range(3, MOST_SIDES + 1)
            valid = [(p, q) for p in sides for q in sides if self._possible(p, q)]
            nearest = sorted(valid, key=lambda pair: math.dist(pair, (self.p, self.q)))[:3]
            reason = "symmetry 'tile' needs q to have a divisor from 2 to p"
            if not _hyperbolic(self.p, self.q):
                reason = "it is flat or spherical, since (p - 2) x (q - 2) is not above 4"
            names = ", ".join(f"{{{p},{q}}}" for p, q in nearest)
            raise ValueError(f"p = {self.p} and q = {self.q} give no such tiling: {reason}. Try {names}.")

    def _possible(self, p: int, q: int) -> bool:
        return _hyperbolic(p, q) and (self.symmetry != "tile" or _cycle(p, q) is not None)

    @property
    def inradius(self) -> float:
        return math.acosh(math.cos(math.pi / self.q) / math.sin(math.pi / self.p))

    @property
    def half_width(self) -> float:
        return math.acosh(1 / (math.tan(math.pi / self.p) * math.tan(math.pi / self.q))) / self.tile_size

    def _facing(self, edge: float) -> Tensor:
        return turn(TOP + edge * math.tau / self.p)

    @cached_property
    def edges(self) -> tuple[Tensor, Tensor]:
        """The polygon's (p, 3) covectors, which give sinh of the distance outside each edge, and (p, 3, 3) pairings."""
        degree = _cycle(self.p, self.q) if self.symmetry == "tile" else None
        partner = _pairing(self.p, degree) if degree else range(self.p)
        middle = HYPERBOLIC.step(self.inradius, 0)
        half_turn = middle @ turn(math.pi) @ HYPERBOLIC.invert(middle)
        normals = [HYPERBOLIC.invert(self._facing(edge) @ middle)[0] for edge in range(self.p)]
        pairings = [self._facing(partner[edge]) @ half_turn @ self._facing(edge).T for edge in range(self.p)]
        return torch.stack(normals), torch.stack(pairings)

    @cached_property
    def region(self) -> tuple[Tensor, Tensor]:
        """Likewise for the fundamental region of the group's rotations: the polygon, or its top wedge."""
        normals, pairings = self.edges
        if self.symmetry == "tile":
            return normals, pairings
        sides = torch.stack([normals[0], self._facing(0.5)[:, 1], -self._facing(-0.5)[:, 1]])
        return sides, torch.stack([pairings[0], turn(-math.tau / self.p), turn(math.tau / self.p)])

    def _sector(self, x: Tensor, y: Tensor) -> Tensor:
        return torch.atan2(x, -y).mul_(self.p / math.tau).round_()

    def fold(self, points: Tensor) -> Tensor:
        """(3, ...) points carried by the group into the central polygon."""
        normals, pairings = self.edges
        table = torch.cat([normals[:, None], pairings[:, :2]], 1).flatten(1).T.repeat(1, 2).to(points)
        out = points.flatten(1).clone()
        x, y, active = out[0], out[1], None
        for _ in range(MOST_FOLDS):
            t = torch.addcmul(x * x, y, y).add_(1).sqrt_()
            row = table.gather(1, self._sector(x, y).add_(self.p).long().expand(9, -1)).view(3, 3, -1)
            beyond, x, y = (row[:, 0] * x).addcmul_(row[:, 1], y).addcmul_(row[:, 2], t)
            moving = (beyond > 1e-6).nonzero().flatten()
            if not len(moving):
                break
            x, y = x.gather(0, moving), y.gather(0, moving)
            active = moving if active is None else active.gather(0, moving)
            out[0].scatter_(0, active, x)
            out[1].scatter_(0, active, y)
        out[2] = torch.addcmul(out[0] * out[0], out[1], out[1]).add_(1).sqrt_()
        return out.view_as(points)

    def fundamental(self, points: Tensor) -> Tensor:
        """(3, ...) points carried into the region that the picture is read from."""
        x, y, t = self.fold(points)
        if self.symmetry != "tile":
            angle = self._sector(x, y).mul_(math.tau / self.p)
            c, s = angle.cos(), angle.sin()
            x, y = c * x + s * y, c * y - s * x
        return torch.stack([x.abs() if self.symmetry == "mirror" else x, y, t])

    def fold_frame(self, frame: Tensor) -> Tensor:
        """A camera with the same view as `frame`, inside the central polygon and free of drift."""
        normals, pairings = self.edges
        for _ in range(MOST_FOLDS):
            beyond, edge = (normals @ frame[:, 2]).max(0)
            if beyond <= 1e-9:
                break
            frame = pairings[edge] @ frame
        carried = HYPERBOLIC.step(*map(float, HYPERBOLIC.log(frame[:, 2])))
        rest = HYPERBOLIC.invert(carried) @ frame
        return carried @ turn(math.atan2(rest[1, 0], rest[0, 0]))

    @property
    def schedule(self) -> Schedule:
        # Re-noising a blurry prediction loses contrast, so many early folds leave an empty pattern.
        return Schedule(warm_up=0.8, first_twist=0, untwist=0, last_twist=0.35, warm_up_limit=5)

    @property
    def in_place(self) -> bool:
        return True

    def mapping(self, operator: str, source: Size, size: Size, feather: float = 0.0) -> Map:
        """twist draws the Poincaré disc, droste makes a picture symmetric in place, and the others read a disc."""
        if operator == "unroll":
            raise ValueError(
                "operator 'unroll' needs a spiral. For a strip of a tiling, use Escher Field Render's band view."
            )
        given, out = Canvas(*source), Canvas(*size)

        def read(points: Tensor, weight: Tensor | None) -> Read:
            if operator in ("untwist", "project"):
                return Read(*given.to_pixels(points[0] / (1 + points[2]), points[1] / (1 + points[2])), weight)
            u, v = HYPERBOLIC.log(points)
            return Read(*given.to_pixels(u / self.half_width, v / self.half_width), weight)

        def reads(x: Tensor, y: Tensor) -> list[Read]:
            if operator in ("twist", "project"):
                seen = View(poincare, out).homogeneous(x, y)
                shown = (seen[3] > 0).float()
                points = to_points(seen) * shown
            else:
                x, y = out.to_plane(x, y)
                points, shown = HYPERBOLIC.exp(x * self.half_width, y * self.half_width), torch.ones_like(x)
            points = self.fundamental(points)
            if not feather or self.symmetry == "mirror":
                return [read(points, shown)]
            across, share = self._across(points, feather * self.half_width)
            return [read(points, shown * (1 - share)), read(across, shown * share)]

        return reads

    def _across(self, points: Tensor, width: float) -> tuple[Tensor, Tensor]:
        """The same points as seen beyond the partner of their nearest edge, and their share: half on the edge."""
        normals, pairings = (v.to(points) for v in self.region)
        depths = -(points.movedim(0, -1) @ normals.T)
        nearest, edge = depths.min(-1, keepdim=True)
        # The feather narrows towards corners, so that it is continuous where the nearest edge changes.
        room = depths.scatter_(-1, edge, math.inf).amin(-1).clamp_(1e-6, width)
        across = (pairings[edge[..., 0]] * points.movedim(0, -1)[..., None, :]).sum(-1).movedim(-1, 0)
        return across, 1 - smoothstep(0.5 + 0.5 * nearest[..., 0] / room)

    def braid_mapping(self, operator: str, source: Size, size: Size) -> Map:
        return self.mapping("droste", source, size, BRAID_FEATHER)
