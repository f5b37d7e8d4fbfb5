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
UNSEEN = 1e4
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


def _from_half_plane(p: Tensor, canvas: Canvas) -> tuple[Tensor, Tensor]:
    above = 1 / (p[2] + p[1]).clamp(min=1e-6)
    return p[0] * above * canvas.bounds[3], (1 - above) * canvas.bounds[3]


def _from_band(p: Tensor, canvas: Canvas) -> tuple[Tensor, Tensor]:
    if canvas.height > canvas.width:
        return _from_band(torch.stack([p[1], p[0]]), Canvas(canvas.width, canvas.height))[::-1]
    return (p[0] / (1 + p[1] * p[1]).sqrt()).asinh() * (2 / math.pi), p[1].atan() * (2 / math.pi)


def _from_equirectangular(p: Tensor, canvas: Canvas) -> tuple[Tensor, Tensor]:
    longitude, latitude = torch.atan2(p[0], p[2]), torch.atan2(p[1], torch.hypot(p[0], p[2]))
    return longitude * (canvas.bounds[2] / math.pi), latitude * (2 * canvas.bounds[3] / math.pi)


def _over(x: Tensor, y: Tensor, depth: Tensor) -> tuple[Tensor, Tensor]:
    """(x, y) / depth, and out of sight where that is not positive."""
    return torch.where(depth > 1e-6, x / depth, UNSEEN), torch.where(depth > 1e-6, y / depth, UNSEEN)


INVERSES: dict[Projection, Callable[[Tensor, Canvas], tuple[Tensor, Tensor]]] = {
    poincare: lambda p, _: _over(p[0], p[1], 1 + p[2]),
    klein: lambda p, _: _over(p[0], p[1], p[2]),
    half_plane: _from_half_plane,
    band: _from_band,
    equirectangular: _from_equirectangular,
    perspective: lambda p, _: _over(p[0], p[1], p[2]),
    little_planet: lambda p, _: _over(p[0], -p[2], 2 + 2 * p[1]),
    ball: lambda p, _: _over(p[0], p[1], p[2].sign()),
    flat: lambda p, _: (p[0], p[1]),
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
    stretch: float = 1.0  # a further zoom, of heights alone

    def homogeneous(self, x: Tensor, y: Tensor) -> Tensor:
        """(4, ...) for positions in pixels."""
        x, y = self.canvas.to_plane(x, y)
        return torch.stack(self.projection(x / self.zoom, y / (self.zoom * self.stretch), self.canvas))

    def locate(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """The positions in pixels that show (3, ...) points; far outside the canvas for those out of sight."""
        x, y = (v.clamp(-UNSEEN, UNSEEN) for v in INVERSES[self.projection](points, self.canvas))
        return self.canvas.to_pixels(x * self.zoom, y * (self.zoom * self.stretch))

    def rim(self, homogeneous: Tensor) -> Tensor:
        """A smooth value that is positive where the projection shows the surface."""
        x, y, _, w = homogeneous
        return 1 - x * x - y * y if self.projection is ball else w


def view_of(space: Space, name: str, canvas: Canvas, zoom: float, fill: bool = False) -> View:
    """A named projection. At a zoom of 1, a flat field's rectangle just fits the canvas, or is stretched to `fill` it."""
    if not space.rectangle:
        return View(PROJECTIONS[space.surface][name], canvas, zoom)
    width, height = space.rectangle
    across, down = canvas.bounds[2] / width, canvas.bounds[3] / height
    # A canvas that has the rectangle's shape to the nearest pixel is filled exactly, so that it tiles.
    if fill or abs(canvas.width * height - canvas.height * width) <= max(width, height):
        return View(flat, canvas, zoom * across, down / across)
    return View(flat, canvas, zoom * min(across, down))


def usual_size(space: Space, name: str, width: int) -> tuple[int, int]:
    """The height that suits a projection, and the width."""
    if space.rectangle:
        return max(round(width * space.rectangle[1] / space.rectangle[0]), 1), width
    return width // 2 if name in ("equirectangular", "band", "half_plane") else width, width


def to_points(homogeneous: Tensor) -> Tensor:
    return homogeneous[:3] / homogeneous[3].clamp(min=RIM)


def edge_coverage(value: Tensor) -> Tensor:
    """The share of each pixel where a smooth value is positive. The input has an apron of one pixel."""
    slope = torch.hypot(value[1:-1, 2:] - value[1:-1, :-2], value[2:, 1:-1] - value[:-2, 1:-1])
    return (2 * value[1:-1, 1:-1] / slope.clamp_(min=1e-12) + 0.5).clamp_(0, 1)
