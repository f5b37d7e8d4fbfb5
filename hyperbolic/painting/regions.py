"""Round places on a surface, for prompts of their own."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from ...ops.resample import smoothstep
from ..space.space import Space
from ..space.surface import SPHERE
from ..viewing.cameras import camera_at


@dataclass(frozen=True)
class Region:
    """All lengths are in the camera's units: distances, or quarter turns on the sphere."""

    x: float
    y: float
    radius: float
    blend: float = 0.0  # how far beyond the radius it fades out
    by_window: bool = False  # a window is wholly in or out, as its centre is, and so needs only one prompt

    def masks(self, space: Space, frames: Tensor, half_width: float, cells: int) -> Tensor:
        """(N, cells, cells) its share of each cell of N windows."""
        surface, unit = space.surface, math.pi / 2 if space.surface == SPHERE else 1
        centre, grid = camera_at(space, self.x, self.y)[None], surface.grid(half_width * (not self.by_window), cells)
        radius, blend = self.radius * unit, max(self.blend * unit, 1e-9)
        # However large the region is, the copies that are nearest to a window's cells are not far.
        nearest = float(surface.away(centre[0, :, 2]) + surface.away(frames[:, :, 2].T).max())
        masks = torch.zeros(len(frames), cells * cells)
        for mask, frame in zip(masks, frames, strict=True):
            copies = space.group.near(centre, frame, min(radius + blend, nearest) + 1.5 * half_width)[1][:, :, 2]
            if len(copies):
                distance = surface.distances(copies[surface.away(copies.T).argsort()[:16]].T, grid).amin(0)
                mask[:] = smoothstep(1 - (distance - radius) / blend)
        return masks.view(-1, cells, cells)


def beyond_horizon(side: int, horizon: float) -> Region:
    """The sky (-1) or the ground (1) of a sphere, from a latitude in degrees."""
    return Region(0, side, 1 - horizon / 90, by_window=True)
