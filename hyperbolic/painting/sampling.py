"""Stage A (Section 3.2): all windows denoise one field of permanent IDs."""

from collections.abc import Callable
from typing import Protocol

import torch
from torch import Tensor

from ...ops.noise import Noise, Purpose
from ..covers.layout import Cover, Layout
from ..field import WEIGHT_CELLS, Field, Window, halvings, to_bytes
from .lattice import Lattice, surface_lattice, window_weight


class Painter(Protocol):
    """A frozen model with its sampler and VAE. Latents are (B, channels, h, w), one cell per `stride` pixels."""

    channels: int
    stride: int
    device: torch.device
    poll: Callable[[], None]

    def sample(
        self, lattice: Lattice, centres: Tensor, noise: Tensor, start: Tensor | None = None, mask: Tensor | None = None
    ) -> Tensor:
        """Denoise a (C, IDs) field, from `start` where given, with a (1, IDs) mask of each cell's freedom.

        The windows' (3, N) centres choose their prompts.
        """

    def decode(self, latents: Tensor) -> Tensor: ...

    def encode(self, pictures: Tensor) -> Tensor: ...


def shares(cover: Cover, window: int, sharpness: float) -> Tensor:
    """A window's normalised weight over its own square."""
    grid = cover.surface.grid(cover.half_width, WEIGHT_CELLS)
    near, distances = cover.distances(cover.frames[window], grid, cover.half_width)
    # Beyond every window's disc, the nearest one takes all.
    weights = window_weight(distances, cover.half_width, sharpness) * (distances < cover.half_width).logical_or(
        distances == distances.amin(0)
    )
    return (weights[near == window] / weights.sum(0)).view(WEIGHT_CELLS, WEIGHT_CELLS)


def sample_field(layout: Layout, painter: Painter, seed: int, sharpness: float) -> Field:
    cover = layout.cover
    lattice = surface_lattice(cover, layout.window_size // painter.stride, sharpness, painter.poll)
    noise = Noise(seed).like(torch.empty(1, painter.channels, lattice.size), Purpose.FIELD)[0]
    latent = painter.sample(lattice, cover.centres, noise)
    windows = []
    for i, frame in enumerate(cover.frames):
        picture = painter.decode(lattice.gather(latent, torch.tensor([i])))[0]
        windows.append(
            Window(frame, cover.half_width, halvings(to_bytes(picture)), to_bytes(shares(cover, i, sharpness)))
        )
    return Field(layout.surface, layout.radius, tuple(windows))
