"""Grids of windows on the flat plane: murals, friezes and tiles. One unit is half a window."""

import math

import torch
from torch import Tensor

from ..space.group import Group
from ..space.space import Space
from ..space.surface import FLAT

CELL = 16  # pixels: a whole number of latent cells in every model that the pack knows
SPACING = 5 / 8  # of a window at most, so that every place between four windows is inside their discs
WRAPS = {"none": (False, False), "horizontal": (True, False), "vertical": (False, True), "both": (True, True)}


def _centres(side: int, wraps: bool, window: int) -> list[float]:
    """The windows' centres along one axis, in pixels from the middle. They lie whole cells apart."""
    widest = int(window * SPACING / CELL)
    if wraps:
        cells = side // CELL
        count = math.ceil(cells / widest)
        # One window is centred on the tile's edge.
        return [cells * i // count * CELL - side / 2 for i in range(count)]
    cells = max(math.ceil((side - window) / CELL), 0)
    gaps = math.ceil(cells / widest)
    overhang = (cells * CELL + window - side) // 2
    return [cells * i // max(gaps, 1) * CELL + (window - side) / 2 - overhang for i in range(gaps + 1)]


def plan_grid(sides: tuple[int, int], wraps: tuple[bool, bool], window: int) -> tuple[Space, Tensor]:
    """The space of a width and height in pixels, and the (3, N) centres of its windows."""
    half = sides[0] / window, sides[1] / window
    edges = [(axis, sign) for axis in (0, 1) for sign in (1, -1) if wraps[axis]]
    normals = torch.zeros(len(edges), 3, dtype=torch.float64)
    pairings = torch.eye(3, dtype=torch.float64).repeat(len(edges), 1, 1)
    for normal, pairing, (axis, sign) in zip(normals, pairings, edges, strict=True):
        normal[axis], normal[2], pairing[axis, 2] = sign, -half[axis], -2 * sign * half[axis]
    axes = (torch.tensor(_centres(*axis, window)).double() * 2 / window for axis in zip(sides, wraps, strict=True))
    centres = FLAT.exp(*torch.meshgrid(*axes, indexing="xy")).flatten(1)
    return Space(Group.plain(FLAT, normals, pairings), rectangle=half), centres
