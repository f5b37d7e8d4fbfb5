"""The groups of regular {p,q} polygons on any surface: tilings, and closed surfaces."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from .group import Group
from .surface import Surface, turn

TOP = -math.pi / 2  # the direction of edge 0


@dataclass(frozen=True)
class Polygon:
    """It has p sides, and q of it meet at each corner. It is centred on the origin, with edge 0 on top."""

    p: int
    q: int

    @property
    def surface(self) -> Surface:
        excess = 4 - (self.p - 2) * (self.q - 2)
        return Surface((excess > 0) - (excess < 0))

    @property
    def circumradius(self) -> float:
        """A flat polygon could have any size, and has this one."""
        return self._length(1 / (math.tan(math.pi / self.p) * math.tan(math.pi / self.q)), 1)

    @property
    def inradius(self) -> float:
        return self._length(math.cos(math.pi / self.q) / math.sin(math.pi / self.p), math.cos(math.pi / self.p))

    def _length(self, cosine: float, flat: float) -> float:
        curvature = self.surface.curvature
        return (math.acos if curvature > 0 else math.acosh)(cosine) if curvature else flat

    def facing(self, edge: float) -> Tensor:
        return turn(TOP + edge * math.tau / self.p)

    def glued(self, partners: Sequence[int]) -> Group:
        """The whole polygon, with each edge glued to its partner."""
        surface = self.surface
        middle = surface.step(self.inradius, 0)
        half_turn = middle @ turn(math.pi) @ surface.invert(middle)
        normals = [surface.invert(self.facing(edge) @ middle)[0] for edge in range(self.p)]
        pairings = [self.facing(other) @ half_turn @ self.facing(edge).T for edge, other in enumerate(partners)]
        return Group.plain(surface, torch.stack(normals), torch.stack(pairings))

    def rotations(self) -> tuple[Group, list[list[int]]]:
        """The top wedge under all the tiling's rotations, and the relations among its pairings, made to commute."""
        whole = self.glued(range(self.p))
        normals = torch.stack([whole.normals[0], self.facing(0.5)[:, 1], -self.facing(-0.5)[:, 1]])
        pairings = torch.stack([whole.pairings[0], turn(-math.tau / self.p), turn(math.tau / self.p)])
        return Group.plain(self.surface, normals, pairings), [[2, 0, 0], [0, 1, 1], [0, self.p, 0], [self.q, self.q, 0]]

    def mirrors(self) -> tuple[Group, list[list[int]]]:
        """Likewise the right half of that wedge, under reflections."""
        normals = torch.cat([self.rotations()[0].normals[:2], torch.tensor([[-1.0, 0, 0]])])
        across = normals * normals.new_tensor([1, 1, self.surface.curvature])
        pairings = turn(0) - 2 * across[:, :, None] * normals[:, None]
        relations = [[2, 0, 0], [0, 2, 0], [0, 0, 2], [self.q, self.q, 0], [0, self.p, self.p]]
        return Group.plain(self.surface, normals, pairings), relations

    def tiles(self) -> tuple[Group, list[list[int]]] | None:
        """Likewise the whole polygon, if some group has it as its region."""
        partners = self._partners()
        if partners is None:
            return None
        edges = range(self.p)
        relations = [[(edge == i) + (edge == partners[i]) for edge in edges] for i in edges]
        for first in edges:
            cycle = [first]  # the edges crossed on the way around a corner, until they repeat
            while (following := (partners[cycle[-1]] - 1) % self.p) != first:
                cycle.append(following)
            relations.append([cycle.count(edge) * self.q // len(cycle) for edge in edges])
        return self.glued(partners), relations

    def _partners(self) -> list[int] | None:
        """Each edge's partner, such that the corners meet in cycles whose lengths divide q.

        Flat squares and hexagons simply slide. Otherwise the edges are the walk around a chain of nodes of one
        degree. A node's spare slots hold an edge glued to itself (o), or two neighbours glued to each other.
        """
        if self.surface.curvature == 0 and self.p % 2 == 0:
            return opposite(self.p)
        degree = next((d for d in range(self.p, 1, -1) if self.q % d == 0), None)
        if degree is None:
            return None
        nodes, doubled = divmod(self.p, degree)
        word = "o" * (degree - 1)
        for _ in range(nodes - 1):
            word = "o" * (degree - 2) + f"({word})"
        partners, unclosed = list(range(self.p)), []
        for edge, letter in enumerate(("o" + word).replace("o", "()", doubled)):
            if letter == "(":
                unclosed.append(edge)
            elif letter == ")":
                other = unclosed.pop()
                partners[edge], partners[other] = other, edge
        return partners


def opposite(sides: int) -> list[int]:
    return [(edge + sides // 2) % sides for edge in range(sides)]
