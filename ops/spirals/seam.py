"""The closed path on which a twisted picture's outermost copy meets the next one.

It lies in the canvas's outer band, where the picture differs least from itself one copy further in.
"""

import math
from dataclasses import dataclass

import numpy as np
import torch
from scipy.ndimage import gaussian_filter
from torch import Tensor

from ..canvas import Canvas
from ..resample import interpolate

REACH = 0.15  # the band's share of the way from the canvas's edge to its centre
BAND = (25, 768)  # rows across the band, from the edge inward, and columns around it
VISIBLE = 0.25  # a difference of colour beyond which a cut looks no worse
CLEARANCE = (0.8, 0.8)  # how far a mismatch is felt, in rows and columns
# Costs for each row. Where the copies agree, the seam runs smoothly along the edge, and the sharpest copy is used.
DEPTH_COST, BEND_COST = 1e-4, 4e-3


@dataclass(frozen=True, eq=False)
class Seam:
    canvas: Canvas
    depths: Tensor  # as Canvas.depth, at even angles from -π to π inclusive

    def margin(self, x: Tensor, y: Tensor) -> Tensor:
        """How far inside the seam plane points lie; negative beyond it."""
        count = len(self.depths)
        column = torch.atan2(y, x).mul_((count - 1) / math.tau).add_(count / 2).div_(count)
        limit = interpolate(self.depths.to(x)[None, None], column, torch.full_like(column, 0.5))[0]
        return self.canvas.depth(x, y) - limit


def band_points(canvas: Canvas, reach: float, column: Tensor, row: Tensor) -> tuple[Tensor, Tensor]:
    """The plane points at pixel positions in the unrolled band."""
    angle = (column - 0.5) * (math.tau / BAND[1]) - math.pi
    x, y = angle.cos(), angle.sin()
    radius = (1 - (row - 0.5).clamp(min=0.01) * (reach / (BAND[0] - 1))) / (1 - canvas.depth(x, y))
    return x * radius, y * radius


def cheapest_seam(canvas: Canvas, reach: float, feather: float, mismatch: Tensor) -> Seam:
    """The seam through a BAND of colour differences. A feather blends the rows inside it, so those count too."""
    cost = gaussian_filter(mismatch.clamp(max=VISIBLE).cpu().numpy(), CLEARANCE, mode=("nearest", "wrap"))
    rows = np.arange(BAND[0])
    blended = rows[:, None] + np.arange(round(0.7 * feather / reach * (BAND[0] - 1)) + 1)
    path = _closed_path(cost[blended.clip(max=BAND[0] - 1)].mean(1) + DEPTH_COST * rows[:, None])
    return Seam(canvas, torch.from_numpy(np.append(path, path[0]) * (reach / (BAND[0] - 1))).float())


def _closed_path(cost: np.ndarray) -> np.ndarray:
    """The row in each column of the cheapest path that ends where it starts, by dynamic programming."""
    rows = np.arange(len(cost))
    bends = (BEND_COST * np.abs(rows[:, None] - rows)).astype(np.float32)
    totals = np.where(rows[:, None] == rows, 0, np.inf).astype(np.float32)  # by starting row, and present row
    history = []
    for column in cost.T.astype(np.float32):
        # A row is about a third of a column wide, and changing rows crosses those between.
        crossed = np.cumsum(column) - column / 2
        moves = bends + np.abs(crossed[:, None] - crossed) / 3 + (column[:, None] + column) / 2
        history.append((totals, moves))
        totals = (totals.T[:, :, None] + moves[:, None]).min(0)
    start = row = int(totals.diagonal().argmin())
    path = []
    for totals, moves in reversed(history):
        path.append(row)
        row = int((totals[start] + moves[:, row]).argmin())
    return np.array(path[::-1])
