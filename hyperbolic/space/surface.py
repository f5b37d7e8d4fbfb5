"""The three surfaces, as one set of formulas in the curvature k = -1, 0 or 1."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

NUDGE = 1e-4  # far less than a latent cell, and far more than float32's rounding


@dataclass(frozen=True)
class Surface:
    curvature: int

    def sin(self, distance: Tensor) -> Tensor:
        return (torch.sinh, torch.clone, torch.sin)[self.curvature + 1](distance)

    def cos(self, distance: Tensor) -> Tensor:
        return (torch.cosh, torch.ones_like, torch.cos)[self.curvature + 1](distance)

    def exp(self, u: Tensor, v: Tensor) -> Tensor:
        """The (3, ...) points reached from the origin along (u, v): equation 2."""
        length = torch.hypot(u, v).clamp(min=1e-12)
        scale = self.sin(length) / length
        return torch.stack([u * scale, v * scale, self.cos(length)])

    def log(self, points: Tensor) -> tuple[Tensor, Tensor]:
        x, y, t = points
        if not self.curvature:
            return x.clone(), y.clone()
        square = torch.addcmul(x * x, y, y).clamp_(min=1e-6)
        sine = square.sqrt()
        # The hyperbolic t follows from x and y, which keep more of their precision.
        length = torch.atan2(sine, t) if self.curvature > 0 else square.add_(1).sqrt_().add_(sine).log_()
        scale = length.div_(sine)
        return x * scale, y * scale

    def settle_(self, points: Tensor) -> Tensor:
        """(3, ...) points put back on the hyperboloid, which rounding soon leaves. The other surfaces keep theirs."""
        if self.curvature < 0:
            points[2] = torch.addcmul(points[0] * points[0], points[1], points[1]).add_(1).sqrt_()
        return points

    def _length(self, cosine: Tensor) -> Tensor:
        return cosine.clamp(-1, 1).acos() if self.curvature > 0 else cosine.clamp(min=1).acosh()

    def _cosine(self, a: Tensor, b: Tensor) -> Tensor:
        return (a[2] * b[2]).addcmul_(a[0], b[0], value=self.curvature).addcmul_(a[1], b[1], value=self.curvature)

    def away(self, points: Tensor) -> Tensor:
        """Distances of (3, ...) points from the origin."""
        return self._length(points[2]) if self.curvature else torch.hypot(points[0], points[1])

    def between(self, a: Tensor, b: Tensor) -> Tensor:
        """Distances between (3, ...) points, pair by pair."""
        return self._length(self._cosine(a, b)) if self.curvature else self.away(a - b)

    def distances(self, a: Tensor, b: Tensor) -> Tensor:
        """(N, M) distances between (3, N) and (3, M) points."""
        return self.between(a[:, :, None], b[:, None])

    def nearest(self, centres: Tensor, points: Tensor) -> Tensor:
        """Which of (3, N) centres is nearest to each of (3, M) points."""
        x, y, t = centres
        if self.curvature:
            return (points.T @ torch.stack([x, y, self.curvature * t])).max(1).indices
        # On a flat grid whole rows of cells tie, and every window must give them to the same side.
        return (points.T @ torch.stack([x, y, NUDGE * (x + y / 3) - (x * x + y * y) / 2])).max(1).indices

    def squared_step(self, a: Tensor, b: Tensor) -> Tensor:
        """About the squared distance between nearby (3, ...) points, in a form that float32 can hold far out."""
        if self.curvature >= 0:
            return (b - a).square_().sum(0)
        x, y, dx, dy = a[0], a[1], b[0] - a[0], b[1] - a[1]
        around = torch.addcmul(x * dy, y, dx, value=-1)
        return (dx * dx).addcmul_(dy, dy).addcmul_(around, around).div_((a[2] * b[2]).clamp_(min=1))

    def invert(self, frames: Tensor) -> Tensor:
        if not self.curvature:
            back = frames[..., :2, :2].mT
            return torch.cat([torch.cat([back, -back @ frames[..., :2, 2:]], -1), frames[..., 2:, :]], -2)
        signs = frames.new_tensor([self.curvature, self.curvature, 1])
        return frames.mT * signs * signs[:, None]

    def translation(self, points: Tensor) -> Tensor:
        """(..., 3, 3) frames carried straight from the origin to (3, ...) points."""
        x, y, t = points
        k, bend = self.curvature, -self.curvature / (1 + t)
        rows = [1 + bend * x * x, bend * x * y, x, bend * x * y, 1 + bend * y * y, y, -k * x, -k * y, t]
        return torch.stack(rows, -1).unflatten(-1, (3, 3))

    def step(self, u: float, v: float) -> Tensor:
        """The frame carried from the origin along (u, v)."""
        return self.translation(self.exp(*torch.tensor([u, v], dtype=torch.float64)))

    def upright(self, points: Tensor) -> Tensor:
        """Frames that look upright: as seen from the disc's centre, or with the sphere's sky (-y) on top."""
        if self.curvature <= 0:
            return self.translation(points)
        longitude = torch.atan2(points[0], points[2])
        right = torch.stack([longitude.cos(), torch.zeros_like(longitude), -longitude.sin()])
        return torch.stack([right, torch.linalg.cross(points, right, dim=0), points], -1).movedim(0, -2)

    def grid(self, half_width: float, cells: int) -> Tensor:
        """The (3, cells²) centres of a window's cells, in its own frame."""
        axis = ((torch.arange(cells, dtype=torch.float64) + 0.5) * (2 / cells) - 1) * half_width
        return self.exp(*torch.meshgrid(axis, axis, indexing="xy")).flatten(1)


def turn(angle: float) -> Tensor:
    """A rotation about the origin, clockwise on screen."""
    c, s = math.cos(angle), math.sin(angle)
    return torch.tensor([[c, -s, 0], [s, c, 0], [0, 0, 1]], dtype=torch.float64)


HYPERBOLIC, FLAT, SPHERE = Surface(-1), Surface(0), Surface(1)
