"""Every job for a model is one Repaint: a field, a cover, and how free each place is."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise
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
from .lattice import Lattice, flat_lattice

AGREEMENTS = (0.76, 0.64, 0.5, 0.34)  # the noise levels at which overlapping windows agree through their pixels

Levels = tuple[Tensor, ...]  # a picture in bytes, and its halvings


class Painter(Protocol):
    """A frozen model with its sampler and VAE. Latents are (B, channels, h, w), one cell per `stride` pixels."""

    channels: int
    stride: int
    device: torch.device
    poll: Callable[[], None]

    @property
    def levels(self) -> list[float]:
        """The noise level at each step of its run."""

    def sample(
        self, lattice: Lattice, cover: Cover, steps: range, noise: Tensor, start: Tensor | None, mask: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        """The predicted (C, IDs) field after some of the steps, and the noise that is left in it.

        It begins from `start`, with a (1, IDs) mask of each cell's freedom. The cover says where the lattice's
        windows lie, which chooses their conditioning.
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


def released(freedom: Tensor, first: float, level: float) -> Tensor:
    """A cell joins in once the noise has fallen to its share of the first level."""
    return freedom * first >= min(level, first) * 0.999


def stretches(levels: list[float]) -> list[range]:
    """A run's steps, cut at AGREEMENTS. Every stretch has two steps or more, which some samplers need."""
    cuts = [0]
    for level in AGREEMENTS:
        step = min(range(len(levels)), key=lambda step: abs(levels[step] - level))
        if cuts[-1] + 2 <= (step := min(step, len(levels) - 2)):
            cuts.append(step)
    return [range(*pair) for pair in pairwise([*cuts, len(levels)])]


@dataclass(frozen=True)
class Repaint:
    cover: Cover  # the windows that are painted
    lattice: Lattice  # their IDs
    tiles: tuple[Lattice, Cover]  # the model's windows over the same IDs; smaller ones, if these are too large for it
    field: Field | None = None  # what is there now
    freedom: Tensor | None = None  # (windows, n, n) the share of the noise level that each place is repainted from
    blend: Callable[[Iterable[Levels]], Field] | None = None  # the windows' pictures as one, if they are to agree

    def _seen(self, field: Field, painter: Painter) -> Iterator[tuple[Tensor, Tensor]]:
        """Each window's view of a field as a latent, and how far each cell of that is unknown."""
        cells = self.lattice.cells
        for frame in self.cover.frames:
            size = cells * painter.stride
            picture, known = window_picture(field, frame, self.cover.half_width, size, painter.device, painter.poll)
            yield painter.encode(picture[None]), 1 - F.adaptive_avg_pool2d(known[None].cpu(), cells)

    def _start(self, painter: Painter) -> tuple[Tensor, Tensor] | tuple[None, None]:
        """The field's latents, and each ID's freedom."""
        if self.field is None or self.freedom is None:
            return None, None
        both = torch.zeros(painter.channels + 1, self.lattice.size)
        for i, (latent, unknown) in enumerate(self._seen(self.field, painter)):
            # Where there is nothing to keep, the model may invent context.
            free = torch.maximum(F.adaptive_max_pool2d(self.freedom[i, None], self.lattice.cells), unknown)
            self.lattice.fuse_(both, torch.tensor([i]), torch.cat([latent, free[None]], 1))
        return both[:-1], both[-1:]

    def _decoded(self, painter: Painter, lattice: Lattice, latent: Tensor) -> Iterator[Levels]:
        for i in range(len(self.cover.frames)):
            yield halvings(to_bytes(painter.decode(lattice.gather(latent, torch.tensor([i])))[0]))

    def pictures(self, painter: Painter, noise: Tensor) -> Iterator[Levels]:
        """Each window's new picture, from (C, IDs) noise.

        Shared IDs settle the composition. But latents do not rotate and pixels do, so after that each window goes on
        by itself, from its own view of what all of them predict. It keeps its noise: fresh noise would cost texture.
        """
        levels, (start, mask), lattice = painter.levels, self._start(painter), self.lattice
        first, *later = stretches(levels) if self.blend else [range(len(levels))]
        latent, rest = painter.sample(*self.tiles, first, noise, start, mask)
        cells = lattice.index.flatten()
        for steps in later:
            assert self.blend
            field, rest = self.blend(self._decoded(painter, lattice, latent)), rest[:, lattice.index.flatten()]
            lattice = flat_lattice(len(self.cover.frames), lattice.cells, lattice.cells)
            latent, freedom = torch.empty_like(rest), None if mask is None else mask[:, cells]
            for own, (view, _) in zip(latent.split(lattice.cells**2, 1), self._seen(field, painter), strict=True):
                own.copy_(view.flatten(2)[0])
            del field
            if start is not None and freedom is not None:
                waiting = ~released(freedom, levels[0], levels[steps.start - 1])
                latent, rest = start[:, cells].where(waiting, latent), noise[:, cells].where(waiting, rest)
            latent, rest = painter.sample(lattice, self.cover, steps, rest, latent, freedom)
        return self._decoded(painter, lattice, latent)
