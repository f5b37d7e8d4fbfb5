"""Cameras, and closed paths of them."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from .field import Field
from .projections import sphere_camera
from .surface import PLANE, SPHERE, turn
from .tiling import Tiling

PATHS = ("auto", "glide", "circle", "there_and_back", "spin")
FARTHEST = 14.0  # from here a finite field is smaller than a pixel; further, precision is lost


@dataclass(frozen=True)
class Camera:
    """A view as artists set it; the rotation is in degrees."""

    projection: str = "auto"
    x: float = 0.0
    y: float = 0.0
    rotation: float = 0.0
    zoom: float = 1.0


def camera_at(field: Field, x: float, y: float, rotation: float = 0.0) -> Tensor:
    """The camera after travelling (x, y) from the origin: a distance, or quarter turns on the sphere."""
    if field.surface == SPHERE:
        return sphere_camera(x, y) @ turn(rotation)
    length = math.hypot(x, y)
    if not field.tiling:
        if length > FARTHEST:
            raise ValueError(
                f"The camera is {length:.1f} from the centre of a field of radius {field.radius:g}, which is out of sight. "
                f"Keep camera_x, camera_y and distance within {FARTHEST:g}."
            )
        return PLANE.step(x, y) @ turn(rotation)
    # Coordinates grow exponentially, so the camera is brought home after every short step.
    steps = math.ceil(length)
    camera = turn(0)
    for _ in range(steps):
        camera = field.tiling.fold_frame(camera @ PLANE.step(x / steps, y / steps))
    return camera @ turn(rotation)


def glide(tiling: Tiling) -> tuple[Tensor, float]:
    """A frame near the origin on the axis of a short translation of the group, and that translation's length."""
    generators = torch.cat([tiling.region[1], tiling.edges[1]])
    words = generators
    while True:
        words = (words[:, None] @ generators).flatten(0, 1)
        traces = words.diagonal(dim1=1, dim2=2).sum(1)
        if (traces > 3.01).any():
            break
    best = int(torch.where(traces > 3.01, words[:, 2, 2] + traces, math.inf).argmin())
    values, vectors = torch.linalg.eig(words[best])
    behind, _, ahead = vectors.real[:, values.real.argsort()].T
    behind, ahead = behind / behind[2], ahead / ahead[2]
    norm = (2 * PLANE.lower(ahead) @ behind).sqrt()
    frame = PLANE.translation((ahead + behind) / norm)
    heading = PLANE.invert(frame) @ ahead
    return frame @ turn(math.atan2(heading[1], heading[0])), math.acosh((traces[best] - 1) / 2)


def flight(field: Field, path: str, distance: float, count: int) -> list[Tensor]:
    """`count` cameras; the one after the last would show exactly what the first does."""
    phases = [frame / count for frame in range(count)]
    if path == "auto":
        path = "circle" if math.isfinite(field.radius) else "glide"
    if path == "spin":
        return [turn(math.tau * phase) for phase in phases]
    if path == "there_and_back":
        return [camera_at(field, distance * math.sin(math.tau * phase), 0) for phase in phases]
    if path == "circle":
        return [
            camera_at(field, distance * math.cos(math.tau * phase), distance * math.sin(math.tau * phase))
            for phase in phases
        ]
    if field.surface == SPHERE:
        return [camera_at(field, 4 * phase, 0) for phase in phases]
    if not field.tiling:
        raise ValueError(
            "path is 'glide', which would leave a finite field and never return. Choose circle or there_and_back."
        )
    start, period = glide(field.tiling)
    laps = max(1, round(distance / period))
    return [start @ PLANE.step(period * ((phase * laps + 0.5) % 1 - 0.5), 0) for phase in phases]
