"""A group of isometries, as a region with a pairing for each edge. Its fold is the only one in Python."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import torch
from torch import Tensor

from .surface import Surface, turn

MOST_FOLDS = 2000  # a hyperbolic point 20 from the origin needs under 50, and a flat one a fold for each tile
MOST_EDGES = 32
MOST_ELEMENTS = 200_000
TIE = 1e-6  # an edge's lead over the one before it, so that every implementation breaks ties alike


@dataclass(frozen=True)
class Words:
    """The group element that a fold applied to each of its points, as the edges crossed in order."""

    group: "Group"
    points: Tensor  # (3, ...) where the points arrived
    crossings: list[tuple[Tensor, Tensor]]  # at each step, the flat indices of the points that moved, and their edges

    def matrices(self) -> Tensor:
        """(..., 3, 3) elements; each takes its point to where it arrived."""
        elements = turn(0).repeat(self.points[0].numel(), 1, 1)
        for moved, edge in self.crossings:
            elements[moved] = self.group.pairings[edge] @ elements[moved]
        return elements.view(*self.points.shape[1:], 3, 3)

    def shades(self) -> Tensor:
        """(...) the elements' images in the integers modulo the group's `colours`."""
        total = self.points.new_zeros(self.points[0].numel(), dtype=torch.long)
        steps = self.group.shades.to(total.device)
        for moved, edge in self.crossings if self.group.colours > 1 else ():
            total.index_add_(0, moved, steps[edge])
        return total.remainder_(self.group.colours).view_as(self.points[0])


@dataclass(frozen=True, eq=False)
class Group:
    """Each edge bisects a point of the region and one of its copies, so every crossing brings a point nearer."""

    surface: Surface
    normals: Tensor  # (E, 3) covectors: sin_k of the distance outside each edge
    pairings: Tensor  # (E, 3, 3): each brings the neighbour across its edge onto the region
    shades: Tensor  # (E,): that neighbour's hue is turned by this many steps
    colours: int = 1  # steps in a whole turn of hue
    _balls: dict[int, Tensor] = field(default_factory=dict, init=False, repr=False)

    @staticmethod
    def plain(surface: Surface, normals: Tensor, pairings: Tensor) -> "Group":
        return Group(surface, normals, pairings, torch.zeros(len(normals), dtype=torch.long))

    @staticmethod
    def trivial(surface: Surface) -> "Group":
        return Group.plain(surface, torch.zeros(0, 3).double(), torch.zeros(0, 3, 3).double())

    @property
    def repeats(self) -> bool:
        return len(self.normals) > 0

    @cached_property
    def ranked_normals(self) -> Tensor:
        return self.normals * (1 + TIE * torch.arange(len(self.normals), dtype=torch.float64))[:, None]

    @cached_property
    def slack(self) -> float:
        """How far outside an edge a float32 point may stay, lest rounding send it back and forth."""
        return 1e-6 * max(self.pairings.abs().flatten().tolist(), default=1)

    def fold(self, points: Tensor) -> tuple[Tensor, Words]:
        """(3, ...) points carried into the region, and the elements that carried them."""
        out = points.reshape(3, points[0].numel()).clone()
        words = Words(self, out.view(points.shape), [])
        normals, table = self.ranked_normals.to(points).T[..., None], self.pairings.to(points).flatten(1).T.contiguous()
        slack = 1e-9 if points.dtype == torch.float64 else self.slack
        waiting, active = self.surface.settle_(out), None
        for _ in range(MOST_FOLDS * self.repeats):
            # A GPU may round a matrix product to ten bits.
            beyond = (normals[0] * waiting[0]).addcmul_(normals[1], waiting[1]).addcmul_(normals[2], waiting[2])
            furthest = _largest(beyond)
            moving = (furthest.view(points.dtype) > slack).nonzero().flatten()
            if not len(moving):
                break
            edge = furthest.gather(0, moving).bitwise_and_(MOST_EDGES - 1).long()
            active = moving if active is None else active.gather(0, moving)
            waiting = self.surface.settle_(_dot(table, edge, waiting.gather(1, moving.expand(3, -1))))
            out.scatter_(1, active.expand(3, -1), waiting)
            words.crossings.append((active, edge))
        return words.points, words

    def home(self, frames: Tensor) -> Tensor:
        """(..., 3, 3) frames with the same views, in the same colours, but near the origin."""
        words = self.fold(frames[..., 2].movedim(-1, 0))[1]
        return self.undoing[words.shades()] @ words.matrices() @ frames

    @cached_property
    def undoing(self) -> Tensor:
        """(colours, 3, 3): for each shade, a short element that cancels it."""
        best = {0: turn(0)}
        for _ in range(self.colours - 1):
            for shade, element in list(best.items()):
                for step, longer in zip(self.shades.tolist(), self.pairings @ element, strict=True):
                    known = best.setdefault(reached := (shade - step) % self.colours, longer)
                    if self.surface.away(longer[:, 2]) < self.surface.away(known[:, 2]) - 1e-6:
                        best[reached] = longer
        return torch.stack([best.get(shade, best[0]) for shade in range(self.colours)])

    def _walk(self, start: Tensor, wanted: Callable[[Tensor], Tensor]) -> Tensor:
        """`start` first, then its copies that are reached through copies whose (3, K) centres are wanted."""
        found, seen, fresh = [], set(), start[None]
        while len(fresh):
            new = []
            for i, key in enumerate((fresh * 100 + 0.37).round().long().flatten(1).tolist()):
                if tuple(key) not in seen:
                    seen.add(tuple(key))
                    new.append(i)
            if len(seen) > MOST_ELEMENTS:
                raise ValueError("field repeats too densely for windows of this size. Use smaller windows.")
            found.append(fresh[new])
            fresh = (self.pairings[:, None] @ found[-1]).flatten(0, 1)
            fresh = fresh[wanted(fresh[:, :, 2].T)]
        return torch.cat(found)

    def elements(self, distance: float) -> Tensor:
        """(K, 3, 3) at least the elements that move the origin by up to `distance`. The identity is the first."""
        radius = math.ceil(distance) if self.repeats else 0
        if radius not in self._balls:
            self._balls[radius] = self._walk(turn(0), lambda centres: self.surface.away(centres) <= radius)
        return self._balls[radius]

    def near(self, frames: Tensor, viewpoint: Tensor, distance: float) -> tuple[Tensor, Tensor]:
        """The copies of (N, 3, 3) frames within `distance` of a frame: whose they are, and their frames seen from it."""
        surface, centres = self.surface, frames[:, :, 2].T
        elements = self.elements(distance + float(surface.away(viewpoint[:, 2]) + surface.away(centres).max()))
        elements = surface.invert(viewpoint) @ elements
        element, index = (surface.away((elements @ centres).transpose(0, 1)) < distance).nonzero().T
        return index, elements[element] @ frames[index]

    def copies(self, frame: Tensor, reach: float) -> Tensor:
        """(K, 3, 3) the copies of a frame that may be within `reach` of the region."""
        limit = self.surface.sin(torch.tensor(reach))
        return self._walk(self.home(frame), lambda centres: (self.normals @ centres < limit).all(0))

    def clearance(self, frames: Tensor) -> float:
        """The least distance from any of (N, 3, 3) frames to a copy of itself."""
        centres = frames[:, :, 2].T
        moved = (self.surface.invert(frames)[:, None] @ self.pairings @ centres.T[:, None, :, None])[..., 0]
        return min(self.surface.away(moved.movedim(-1, 0)).flatten().tolist(), default=math.inf)


def traces(elements: Tensor) -> Tensor:
    """Below 3 for a rotation or a mirror, and 1 + 2 cosh(length) for a hyperbolic translation."""
    return elements.diagonal(dim1=-2, dim2=-1).sum(-1)


def _largest(values: Tensor) -> Tensor:
    """The bits of each column's largest value, where that is positive, ending in its row. Several times faster than argmax on a CPU.

    Positive floats sort as their bits do, so the last five bits can carry the row through a plain maximum.
    """
    bits = values.view(torch.int64 if values.dtype == torch.float64 else torch.int32)
    rows = torch.arange(len(bits), dtype=bits.dtype, device=bits.device)[:, None]
    return bits.bitwise_and_(-MOST_EDGES).bitwise_or_(rows).amax(0)


def _dot(table: Tensor, edge: Tensor, points: Tensor) -> Tensor:
    """(R, N) products of (3, N) points with their edges' rows in a (3 R, E) table."""
    rows = table.gather(1, edge.expand(len(table), -1)).unflatten(0, (-1, 3))
    return (rows[:, 0] * points[0]).addcmul_(rows[:, 1], points[1]).addcmul_(rows[:, 2], points[2])
