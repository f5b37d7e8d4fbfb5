"""Stage A (Section 3.2): all windows denoise one field of permanent IDs, and then agree through their pixels."""

from collections.abc import Callable, Iterable
from dataclasses import replace

import torch
from torch import Tensor

from ...ops.noise import Noise, Purpose
from ..covers.cover import Cover
from ..covers.layout import Layout
from ..field import WEIGHT_CELLS, Field, Window, to_bytes
from ..space.space import Space
from .lattice import surface_lattice, window_weight
from .repaint import Levels, Painter, Repaint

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


def blender(cover: Cover, size: int, sharpness: float) -> Callable[[Iterable[Levels]], Field]:
    """What makes a field of a cover's pictures alone."""
    weights = [to_bytes(shares(cover, i, sharpness)) for i in range(len(cover.frames))]

    def blend(pictures: Iterable[Levels]) -> Field:
        parts = zip(cover.frames, pictures, weights, strict=True)
        windows = (
            Window(frame, cover.half_width, levels, weight).repeated(cover.group) for frame, levels, weight in parts
        )
        return Field(Space(cover.group), tuple(windows), size)

    return blend


def sample_field(layout: Layout, painter: Painter, seed: int, sharpness: float, agree: bool) -> Field:
    cover, blend = layout.cover, blender(layout.cover, layout.window_size, sharpness)
    lattice = surface_lattice(cover, layout.window_size // painter.stride, sharpness, painter.poll)
    repaint = Repaint(cover, lattice, (lattice, cover), blend=blend if agree and cover.overlaps else None)
    noise = Noise(seed).like(torch.empty(1, painter.channels, lattice.size), Purpose.FIELD)[0]
    return replace(blend(repaint.pictures(painter, noise)), space=layout.space)


def assembled(layout: Layout, pictures: Iterable[Levels], sharpness: float) -> Field:
    """The field whose windows hold these pictures."""
    return replace(blender(layout.cover, layout.window_size, sharpness)(pictures), space=layout.space)
