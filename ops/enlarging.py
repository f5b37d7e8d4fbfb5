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
from .resample import Detail, Map, Read, Taps, premultiply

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


def _probes(size: Size, device: torch.device) -> Tensor:
    """(2, PROBES, PROBES) x and y, from all over the output."""
    axes = ((torch.arange(PROBES, device=device) + 0.5) * (side / PROBES) for side in size[::-1])
    return torch.stack(torch.meshgrid(*axes, indexing="xy"))


def _magnified(mapping: Map, probes: Tensor) -> Tensor:
    """(2, N) rows and columns of the source, for the probes where the output does not shrink it."""
    found = []
    for read in mapping(*probes[:, None] + torch.eye(3, device=probes.device)[1:, :, None, None]):
        places = torch.stack([read.y, read.x])
        wanted = (places[:, 1:] - places[:, :1]).norm(dim=0).amin(0) <= MAGNIFIED
        found.append(places[:, 0, wanted if read.weight is None else wanted & (read.weight[0] > 0)])
    return torch.cat(found, 1)


def _plan_shown(mapping: Map, source: Size, size: Size, probes: Tensor) -> Iterator[Taps]:
    """A plan for the rectangle of the output in which a map has any weight."""
    shown = probes[:, sum(read.weight for read in mapping(*probes) if read.weight is not None) > 0]
    if not shown.numel():
        return
    margin = 2 * max(size) / PROBES
    left, top = (max(math.floor(v - margin), 0) for v in shown.amin(1).tolist())
    right, bottom = (
        min(math.ceil(v + margin), side) for v, side in zip(shown.amax(1).tolist(), size[::-1], strict=True)
    )
    width = right - left
    for taps in plan(lambda x, y: mapping(x + left, y + top), source, (bottom - top, width), probes.device):
        taps.pixels = taps.pixels + taps.pixels // width * (size[1] - width) + (top * size[1] + left)
        yield taps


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
    probes, scale = _probes(size, pictures.device), upscaler.scale
    places = _magnified(mapping, probes)
    if not places.numel():
        return
    margin, longest = MAGNIFIED * max(size) / PROBES, BLOCK // scale
    spans = (_spans(along, margin, length, longest) for along, length in zip(places, pictures.shape[2:], strict=True))
    for rows, columns in product(*spans):
        block = pictures[..., rows.start : rows.stop, columns.start : columns.stop]
        source = block.shape[2] * scale, block.shape[3] * scale
        taps = _plan_shown(partial(_in_block, mapping, rows, columns, scale), source, size, probes)
        yield _added(block, upscaler), watched(taps, poll)
