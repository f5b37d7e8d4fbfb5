"""An upscaler's share of a warp: the detail that it adds where the warp magnifies, a block of the picture at a time.

The picture itself is read as it would be without an upscaler, so no large copy of it is ever held.
"""

import math
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from .footprints import MAGNIFIED, plan
from .geometry import Size, watched
from .resample import Detail, Map, Read, premultiply

BLOCK = 4096  # the longest side of an upscaled block
OVERLAP = 32  # source pixels over which a block fades into the next, or into the plain picture
PROBES = 256  # along each side of the output


class Upscaler(NamedTuple):
    scale: int
    apply: Callable[[Tensor], Tensor]


class Span(NamedTuple):
    """A block's rows or columns, of the picture's `length`."""

    start: int
    stop: int
    length: int

    def share(self, places: Tensor) -> Tensor:
        rising = places - self.start if self.start else torch.full_like(places, OVERLAP)
        if self.stop < self.length:
            rising = torch.minimum(rising, self.stop - places)
        return rising.div_(OVERLAP).clamp_(0, 1)


def _magnified(mapping: Map, size: Size, device: torch.device) -> Tensor:
    """(2, N) rows and columns of the source, from all over the places that the output does not shrink."""
    axes = ((torch.arange(PROBES, device=device) + 0.5) * (side / PROBES) for side in size)
    y, x = torch.stack(torch.meshgrid(*axes, indexing="ij"))[:, None] + torch.eye(3, device=device)[1:, :, None, None]
    found = []
    for read in mapping(x, y):
        places = torch.stack([read.y, read.x])
        wanted = (places[:, 1:] - places[:, :1]).norm(dim=0).amin(0) <= MAGNIFIED
        found.append(places[:, 0, wanted if read.weight is None else wanted & (read.weight[0] > 0)])
    return torch.cat(found, 1)


def _spans(places: Tensor, margin: float, length: int, longest: int) -> list[Span]:
    """Equal, overlapping spans that hold some places and a margin, with their fades beyond that."""
    first = min(max(math.floor(float(places.min()) - margin) - OVERLAP, 0), length - 1)
    last = max(min(math.ceil(float(places.max()) + margin) + OVERLAP, length), first + 1)
    count = max(math.ceil((last - first - OVERLAP) / (longest - OVERLAP)), 1)
    cuts = [first + (last - first - OVERLAP) * i // count for i in range(count + 1)]
    return [Span(cuts[i], cuts[i + 1] + OVERLAP, length) for i in range(count)]


def _in_block(mapping: Map, rows: Span, columns: Span, scale: int, x: Tensor, y: Tensor) -> list[Read]:
    reads = []
    for read in mapping(x, y):
        share = rows.share(read.y).mul_(columns.share(read.x))
        weight = share if read.weight is None else share.mul_(read.weight)
        reads.append(Read((read.x - columns.start) * scale, (read.y - rows.start) * scale, weight, read.hue))
    return reads


def _added(block: Tensor, upscaler: Upscaler) -> Tensor:
    large = premultiply(upscaler.apply(block)).to(block.device)
    return large.sub_(F.interpolate(premultiply(block), large.shape[2:], mode="bicubic"))


def details(
    pictures: Tensor, mapping: Map, size: Size, upscaler: Upscaler, poll: Callable[[], None]
) -> Iterator[Detail]:
    places, scale = _magnified(mapping, size, pictures.device), upscaler.scale
    if not places.numel():
        return
    margin, longest = MAGNIFIED * max(size) / PROBES, BLOCK // scale
    spans = (_spans(along, margin, length, longest) for along, length in zip(places, pictures.shape[2:], strict=True))
    for rows, columns in product(*spans):
        block = pictures[..., rows.start : rows.stop, columns.start : columns.stop]
        source = block.shape[2] * scale, block.shape[3] * scale
        taps = plan(partial(_in_block, mapping, rows, columns, scale), source, size, pictures.device)
        yield _added(block, upscaler), watched(taps, poll)
