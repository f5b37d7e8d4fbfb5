"""Where a camera stands. js/viewer/surface.mjs does the same, step for step."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from ..space.group import Group
from ..space.space import Space
from ..space.surface import SPHERE, turn
from .projections import sphere_camera

FARTHEST = 14.0  # from here a finite disc is smaller than a pixel; further, precision is lost
GRAIN = 2.0**-24


@dataclass(frozen=True)
class Camera:
    """A view as artists set it; the rotation is in degrees."""

    projection: str = "auto"
    x: float = 0.0
    y: float = 0.0
    rotation: float = 0.0
    zoom: float = 1.0


def _rounded(group: Group, frame: Tensor) -> Tensor:
    """A frame brought home, with its place and heading rounded.

    On the hyperbolic plane an error grows e-fold with each unit travelled. Rounding wipes out the last digits,
    in which Python and a browser differ, so that both arrive at the same place however far they go.
    """
    surface, frame = group.surface, group.home(frame)
    rest = surface.invert(surface.translation(frame[:, 2])) @ frame
    values = *frame[:2, 2].tolist(), math.atan2(rest[1, 0], rest[0, 0])
    # Half a turn either way is one heading, so it is rounded in turns.
    x, y, turns = (round(value / GRAIN) * GRAIN for value in (*values[:2], values[2] / math.tau))
    return surface.translation(surface.settle_(torch.tensor([x, y, 1], dtype=torch.float64))) @ turn(turns * math.tau)


def travelled(group: Group, camera: Tensor, x: float, y: float, steps: int) -> Tensor:
    """A camera after some steps of (x, y), each a unit at most. Hyperbolic coordinates grow exponentially, so it is
    brought home after every one."""
    for _ in range(steps):
        camera = _rounded(group, camera @ group.surface.step(x, y))
    return camera


def camera_at(space: Space, x: float, y: float, rotation: float = 0.0) -> Tensor:
    """The camera after travelling (x, y) from the origin: a distance, or quarter turns on the sphere."""
    surface, length = space.surface, math.hypot(x, y)
    if surface == SPHERE:
        return sphere_camera(x, y) @ turn(rotation)
    if math.isfinite(space.radius) and length > FARTHEST:
        raise ValueError(
            f"The camera is {length:.1f} from the centre of a field of radius {space.radius:g}, which is out of sight. "
            f"Keep camera_x, camera_y and distance within {FARTHEST:g}."
        )
    units = int(length) if space.group.repeats and surface.curvature else 0
    camera = travelled(space.group, turn(0), x / max(length, 1), y / max(length, 1), units)
    rest = 1 - units / length if units else 1
    return space.group.home(camera @ surface.step(x * rest, y * rest)) @ turn(rotation)
