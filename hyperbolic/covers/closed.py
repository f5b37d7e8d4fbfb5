"""Closed hyperbolic surfaces, with a window on each face of a regular map. They fill the plane with no pivot or rim."""

import math
from functools import cache

import torch
from torch import Tensor

from ..space.group import Group
from ..space.polygons import Polygon, opposite
from ..space.surface import HYPERBOLIC, turn

# By the number of faces: the region, its edges' partners, a face, and the angle of the central face in the region.
SURFACES = {
    6: (Polygon(8, 8), opposite(8), Polygon(8, 3), 0.0),  # the Bolza surface
    24: (Polygon(14, 7), [(edge + (5 if edge % 2 else -5)) % 14 for edge in range(14)], Polygon(7, 3), math.pi / 14),
}  # the second is Klein's quartic


@cache
def closed_surface(faces: int) -> tuple[Group, Tensor, float]:
    """The group, a frame on each face, and a face's circumradius."""
    region, partners, face, angle = SURFACES[faces]
    group = region.glued(partners)
    centres = turn(angle) @ face.glued(range(face.p)).elements(region.circumradius + 0.01)[:, :, 2].T
    frames = turn(0)[None]
    for frame in group.home(HYPERBOLIC.upright(centres)):
        if not len(group.near(frames, frame, face.inradius)[0]):
            frames = torch.cat([frames, HYPERBOLIC.upright(frame[:, 2:])])
    return group, frames, face.circumradius
