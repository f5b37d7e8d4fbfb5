"""Stage A (Section 3.2): all windows denoise one field of permanent IDs."""

from collections.abc import Iterable

import torch
from torch import Tensor

from ...ops.noise import Noise, Purpose
from ..covers.cover import Cover
from ..covers.layout import Layout
from ..field import WEIGHT_CELLS, Field, Window, to_bytes
from .lattice import surface_lattice, window_weight
from .repaint import Painter, Repaint

SHARPNESS = 16


def shares(cover: Cover, window: int, sharpness: float) -> Tensor:
    """A window's normalised weight over its own square."""
    grid = cover.surface.grid(cover.half_width, WEIGHT_CELLS)
    _, frames, itself = cover.around(window, 3 * cover.half_width)
    distances = cover.surface.distances(frames[:, :, 2].T.float(), grid.float())
    # Beyond every window's disc, the nearest one takes all.
    weights = window_weight(distances, cover.half_width, sharpness) * (distances < cover.half_width).logical_or(
        distances == distances.amin(0)
    )
    return (weights[itself] / weights.sum(0)).view(WEIGHT_CELLS, WEIGHT_CELLS)


def sample_field(layout: Layout, painter: Painter, seed: int, sharpness: float) -> Field:
    cover = layout.cover
    lattice = surface_lattice(cover, layout.window_size // painter.stride, sharpness, painter.poll)
    noise = Noise(seed).like(torch.empty(1, painter.channels, lattice.size), Purpose.FIELD)[0]
    return assembled(layout, Repaint(cover, lattice, (lattice, cover)).pictures(painter, noise), sharpness)


def assembled(layout: Layout, pictures: Iterable[tuple[Tensor, ...]], sharpness: float) -> Field:
    """The field whose windows hold these pictures, each with its halvings."""
    cover = layout.cover
    windows = (
        Window(cover.frames[i], cover.half_width, levels, to_bytes(shares(cover, i, sharpness))).repeated(cover.group)
        for i, levels in enumerate(pictures)
    )
    return Field(layout.space, tuple(windows), layout.window_size)
