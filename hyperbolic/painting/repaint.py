"""Every job for a model is one Repaint: a field, a cover, and how free each place is."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Protocol

import torch
import torch.nn.functional as F
from scipy.ndimage import distance_transform_edt
from torch import Tensor

from ...ops.canvas import Canvas
from ...ops.resample import smoothstep
from ..covers.cover import Cover
from ..field import Field, halvings, to_bytes
from ..viewing.bands import bands
from ..viewing.projections import View, exponential
from ..viewing.render import draw_band
from .lattice import Lattice


class Painter(Protocol):
    """A frozen model with its sampler and VAE. Latents are (B, channels, h, w), one cell per `stride` pixels."""

    channels: int
    stride: int
    device: torch.device
    poll: Callable[[], None]

    def sample(
        self, lattice: Lattice, cover: Cover, noise: Tensor, start: Tensor | None = None, mask: Tensor | None = None
    ) -> Tensor:
        """Denoise a (C, IDs) field, from `start` where given, with a (1, IDs) mask of each cell's freedom.

        The cover says where the lattice's windows lie, which chooses their conditioning.
        """

    def decode(self, latents: Tensor) -> Tensor: ...

    def encode(self, pictures: Tensor) -> Tensor: ...


def window_picture(
    field: Field, frame: Tensor, half_width: float, size: int, device: torch.device, poll: Callable[[], None]
) -> tuple[Tensor, Tensor]:
    """The (3, size, size) picture in a window's own chart, and how far each pixel of it is known."""
    view = View(exponential(field.surface), Canvas(size, size), 1 / half_width)
    drawn = [draw_band(field, band, frame, poll, whole=True) for band in bands(field.surface, view, device)]
    colour, found = torch.cat([colour for colour, _ in drawn], 1), torch.cat([found for _, found in drawn])
    if len(colour) == 3:
        return colour, found
    # Black would leak through the VAE into what is known, and the field's own mean colour does less harm.
    mean = (field.mean_colour[:3] / field.mean_colour[3].clamp(min=1)).to(device)
    return colour[:3] + (1 - colour[3]) * mean[:, None, None], found * colour[3]


def ramp(mask: Tensor, width: float) -> Tensor:
    """1 on a square mask, falling to 0 at `width` half-widths from it.

    A hard edge would let the model erase half a motif and leave the other half. With a ramp,
    a motif that reaches out of the mask keeps its shape, and is only sharpened.
    """
    if not mask.any():
        return mask.float()
    return (1 - torch.from_numpy(distance_transform_edt(~mask)).float() * (2 / len(mask) / width)).clamp(min=0)


def opacity(freedom: Tensor) -> Tensor:
    """New paint fades out where it is all but unchanged, so that the fade cannot ghost."""
    return smoothstep(freedom * 3 - 0.1)


@dataclass(frozen=True)
class Repaint:
    cover: Cover  # the windows that are painted
    lattice: Lattice  # their IDs
    tiles: tuple[Lattice, Cover]  # the model's windows over the same IDs; smaller ones, if these are too large for it
    field: Field | None = None  # what is there now
    freedom: Tensor | None = None  # (windows, n, n) the share of the noise level that each place is repainted from

    def _start(self, field: Field, freedom: Tensor, painter: Painter) -> tuple[Tensor, Tensor]:
        """The field's latents, and each ID's freedom."""
        cells, both = self.lattice.cells, torch.zeros(painter.channels + 1, self.lattice.size)
        for i, frame in enumerate(self.cover.frames):
            size = cells * painter.stride
            picture, known = window_picture(field, frame, self.cover.half_width, size, painter.device, painter.poll)
            # Where there is nothing to keep, the model may invent context.
            unknown = 1 - F.adaptive_avg_pool2d(known[None].cpu(), cells)
            free = torch.maximum(F.adaptive_max_pool2d(freedom[i, None], cells), unknown)
            self.lattice.fuse_(both, torch.tensor([i]), torch.cat([painter.encode(picture[None]), free[None]], 1))
        return both[:-1], both[-1:]

    def pictures(self, painter: Painter, noise: Tensor) -> Iterator[tuple[Tensor, ...]]:
        """Each window's new picture and its halvings, from (C, IDs) noise."""
        start = () if self.field is None or self.freedom is None else self._start(self.field, self.freedom, painter)
        latent = painter.sample(*self.tiles, noise, *start)
        for i in range(len(self.cover.frames)):
            yield halvings(to_bytes(painter.decode(self.lattice.gather(latent, torch.tensor([i])))[0]))
