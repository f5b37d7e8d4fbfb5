"""Cameras, and flights that loop."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from ...ops.canvas import Canvas
from ...ops.resample import Read
from ...ops.spirals.zoom import slide, strip_size
from ..field import Field
from ..space.surface import HYPERBOLIC, SPHERE, turn
from ..tiling import Tiling
from .projections import Homogeneous, View, band, equirectangular, sphere_camera
from .render import bands, render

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
        return HYPERBOLIC.step(x, y) @ turn(rotation)
    # Coordinates grow exponentially, so the camera is brought home after every short step.
    steps = math.ceil(length)
    camera = turn(0)
    for _ in range(steps):
        camera = field.tiling.fold_frame(camera @ HYPERBOLIC.step(x / steps, y / steps))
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
    norm = (2 * HYPERBOLIC.lower(ahead) @ behind).sqrt()
    frame = HYPERBOLIC.translation((ahead + behind) / norm)
    heading = HYPERBOLIC.invert(frame) @ ahead
    return frame @ turn(math.atan2(heading[1], heading[0])), math.acosh((traces[best] - 1) / 2)


def cameras(field: Field, path: str, distance: float, count: int) -> list[Tensor]:
    """`count` cameras along a spin, a swing or a circle; the one after the last would be the first."""
    angles = [math.tau * frame / count for frame in range(count)]
    if path == "spin":
        return [turn(angle) for angle in angles]
    if path == "there_and_back":
        return [camera_at(field, distance * math.sin(angle), 0) for angle in angles]
    return [camera_at(field, distance * math.cos(angle), distance * math.sin(angle)) for angle in angles]


def _on_strip(field: Field, homogeneous: Tensor) -> tuple[Tensor, Tensor]:
    """How far points lie along and across the band view or the panorama; across runs to ±π/2."""
    x, y, t, w = homogeneous
    if field.tiling:
        return (x / torch.hypot(y, w).clamp(min=1e-9)).asinh(), torch.atan2(y, w.abs())
    return torch.atan2(x, t), torch.atan2(y, torch.hypot(x, t))


def _detail(field: Field, view: View) -> float:
    """Pixels per unit of the strip, where the view magnifies it most."""
    # Denser towards the middle, so that a small disc is never missed.
    steps = torch.linspace(-1, 1, 65, dtype=torch.float64) ** 3
    axes = ((steps + 1) * side / 2 for side in (view.canvas.width, view.canvas.height))
    x, y = torch.meshgrid(*axes, indexing="xy")
    seen = torch.stack([view.homogeneous(x + i, y + j) for i, j in ((0, 0), (0.01, 0), (0, 0.01))], 1)
    along, across = (v[1:] - v[0] for v in _on_strip(field, seen))
    areas = (along[0] * across[1] - along[1] * across[0]).abs()
    return float(areas[(seen[3] > 0).all(0) & (areas > 0)].rsqrt().quantile(0.98)) * 0.01


def _glide_frames(
    field: Field, view: View, distance: float, count: int, device: torch.device, poll: Callable[[], None]
) -> Iterator[Tensor]:
    """Flying straight on only slides the picture along the band view or the panorama, which repeats."""
    start, period = glide(field.tiling) if field.tiling else (turn(0), math.tau)
    laps = max(1, round(distance / period)) if field.tiling else 1
    height, width = strip_size(1.5 * _detail(field, view), math.pi, period)

    def one_period(x: Tensor, y: Tensor, canvas: Canvas) -> Homogeneous:
        x, y = x * (period / math.pi / canvas.bounds[2]), y / canvas.bounds[3]
        return (band if field.tiling else equirectangular)(x, y, Canvas(1, 2))

    screen = bands(field.surface, View(one_period, Canvas(height, width)), device)
    strip = render(field, screen, start, torch.empty(4, height, width, device=device), poll)[:3]

    def place(x: Tensor, y: Tensor) -> list[Read]:
        seen = view.homogeneous(x, y)
        along, across = _on_strip(field, seen)
        return [Read(along / period + 0.5, (across / math.pi + 0.5) * height, (seen[3] > 0).float())]

    phases = (frame * laps / count for frame in range(count))
    return slide(strip, place, (view.canvas.height, view.canvas.width), phases, poll)


def flight_frames(
    field: Field, view: View, path: str, distance: float, count: int, device: torch.device, poll: Callable[[], None]
) -> Iterator[Tensor]:
    """The (3, H, W) frames of one loop."""
    finite = math.isfinite(field.radius)
    if path == "glide" and finite:
        raise ValueError(
            "path is 'glide', which would leave a finite field and never return. Choose circle or there_and_back."
        )
    if path in ("glide", "auto") and not finite:
        return _glide_frames(field, view, distance, count, device, poll)
    stops, screen = cameras(field, path, distance, count), list(bands(field.surface, view, device))
    size = view.canvas.height, view.canvas.width
    return (render(field, screen, stop, torch.empty(4, *size, device=device), poll)[:3] for stop in stops)
