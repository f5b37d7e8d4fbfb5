"""The map from one copy of a picture to the next, and a chart in which that map is a shift.

The map is a homography. With its fixed point at the origin and its invariant line sent to infinity it is a
2 x 2 matrix A, and exp(t log A) is a flow whose time is the chart's log-radius. For a similarity the chart is log z.
"""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ..canvas import Canvas
from .families import log

LARGEST_INSET = 0.9
MOST_SHEAR = 0.9  # at 1, the flow no longer leaves every circle
UNDISTORTED = math.log(0.6)  # the log-radius at which the chart's circles are round
NEAREST_HORIZON = 0.4  # a view weakens the perspective until no part of it is foreshortened by more than this

Matrix = tuple[tuple[float, float], tuple[float, float]]


def homography(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """The 3 x 3 matrix that takes four (x, y) points to four others."""

    def from_basis(points: np.ndarray) -> np.ndarray:
        columns = np.vstack([points.T, np.ones(4)])
        return columns[:, :3] * np.linalg.solve(columns[:, :3], columns[:, 3])

    return from_basis(target) @ np.linalg.inv(from_basis(source))


def transform(matrix: np.ndarray, points: np.ndarray) -> np.ndarray:
    moved = points @ matrix[:, :2].T + matrix[:, 2]
    return moved[..., :2] / moved[..., 2:]


def box(left: float, top: float, right: float, bottom: float) -> np.ndarray:
    """Corners, clockwise on screen from the top left."""
    return np.array([[left, top], [right, top], [right, bottom], [left, bottom]], float)


def linear(matrix: np.ndarray, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    (a, b), (c, d) = matrix.tolist()
    return (x * a).add_(y, alpha=b), (y * d).add_(x, alpha=c)


class NoRecursion(ValueError):
    """The copies would not close in on a point."""


@dataclass(frozen=True)
class Recursion:
    """All in fractions of the picture, and so the same at any size."""

    center: tuple[float, float] = (0.5, 0.5)
    inward: Matrix = ((0.25, 0), (0, 0.25))  # A
    horizon: tuple[float, float] = (0, 0)  # the invariant line is 1 + horizon · (point - center) = 0

    @staticmethod
    def similar(scale: float, center: tuple[float, float], tilt: float = 0, aspect: float = 1) -> "Recursion":
        """Copies that are scaled, and turned clockwise by `tilt` in a picture `aspect` times as wide as high."""
        c, s = scale * math.cos(tilt), scale * math.sin(tilt)
        return Recursion(center, ((c, -s / aspect), (s * aspect, c)))

    @staticmethod
    def between(shown: np.ndarray, corners: np.ndarray) -> "Recursion":
        """The copy shows the quadrilateral `shown` within `corners`. Both are convex and clockwise."""
        matrix = homography(shown, corners)
        values, vectors = np.linalg.eig(matrix)
        fixed = vectors[:, np.abs(values).argmax()]
        if np.abs(fixed.imag).max() > 1e-9 or abs(fixed[2]) < 1e-9:
            raise NoRecursion
        center, shift = fixed[:2].real / fixed[2].real, np.eye(3)
        shift[:2, 2] = center
        matrix = np.linalg.solve(shift, matrix @ shift)
        a, v = matrix[:2, :2] / matrix[2, 2], matrix[2, :2] / matrix[2, 2]
        scale = math.sqrt(max(np.linalg.det(a), 0))
        # Upside-down copies of another shape have no real logarithm.
        if not (0 < scale <= LARGEST_INSET and np.trace(a) > -1.999 * scale and np.abs(np.linalg.eigvals(a)).max() < 1):
            raise NoRecursion
        horizon = np.linalg.solve(np.eye(2) - a.T, v)
        unit = transform(homography(corners, box(0, 0, 1, 1)), center)
        if not (0 < unit.min() <= unit.max() < 1 and ((np.vstack([shown, corners]) - center) @ horizon).min() > -1):
            raise NoRecursion
        (a00, a01), (a10, a11) = a.tolist()
        return Recursion((float(center[0]), float(center[1])), ((a00, a01), (a10, a11)), tuple(horizon.tolist()))

    @property
    def inset_scale(self) -> float:
        (a, b), (c, d) = self.inward
        return math.sqrt(a * d - b * c)

    @property
    def period(self) -> complex:
        """The chart's shift from one copy to the next larger one: log λ + i × the turn between them."""
        (a, b), (c, d) = self.inward
        cosine = (a + d) / (2 * self.inset_scale)
        return complex(
            -math.log(self.inset_scale), math.copysign(math.acos(cosine), b - c) if cosine < 1 - 1e-12 else 0
        )

    def canvas(self, size: tuple[int, int]) -> Canvas:
        return Canvas(*size, self.center)


class Chart:
    """A recursion in the plane of one canvas. *Rectified* points are those in which the map is the matrix `inward`."""

    def __init__(self, recursion: Recursion, canvas: Canvas) -> None:
        sides = np.array([canvas.width, canvas.height]) / canvas.unit
        self.period, self.horizon = recursion.period, np.array(recursion.horizon) / sides
        self.inward = np.array(recursion.inward) * sides[:, None] / sides
        # log A = -L (I + N) with N traceless, so that N² is `square` times the identity.
        unit = self.inward / recursion.inset_scale
        root = np.arccosh(complex(np.trace(unit) / 2))
        gain = (root / np.sinh(root)).real if abs(root) > 1e-6 else 1
        self.flow = (np.trace(unit) / 2 * np.eye(2) - unit) * gain / self.period.real
        self.square = -float(np.linalg.det(self.flow))
        self.shear = float(np.linalg.norm(self.flow + self.flow.T, 2)) / 2
        if self.shear > MOST_SHEAR:
            raise NoRecursion(
                "The frame is so large or so slanted that its copies do not shrink in every direction. "
                "Make the frame smaller, or let it show more of the picture."
            )

    def rectified(self, x: Tensor, y: Tensor, strength: float = 1) -> tuple[Tensor, Tensor]:
        h, k = (self.horizon * strength).tolist()
        if abs(h) + abs(k) < 1e-9:
            return x, y
        w = (x * h).add_(y, alpha=k).add_(1)
        w = w.abs().clamp_(min=1e-6).copysign_(w)
        return x / w, y / w

    def in_plane(self, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        return self.rectified(x, y, -1)

    def _flowed(self, time: Tensor, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        """exp(time × N) applied to points."""
        rate = max(math.sqrt(abs(self.square)), 1e-6)
        phase = time * rate
        even, odd = (phase.cosh(), phase.sinh() / rate) if self.square > 0 else (phase.cos(), phase.sin() / rate)
        nx, ny = linear(self.flow, x, y)
        return (even * x).addcmul_(odd, nx), (even * y).addcmul_(odd, ny)

    def exp(self, u: Tensor, angle: Tensor) -> tuple[Tensor, Tensor]:
        """The rectified points at log-positions."""
        radius = u.exp()
        if self.shear < 1e-6:
            return radius * angle.cos(), radius * angle.sin()
        time = u - UNDISTORTED
        angle = angle.sub(time, alpha=self.period.imag / self.period.real)
        return self._flowed(time, radius * angle.cos(), radius * angle.sin())

    def log(self, x: Tensor, y: Tensor, within: Canvas | None = None) -> tuple[Tensor, Tensor]:
        """The log-positions of plane points. A view `within` a canvas keeps the invariant line well outside it."""
        strength = 1.0
        if within:
            nearest = -float((box(*within.bounds) @ self.horizon).min())
            strength = min(1, (1 - NEAREST_HORIZON) / max(nearest, 1e-9))
        x, y = self.rectified(x, y, strength)
        if self.shear < 1e-6:
            return log(x, y)
        time = log(x, y)[0] - UNDISTORTED
        # Newton's method finds the time since each point crossed the round circle. Its steps are capped, for strong shear.
        for step in range(4 + round(16 * self.shear)):
            bx, by = self._flowed(-time, x, y)
            nx, ny = linear(self.flow, bx, by)
            slope = 1 + (bx * nx + by * ny) / (bx * bx + by * by + 1e-18)
            time = time + ((log(bx, by)[0] - time - UNDISTORTED) / slope).clamp_(-4 / (1 + step), 4 / (1 + step))
        bx, by = self._flowed(-time, x, y)
        return time + UNDISTORTED, torch.atan2(by, bx).add_(time, alpha=self.period.imag / self.period.real)
