"""Flights that loop."""

import math
from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from ...ops.canvas import Canvas
from ...ops.resample import Read
from ...ops.spirals.zoom import slide, strip_size
from ..field import Field
from ..space.group import Group, traces
from ..space.space import Space
from ..space.surface import HYPERBOLIC, turn
from .bands import bands
from .cameras import camera_at
from .projections import Homogeneous, View, band, equirectangular
from .render import render

PATHS = ("auto", "glide", "circle", "there_and_back", "spin")
LONGEST_WORD = 3


def glide(group: Group) -> tuple[Tensor, float]:
    """A frame near the origin on the axis of a short hyperbolic translation, and the length at which the picture
    repeats along it, colours included."""
    words, shades = group.pairings, group.shades
    for _ in range(LONGEST_WORD - 1):
        words = torch.cat([words, (words[:, None] @ group.pairings).flatten(0, 1)])
        shades = torch.cat([shades, (shades[:, None] + group.shades).flatten()])
    laps = group.colours // torch.gcd(shades, torch.tensor(group.colours))
    lengths = ((traces(words) - 1) / 2).clamp(min=1).acosh()
    if not (lengths > 0.1).any():
        raise ValueError("path is a glide, and this field never repeats along a line. Choose circle or there_and_back.")
    best = int(torch.where(lengths > 0.1, lengths * laps + HYPERBOLIC.away(words[:, :, 2].T), math.inf).argmin())
    values, vectors = torch.linalg.eig(words[best])
    behind, _, ahead = vectors.real[:, values.real.argsort()].T
    behind, ahead = behind / behind[2], ahead / ahead[2]
    frame = HYPERBOLIC.translation((ahead + behind) / (2 - 2 * ahead[:2] @ behind[:2]).sqrt())
    heading = HYPERBOLIC.invert(frame) @ ahead
    return frame @ turn(math.atan2(heading[1], heading[0])), float(lengths[best] * laps[best])


def cameras(space: Space, path: str, distance: float, count: int) -> list[Tensor]:
    """`count` cameras along a spin, a swing, a circle or a flat glide; the one after the last would be the first."""
    angles = [math.tau * frame / count for frame in range(count)]
    if path == "spin":
        return [turn(angle) for angle in angles]
    if path == "glide" and space.rectangle:
        axis = space.limits.index(math.inf)
        period = 2 * space.rectangle[axis]
        travels = (angle / math.tau * max(1, round(distance / period)) * period for angle in angles)
        return [camera_at(space, travel * (axis == 0), travel * (axis == 1)) for travel in travels]
    if path == "there_and_back":
        return [camera_at(space, distance * math.sin(angle), 0) for angle in angles]
    return [camera_at(space, distance * math.cos(angle), distance * math.sin(angle)) for angle in angles]


def _on_strip(field: Field, homogeneous: Tensor) -> tuple[Tensor, Tensor]:
    """How far points lie along and across the band view or the panorama; across runs to ±π/2."""
    x, y, t, w = homogeneous
    if field.surface == HYPERBOLIC:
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
    return float(areas[(view.rim(seen) > 0).all(0) & (areas > 0)].rsqrt().quantile(0.98)) * 0.01


def _glide_frames(
    field: Field, view: View, distance: float, count: int, device: torch.device, poll: Callable[[], None]
) -> Iterator[Tensor]:
    """Flying straight on only slides the picture along the band view or the panorama, which repeats."""
    hyperbolic = field.surface == HYPERBOLIC
    start, period = glide(field.space.group) if hyperbolic else (turn(0), math.tau)
    laps = max(1, round(distance / period)) if hyperbolic else 1
    height, width = strip_size(1.5 * _detail(field, view), math.pi, period)

    def one_period(x: Tensor, y: Tensor, canvas: Canvas) -> Homogeneous:
        x, y = x * (period / math.pi / canvas.bounds[2]), y / canvas.bounds[3]
        return (band if hyperbolic else equirectangular)(x, y, Canvas(1, 2))

    screen = bands(field.surface, View(one_period, Canvas(height, width)), device)
    strip = render(field, screen, start, torch.empty(4, height, width, device=device), poll)[:3]

    def place(x: Tensor, y: Tensor) -> list[Read]:
        seen = view.homogeneous(x, y)
        along, across = _on_strip(field, seen)
        return [Read(along / period + 0.5, (across / math.pi + 0.5) * height, (view.rim(seen) > 0).float())]

    phases = (frame * laps / count for frame in range(count))
    return slide(strip, place, (view.canvas.height, view.canvas.width), phases, poll)


def flight_frames(
    field: Field, view: View, path: str, distance: float, count: int, device: torch.device, poll: Callable[[], None]
) -> Iterator[Tensor]:
    """The (3, H, W) frames of one loop."""
    finite = math.isfinite(field.space.radius) or max(field.space.limits) < math.inf
    if path == "glide" and finite:
        raise ValueError(
            "path is 'glide', which would leave a finite field and never return. Choose circle or there_and_back."
        )
    if path == "auto":
        path = "circle" if finite else "glide"
    if path == "glide" and field.surface.curvature:
        return _glide_frames(field, view, distance, count, device, poll)
    stops, screen = cameras(field.space, path, distance, count), list(bands(field.surface, view, device))
    size = view.canvas.height, view.canvas.width
    return (render(field, screen, stop, torch.empty(4, *size, device=device), poll)[:3] for stop in stops)
