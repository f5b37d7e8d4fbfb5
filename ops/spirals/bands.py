"""Reading a source log-position from the band of an untwisted picture (d of Appendix C.1)."""

import math

import numpy as np
import torch
from torch import Tensor

from ..canvas import Canvas
from ..resample import Read, interpolate, smoothstep
from .outlines import Hole
from .recursion import UNDISTORTED, Chart, linear

MOST_LOG_RADII = 10  # from the middle of a pixel to the edge of the largest picture


class CanvasBand:
    """The band between the picture's own edge and its inset. `keep` leaves the outermost copy as it is."""

    def __init__(self, canvas: Canvas, length: float, feather: float, keep: bool) -> None:
        self.canvas, self.length, self.feather, self.keep = canvas, length, feather, keep

    def __call__(self, u: Tensor, angle: Tensor) -> list[Read]:
        x, y = angle.cos(), angle.sin()
        nearness = self.canvas.reach(x, y)
        below_edge = nearness.log().add_(u).neg_()
        depth = below_edge.sub((below_edge / self.length).floor_(), alpha=self.length)  # twice as fast as remainder
        radius = depth.neg().exp_().div_(nearness)
        x, y = x.mul_(radius), y.mul_(radius)
        if not self.feather:
            return [Read(*self.canvas.to_pixels(x, y))]
        # Each copy's rim fades into what it covers, which is one period further in.
        share = smoothstep(depth / min(self.feather, self.length))
        if self.keep:
            share.masked_fill_((below_edge >= 0) & (below_edge < self.length), 1)
        shrink = math.exp(-self.length)
        return [
            Read(*self.canvas.to_pixels(x, y), share),
            Read(*self.canvas.to_pixels(x * shrink, y * shrink), 1 - share),
        ]


class HoleBand:
    """Whatever falls in the hole is read one copy further out, so what overlaps the hole stays in front."""

    def __init__(self, canvas: Canvas, chart: Chart, hole: Hole, feather: float) -> None:
        self.canvas, self.chart, self.depth = canvas, chart, hole.depth[None]
        self.outward = np.linalg.inv(chart.inward)
        self.feather = feather * math.exp(-chart.period.real) * min(hole.depth.shape) / 2
        radii = torch.hypot(*chart.rectified(*canvas.to_plane(hole.rim[0] * canvas.width, hole.rim[1] * canvas.height)))
        room = float(interpolate(self.depth, *torch.tensor(canvas.center)[:, None]))
        self.feather, self.open = min(self.feather, max(room, 0) / 2), room > 1
        # Within this radius every point is wholly in the hole.
        self.clear = float(radii.min()) * max(0.9 - self.feather / room, 0) if self.open else 0
        self.slowest = chart.period.real * (1 - chart.shear)  # the least growth of log radius from copy to copy

    def __call__(self, u: Tensor, angle: Tensor) -> list[Read]:
        """Log-positions, read from the band around the hole."""
        if not self.open:
            raise ValueError(
                "The copies close in behind something that covers the frame, so they cannot be twisted or zoomed. "
                "Set shows to auto, or paint over what is in front."
            )
        period = self.chart.period
        copies = ((u - UNDISTORTED) / period.real).ceil_()
        x, y = self.chart.exp(u.sub(copies, alpha=period.real), angle.sub(copies, alpha=period.imag))
        step, reach = np.eye(2), math.exp(UNDISTORTED)
        while reach * np.linalg.norm(step @ self.chart.inward, 2) > self.clear:
            step = step @ self.chart.inward
        return self._outward(*linear(step, x, y))

    def kept(self, x: Tensor, y: Tensor) -> list[Read]:
        """Plane points, of which those outside the hole stay as they are."""
        x, y = self.chart.rectified(x, y)
        # Points deep inside skip many copies at once.
        for doublings in range(math.ceil(math.log2(math.log(self.canvas.unit + 2) / self.slowest)), -1, -1):
            bigger = linear(np.linalg.matrix_power(self.outward, 2**doublings), x, y)
            inside = torch.hypot(*bigger) < self.clear
            x, y = torch.where(inside, bigger[0], x), torch.where(inside, bigger[1], y)
        return self._outward(x, y)

    def _outward(self, x: Tensor, y: Tensor) -> list[Read]:
        """Rectified points, each moved outward until it has left the hole. A feather fades the hole's edge."""
        self.depth = self.depth.to(x.device)
        for _ in range(math.ceil(MOST_LOG_RADII / self.slowest)):
            px, py = self.canvas.to_pixels(*self.chart.in_plane(x, y))
            depth = interpolate(self.depth, px / self.canvas.width, py / self.canvas.height)[0]
            bigger = linear(self.outward, x, y)
            through = (depth > self.feather) & (self.canvas.margin(*self.canvas.to_plane(px, py)) > 0)
            if not through.any():
                break
            x, y = torch.where(through, bigger[0], x), torch.where(through, bigger[1], y)
        if not self.feather:
            return [Read(px, py)]
        share = smoothstep(depth / self.feather)
        return [Read(px, py, 1 - share), Read(*self.canvas.to_pixels(*self.chart.in_plane(*bigger)), share)]
