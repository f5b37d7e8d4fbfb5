"""The view of a framed spiral that magnifies it least.

A frame near the picture's edge leaves few pixels between itself and the centre, and a twist spreads them as far as
the opposite corner. So the spiral's eye may move towards the middle, and the scene may slide along the spiral.
"""

import math
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np
import torch

from .bands import HoleBand
from .families import Conformal
from .outlines import Hole
from .recursion import Chart
from .spiral import UNTWISTED, Spiral

SMEARED = 0.004  # the share of a spiral that may be magnified by more than 10, or 2 ÷ inset_scale if that is larger
SAMPLES = torch.quasirandom.SobolEngine(2).draw(1024).T


class View(NamedTuple):
    drift: float  # the eye's share of the way from the centre to the middle of the picture
    slide: float  # in periods

    def of(self, spiral: Spiral) -> Spiral:
        if spiral.family == UNTWISTED:
            return spiral
        x, y = (v + (0.5 - v) * self.drift for v in spiral.center)
        return replace(spiral, eye=(x, y), zoom=spiral.zoom * math.exp(self.slide * spiral.period.real))


VIEWS = [View(drift, slide) for slide, drift in product((0, 0.25, -0.25, 0.5), (0, 0.5, 1))]
MORE_VIEWS = [View(drift / 4, slide / 16) for slide, drift in product(range(-7, 9), range(5))]


def _smeared(spiral: Spiral, hole: Hole, views: list[View]) -> np.ndarray:
    """For each view. Other families, and nested pictures, are judged by the classic twist."""
    if type(spiral.family) is not Conformal or spiral.family == UNTWISTED or not spiral.family.strands:
        spiral = Spiral(Conformal(), spiral.recursion)
    height, width = hole.depth.shape
    canvas = spiral.canvas((height, width))
    band = HoleBand(canvas, Chart(spiral.recursion, canvas), hole, 0)
    if not band.open:
        return np.full(len(views), math.inf)
    step = canvas.unit / 1000
    x, y = SAMPLES[:, None] * torch.tensor([width, height])[:, None, None] + torch.eye(3)[1:, :, None] * step
    seen = [(each, each.view((height, width))) for each in (view.of(spiral) for view in views)]
    u, angle = torch.stack([torch.stack(each.q(*out.to_plane(x, y), out)) for each, out in seen], 2)
    read = band(u, angle)[0]
    (a, b), (c, d) = ((v[1:] - v[0]) / step for v in (read.x, read.y))
    least = (torch.hypot(a + d, c - b) - torch.hypot(a - d, c + b)).abs() / 2  # the smaller singular value
    return (least * max(10, 2 / spiral.inset_scale) < 1).float().mean(1).numpy()


def sharpest_view(spirals: list[Spiral], views: list[View] = VIEWS) -> tuple[View, float]:
    """The plainest view that is clean for all these framed spirals, or else the best; and the share that it smears."""
    shares = np.max([_smeared(each, each.outline, views) for each in spirals if isinstance(each.outline, Hole)], 0)
    best = int(shares.clip(SMEARED).argmin())
    return views[best], float(shares[best])
