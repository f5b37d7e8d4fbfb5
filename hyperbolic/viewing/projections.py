"""Cameras: which point of the surface each place on the screen shows.

A projection takes screen positions, in units of half the shorter side from the middle, to
homogeneous points (x, y, t, w). The point is (x, y, t) / w, and w changes sign at the plane's rim.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from ...ops.canvas import Canvas
from ..space.space import Space
from ..space.surface import FLAT, HYPERBOLIC, SPHERE, Surface

Homogeneous = tuple[Tensor, Tensor, Tensor, Tensor]
Projection = Callable[[Tensor, Tensor, Canvas], Homogeneous]
RIM = 1e-4  # w is kept above this, which is a distance of about 10


def poincare(x: Tensor, y: Tensor, canvas: Canvas) -> Homogeneous:
    square = torch.addcmul(x * x, y, y)
    return 2 * x, 2 * y, 1 + square, 1 - square


def klein(x: Tensor, y: Tensor, canvas: Canvas) -> Homogeneous:
    room = 1 - x * x - y * y
    return x, y, torch.ones_like(x), room.abs().sqrt_().mul_(room.sign())


def half_plane(x: Tensor, y: Tensor, canvas: Canvas) -> Homogeneous:
    """The rim is the bottom edge."""
    bottom = canvas.bounds[3]
    x, above = x / bottom, 1 - y / bottom
    square = x * x + above * above
    return 2 * x, 1 - square, 1 + square, 2 * above


def band(x: Tensor, y: Tensor, canvas: Canvas) -> Homogeneous:
    """The rim is the two long edges."""
    if canvas.height > canvas.width:
        along, across, t, w = band(y, x, Canvas(canvas.width, canvas.height))
        return across, along, t, w
    x, y = (x * (math.pi / 2)).clamp(-20, 20), (y * (math.pi / 2)).clamp(-3, 3)
    return x.sinh(), y.sin(), x.cosh(), y.cos()


def equirectangular(x: Tensor, y: Tensor, canvas: Canvas) -> Homogeneous:
    longitude, latitude = x * (math.pi / canvas.bounds[2]), y * (math.pi / 2 / canvas.bounds[3])
    return latitude.cos() * longitude.sin(), latitude.sin(), latitude.cos() * longitude.cos(), torch.ones_like(x)


def perspective(x: Tensor, y: Tensor, canvas: Canvas) -> Homogeneous:
    """90° across the shorter side."""
    return x, y, torch.ones_like(x), (1 + x * x + y * y).sqrt_()


def little_planet(x: Tensor, y: Tensor, canvas: Canvas) -> Homogeneous:
    """Stereographic, looking down, with the horizon halfway out."""
    square = 4 * (x * x + y * y)
    return 4 * x, 1 - square, -4 * y, 1 + square


def ball(x: Tensor, y: Tensor, canvas: Canvas) -> Homogeneous:
    """The sphere as an object, from far away. Beyond its outline, that outline's points are shown."""
    square = x * x + y * y
    return x, y, (1 - square).clamp(min=0).sqrt_(), square.clamp(min=1).sqrt_()


def flat(x: Tensor, y: Tensor, canvas: Canvas) -> Homogeneous:
    return x, y, torch.ones_like(x), torch.ones_like(x)


def framed(rectangle: tuple[float, float]) -> Projection:
    """The flat plane, with a rectangle of these half-sides stretched over the canvas."""
    return lambda x, y, canvas: flat(x * rectangle[0] / canvas.bounds[2], y * rectangle[1] / canvas.bounds[3], canvas)


def exponential(surface: Surface) -> Projection:
    """A window's own chart; a zoom of 1 / h shows the half-width h."""

    def project(x: Tensor, y: Tensor, canvas: Canvas) -> Homogeneous:
        px, py, t = surface.exp(x, y)
        return px, py, t, torch.ones_like(x)

    return project


PROJECTIONS: dict[Surface, dict[str, Projection]] = {
    HYPERBOLIC: {"poincare": poincare, "klein": klein, "half_plane": half_plane, "band": band},
    SPHERE: {
        "equirectangular": equirectangular,
        "cube": perspective,
        "perspective": perspective,
        "little_planet": little_planet,
        "ball": ball,
    },
    FLAT: {"flat": flat},
}


def resolve(surface: Surface, name: str) -> str:
    """A projection's name, checked against the surface; `auto` is the surface's first."""
    names = list(PROJECTIONS[surface])
    if name != "auto" and name not in names:
        kind = {HYPERBOLIC: "hyperbolic", FLAT: "flat", SPHERE: "a sphere"}[surface]
        raise ValueError(
            f"projection is '{name}', but this field is {kind}. Choose auto or one of: {', '.join(names)}."
        )
    return names[0] if name == "auto" else name


def sphere_camera(right: float, down: float) -> Tensor:
    """Turn, then tilt, in quarter turns: the horizon stays level."""
    # In quarters, because the way straight to the antipode is not unique.
    yaw, pitch = SPHERE.step(right % 4 * math.pi / 8, 0), SPHERE.step(0, down % 4 * math.pi / 8)
    return yaw.matrix_power(4) @ pitch.matrix_power(4)


CUBE_FACES = ((0, 0), (1, 0), (2, 0), (-1, 0), (0, -1), (0, 1))  # front, right, back, left, up, down


@dataclass(frozen=True)
class View:
    projection: Projection
    canvas: Canvas
    zoom: float = 1.0

    def homogeneous(self, x: Tensor, y: Tensor) -> Tensor:
        """(4, ...) for positions in pixels."""
        x, y = self.canvas.to_plane(x, y)
        return torch.stack(self.projection(x / self.zoom, y / self.zoom, self.canvas))

    def rim(self, homogeneous: Tensor) -> Tensor:
        """A smooth value that is positive where the projection shows the surface."""
        x, y, _, w = homogeneous
        return 1 - x * x - y * y if self.projection is ball else w


def view_of(space: Space, name: str, canvas: Canvas, zoom: float) -> View:
    """A named projection. At a zoom of 1, a flat field's rectangle just fits the canvas."""
    if not space.rectangle:
        return View(PROJECTIONS[space.surface][name], canvas, zoom)
    width, height = space.rectangle
    # A canvas that has the rectangle's shape to the nearest pixel is filled exactly, so that it tiles.
    if abs(canvas.width * height - canvas.height * width) <= max(width, height):
        return View(framed(space.rectangle), canvas, zoom)
    return View(flat, canvas, zoom * min(canvas.bounds[2] / width, canvas.bounds[3] / height))


def to_points(homogeneous: Tensor) -> Tensor:
    return homogeneous[:3] / homogeneous[3].clamp(min=RIM)


def edge_coverage(value: Tensor) -> Tensor:
    """The share of each pixel where a smooth value is positive. The input has an apron of one pixel."""
    slope = torch.hypot(value[1:-1, 2:] - value[1:-1, :-2], value[2:, 1:-1] - value[:-2, 1:-1])
    return (2 * value[1:-1, 1:-1] / slope.clamp_(min=1e-12) + 0.5).clamp_(0, 1)
