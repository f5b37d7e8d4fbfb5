"""The two surfaces, as one set of formulas in the curvature k = ±1."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class Surface:
    curvature: int

    def sin(self, distance: Tensor) -> Tensor:
        return distance.sin() if self.curvature > 0 else distance.sinh()

    def cos(self, distance: Tensor) -> Tensor:
        return distance.cos() if self.curvature > 0 else distance.cosh()

    def exp(self, u: Tensor, v: Tensor) -> Tensor:
        """The (3, ...) points reached from the origin along (u, v): equation 2."""
        length = torch.hypot(u, v).clamp(min=1e-12)
        scale = self.sin(length) / length
        return torch.stack([u * scale, v * scale, self.cos(length)])

    def log(self, points: Tensor) -> tuple[Tensor, Tensor]:
        x, y, t = points
        square = torch.addcmul(x * x, y, y).clamp_(min=1e-6)
        sine = square.sqrt()
        # The hyperbolic t follows from x and y, which keep more of their precision.
        length = torch.atan2(sine, t) if self.curvature > 0 else square.add_(1).sqrt_().add_(sine).log_()
        scale = length.div_(sine)
        return x * scale, y * scale

    def lower(self, points: Tensor) -> Tensor:
        """Covectors: lower(a) · b is cos_k of the distance from a to b."""
        return torch.cat([points[:2] * self.curvature, points[2:]])

    def length(self, cosine: Tensor) -> Tensor:
        return cosine.clamp(-1, 1).acos() if self.curvature > 0 else cosine.clamp(min=1).acosh()

    def distances(self, a: Tensor, b: Tensor) -> Tensor:
        """(N, M) distances between (3, N) and (3, M) points."""
        return self.length(self.lower(a).T @ b)

    def squared_step(self, a: Tensor, b: Tensor) -> Tensor:
        """About the squared distance between nearby (3, ...) points, in a form that float32 can hold far out."""
        if self.curvature > 0:
            return (b - a).square_().sum(0)
        x, y, dx, dy = a[0], a[1], b[0] - a[0], b[1] - a[1]
        around = torch.addcmul(x * dy, y, dx, value=-1)
        return (dx * dx).addcmul_(dy, dy).addcmul_(around, around).div_((a[2] * b[2]).clamp_(min=1))

    def invert(self, frames: Tensor) -> Tensor:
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
        if self.curvature < 0:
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


HYPERBOLIC, SPHERE = Surface(-1), Surface(1)
