"""Reading a source log-position from the band of an untwisted picture (d of Appendix C.1)."""

import cmath
import math

import torch
from torch import Tensor

from ..canvas import Canvas
from ..resample import Read, interpolate, smoothstep
from .frame import Frame


class CanvasBand:
    """The band between the picture's own edge and its inset. `keep` leaves the outermost copy as it is."""

    def __init__(self, canvas: Canvas, length: float, feather: float, keep: bool) -> None:
        self.canvas, self.length, self.feather, self.keep = canvas, length, feather, keep

    def __call__(self, u: Tensor, angle: Tensor) -> list[Read]:
        x, y = angle.cos(), angle.sin()
        nearness = 1 - self.canvas.depth(x, y)
        below_edge = nearness.log().add_(u).neg_()
        depth = below_edge.remainder(self.length)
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


class FrameBand:
    """Whatever falls in the frame's hole is read one copy further out, so what overlaps the hole stays in front."""

    def __init__(self, canvas: Canvas, frame: Frame, period: complex, feather: float, keep: bool) -> None:
        self.canvas, self.period, self.keep = canvas, period, keep
        hole = frame.hole
        if feather:
            hole = hole * smoothstep(frame.depth / min(feather * frame.inset_scale, float(frame.depth.max())))
        self.hole, self.soft = hole[None], bool(((hole > 0.02) & (hole < 0.98)).any())
        height, width = hole.shape
        y, x = (frame.depth == 0).nonzero().T + 0.5
        radii = torch.hypot(*canvas.to_plane(x * canvas.width / width, y * canvas.height / height))
        self.inner = math.log(float(radii.min()) / 2)
        self.copies = math.ceil((math.log(float(radii.max())) - self.inner) / period.real) + 1

    def __call__(self, u: Tensor, angle: Tensor) -> list[Read]:
        self.hole = self.hole.to(u.device)
        outward = ((self.inner - u) / self.period.real).ceil_()
        if self.keep:
            outward.clamp_(min=0)
        radius, angle = (u + outward * self.period.real).exp_(), angle + outward * self.period.imag
        x, y = radius * angle.cos(), radius * angle.sin()
        grow = cmath.exp(self.period)
        for _ in range(self.copies):
            px, py = self.canvas.to_pixels(x, y)
            hole = interpolate(self.hole, px / self.canvas.width, py / self.canvas.height)[0]
            hole *= self.canvas.margin(x, y) > 0
            bigger = x * grow.real - y * grow.imag, x * grow.imag + y * grow.real
            through = hole > (0.98 if self.soft else 0.5)
            if not through.any():
                break
            x, y = torch.where(through, bigger[0], x), torch.where(through, bigger[1], y)
        if not self.soft:
            return [Read(px, py)]
        return [Read(px, py, 1 - hole), Read(*self.canvas.to_pixels(*bigger), hole)]
