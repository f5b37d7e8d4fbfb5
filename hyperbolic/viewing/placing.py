"""The way back from a view: a flat picture laid on a space, as windows see it."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import torch
import torch.nn.functional as F
from torch import Tensor

from ...ops.footprints import plan
from ...ops.geometry import watched
from ...ops.resample import Pyramid, Read, accumulate
from ..space.space import Space
from .bands import moved
from .projections import View, to_points

FARTHEST_MARK = 5.0  # beyond it, one pixel of a hyperbolic view is much of a window
MARK_PROBES = 512  # across a mask


@dataclass(frozen=True, eq=False)
class Placed:
    """(C, H, W) planes that a camera sees through a view of their size."""

    planes: Tensor
    space: Space
    view: View
    camera: Tensor
    poll: Callable[[], None]

    @cached_property
    def _pyramid(self) -> Pyramid:
        return Pyramid(self.planes)

    def _read(self, frames: Tensor, half_width: float, size: int, clipped: bool) -> Tensor:
        """A window's (C, size, size) part. Each pixel is read in the nearest of its (K, 3, 3) copies to the camera."""
        surface, canvas = self.space.surface, self.view.canvas

        def mapping(x: Tensor, y: Tensor) -> list[Read]:
            local = surface.exp((x * (2 / size) - 1) * half_width, (y * (2 / size) - 1) * half_width)
            points = moved(frames[:1], local)
            for frame in frames[1:]:
                other = moved(frame[None], local)
                points = torch.where(surface.away(other) < surface.away(points), other, points)
            x, y = self.view.locate(points)
            if not clipped:
                return [Read(x, y)]
            # Beyond the field's edge nothing is shown, and clearing it there would fray that edge.
            beyond = ~self.space.holds(moved(self.camera[None], points))
            return [Read(x, y, ((canvas.margin(*canvas.to_plane(x, y)) > -0.1 / canvas.unit) | beyond).float())]

        taps = watched(plan(mapping, (canvas.height, canvas.width), (size, size), self.planes.device), self.poll)
        out = accumulate(self._pyramid, taps, self.planes.new_zeros(len(self.planes), size * size))
        return out.view(-1, size, size)

    def window(self, frame: Tensor, half_width: float, size: int, clipped: bool = False) -> Tensor:
        """Beyond its edges the picture is mirrored, or 0 if `clipped`."""
        surface, group = self.space.surface, self.space.group
        # Some copy of the window is this near, and so no pixel's nearest copy is much further.
        nearest = float(surface.away(self.camera[:, 2]) + surface.away(group.home(frame)[:, 2]))
        frames = group.near(frame[None], self.camera, nearest + 3 * half_width)[1]
        frames = frames[surface.away(frames[:, :, 2].T).argsort()[:9]]
        return self._read(frames, half_width, size, clipped)

    @cached_property
    def marks(self) -> Tensor:
        """(3, N) points of the field, as the camera sees them, where a mask of 0 and 1 is set."""
        canvas = self.view.canvas
        pitch = math.ceil(max(canvas.height, canvas.width) / MARK_PROBES)
        y, x = (F.max_pool2d(self.planes[:1], pitch, ceil_mode=True)[0].cpu().nonzero().T.double() + 0.5) * pitch
        seen = self.view.homogeneous(x, y)
        points = to_points(seen)
        near = (self.space.surface.away(points) < FARTHEST_MARK) | (self.space.surface.curvature >= 0)
        return points[:, (self.view.rim(seen) > 0) & near & self.space.holds(self.camera @ points)]

    def marked(self, frame: Tensor, half_width: float, size: int) -> Tensor:
        """(size, size) where a window is under the mask, in any of its copies."""
        surface, reach = self.space.surface, math.sqrt(2) * half_width
        frames = self.space.group.near(frame[None], self.camera, float(surface.away(self.marks).max()) + reach)[1]
        found = torch.zeros(size, size, dtype=torch.bool)
        for copy in frames:
            if surface.between(copy[:, 2:], self.marks).min() < reach:
                shown = (surface.away(copy @ surface.grid(half_width, size)) < FARTHEST_MARK) | (surface.curvature >= 0)
                found |= (self._read(copy[None], half_width, size, True)[0] > 0.02).cpu() & shown.view_as(found)
        return found
