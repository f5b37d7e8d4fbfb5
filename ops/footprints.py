"""Planning a warp: each output pixel is the mean of the source over that pixel's square.

A map is evaluated once per pixel, and its differences between neighbours give each pixel's
footprint in the source. Magnified pixels take one bicubic tap. Shrunken ones take four or eight
bilinear taps from a pyramid, spread so that their variance is the square's. Long, thin
footprints take a lattice of taps. Pixels on a seam or near a singularity, where the map is not
linear, evaluate it again at such a lattice.
"""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from itertools import product

import torch
from torch import Tensor

from .resample import Map, Read, Taps, chunk_size

MAGNIFIED = 1.2  # the footprint, in source pixels, up to which one bicubic tap is enough
TEXELS = 2.0  # a smooth footprint spans 1 to 2 times this many texels of its level
# A footprint's grade is 0 if it is plain, then rises with its length over its width, and ends in SEAM and CHAOS.
STRETCHES = (2.5, 5.5, 12, 30)
SEAM, CHAOS = 5, 6  # the map breaks or bends within the pixel; and it does so over much of the source
LATTICES = ((1, 0), (5, 2), (8, 5), (13, 8), (21, 13), (21, 13), (55, 34))  # Fibonacci's points and strides, by grade
POINTS_PER_TEXEL = 1.5  # at least, so that a lattice leaves no texel out
RUNGS = 32  # per grade: 0 is a bicubic tap, and then each pyramid level has one for each of PATTERNS
# Taps of unit variance. Four would alias once they are nearly two texels apart, so wider footprints take eight.
PATTERNS = (
    torch.tensor([[-1.0, 1, -1, 1], [-1, -1, 1, 1]]),
    torch.tensor([[-7, -5, -3, -1, 1, 3, 5, 7], [-1, 5, -5, 3, -7, 1, 7, -3]]) / 21**0.5,
)


@dataclass
class Footprints:
    """Where flat lists of output pixels fall in the source, and how large they are there."""

    centre: Tensor  # (2, N)
    size: Tensor  # the longer side, squared
    weight: Tensor | None
    used: Tensor | None  # pixels that take anything from this read
    axes: tuple[Tensor, Tensor] | None = None  # the (2, N) sides; None for upright squares
    hue: Tensor | None = None

    def rungs(self, texel: Tensor, eight: Tensor | bool) -> Tensor:
        """0 for one bicubic tap, else 1 + log2 of the area that a texel should have; odd unless `eight` allows."""
        rungs = texel.clamp_(1, 2 ** (RUNGS - 2)).log2_().short()
        return (rungs & 0b11110).add_(rungs & eight).add_(1).mul_(self.size > MAGNIFIED**2)

    def _spread(self, pixels: Tensor, grade: int, rung: int) -> Tensor:
        """(2, taps, M): one tap, a lattice, or a pattern whose spread and its level's blur have the pixel's variance."""
        level, pattern = divmod(rung - 1, 2)
        centre, blur = _columns(self.centre, pixels)[:, None], 4**level / 4 - 1 / 12
        if not (rung or grade):
            return centre
        signs = (_lattice(grade) - 0.5 if grade else PATTERNS[pattern]).to(centre)[..., None]
        if self.axes is None:
            return torch.addcmul(centre, signs, self.size.gather(0, pixels).div_(12).sub_(blur).clamp_(min=0).sqrt_())
        steps = [_columns(axis, pixels) for axis in self.axes]
        for step in () if grade else steps:
            step *= _square(step).clamp_(min=1e-6).reciprocal_().mul_(-blur).add_(1 / 12).clamp_(min=0).sqrt_()
        return torch.addcmul(centre, signs[0], steps[0][:, None]).addcmul_(signs[1], steps[1][:, None])

    def taps(self, source: tuple[int, int], rungs: Tensor) -> Iterator[Taps]:
        """Taps into a (height, width) source. Each grade adds RUNGS to a rung, and one of -1 is left out."""
        for pixels, grade, rung in _groups(rungs if self.used is None else rungs.masked_fill(~self.used, -1)):
            weight, hue = (None if v is None else v.gather(0, pixels)[None] for v in (self.weight, self.hue))
            yield _taps(source, pixels, rung, self._spread(pixels, grade, rung), weight, hue)


def _groups(rungs: Tensor) -> Iterator[tuple[Tensor, int, int]]:
    """The indices of pixels that have one grade and rung, as many at a time as a chunk has room for."""
    groups = rungs.argsort(stable=True).split(torch.bincount(rungs + 1, minlength=1).tolist())[1:]
    for code, group in enumerate(groups):
        grade, rung = divmod(code, RUNGS)
        for pixels in group.split(chunk_size(rungs.device) // LATTICES[grade][0]) if len(group) else ():
            yield pixels, grade, rung


def _taps(
    source: tuple[int, int], pixels: Tensor, rung: int, points: Tensor, weight: Tensor | None, hue: Tensor | None
) -> Taps:
    """From (2, taps, M) points in source pixels, which become the grid."""
    level = max(rung - 1, 0) // 2
    for axis, length in zip(points, source[::-1], strict=True):
        axis.mul_(2 / (math.ceil(length / 2**level) * 2**level))
    return Taps(pixels, level, "bilinear" if rung else "bicubic", points.sub_(1).movedim(0, -1), weight, hue)


def _lattice(grade: int) -> Tensor:
    """(2, N) points of the unit square, spread evenly every way."""
    count, stride = LATTICES[grade]
    k = torch.arange(count)
    return (torch.stack([k, (k * stride + count // 2) % count]) + 0.5) / count


def _neighbours(v: Tensor) -> tuple[Tensor, ...]:
    return v[..., 1:-1, 1:-1], v[..., 1:-1, :-2], v[..., 1:-1, 2:], v[..., :-2, 1:-1], v[..., 2:, 1:-1]


def _square(v: Tensor) -> Tensor:
    return torch.addcmul(v[0] * v[0], v[1], v[1]).flatten()


def _columns(v: Tensor, pixels: Tensor) -> Tensor:
    return v.gather(1, pixels.expand(len(v), -1))


def _measure(read: Read, side: int) -> tuple[Footprints, Tensor, Tensor]:
    """Footprints from a read with an apron of one pixel, their areas, and their grades, in a source of this `side`."""
    centre, left, right, up, down = _neighbours(torch.stack([read.x, read.y]))
    dx, dy = (right - left).mul_(0.5).flatten(1), (down - up).mul_(0.5).flatten(1)
    steps = [_square(neighbour - centre) for neighbour in (left, right, up, down)]
    # A seam lengthens the step on one side only, so the shorter one is the true footprint.
    size = torch.maximum(torch.minimum(*steps[:2]), torch.minimum(*steps[2:]))
    bend = torch.maximum(_square((left + right).sub_(centre, alpha=2)), _square((up + down).sub_(centre, alpha=2)))
    area = torch.addcmul(dx[0] * dy[1], dx[1], dy[0], value=-1).abs_()
    stretch = size / area.clamp(min=MAGNIFIED**2 / 2.5)
    rough = bend > size * 0.04 + 0.01
    weight = used = hue = None
    if read.weight is not None:
        own, left, right, up, down = _neighbours(read.weight)
        around = left + right + up + down
        weight, used = own.flatten(), (around + own > 0).flatten()
        rough |= (around.sub_(own, alpha=4).abs_() > 0.4).flatten()
    if read.hue is not None:
        own, *beside = _neighbours(read.hue)
        hue = own.flatten()
        rough |= (torch.stack(beside) != own).any(0).flatten()
    grades = rough.short().mul_(SEAM)
    if stretch.max() > STRETCHES[0]:
        grades = torch.maximum(grades, reduce(torch.add, ((stretch > limit).short() for limit in STRETCHES)))
    grades.masked_fill_(rough & (size > (side / 32) ** 2), CHAOS)
    footprints = Footprints(centre.flatten(1), size, weight, used, (dx, dy), hue)
    return footprints, torch.minimum(size, area), grades if used is None else grades * used


def _scattered(pixels: Tensor, width: int, grade: int) -> Tensor:
    """(2, N, M) a lattice in each pixel. In chaos it shifts from pixel to pixel, so that no moiré can form."""
    corners = torch.stack([pixels % width, pixels // width]).float()
    if grade == CHAOS:
        noise = (pixels * 2654435761 % 65521) ** 2
        corners += (torch.stack([noise % 251 / 251, noise % 241 / 241]) - 0.5) / LATTICES[grade][0]
    return corners[:, None] + _lattice(grade).to(corners)[..., None]


def plan(mapping: Map, source: tuple[int, int], size: tuple[int, int], device: torch.device) -> Iterator[Taps]:
    """Taps for a whole (height, width) output, a few rows at a time. Keep them in a list to reuse them."""
    height, width = size
    rows = max(2, chunk_size(device) // width)
    x, rough = torch.arange(-0.5, width + 1, device=device), defaultdict(list)
    counts = x.new_tensor([count for count, _ in LATTICES])
    for top in range(0, height, rows):
        bottom = min(top + rows, height)
        reads = mapping(*torch.meshgrid(x, torch.arange(top - 0.5, bottom + 1, device=device), indexing="xy"))
        # What lies beyond the picture's edge must not count as a seam, so the apron there continues the picture.
        edges = [(1, 0, 1), (1, -1, -1), *[(0, 0, 1)] * (top == 0), *[(0, -1, -1)] * (bottom == height)]
        for v, (axis, end, inward) in product((v for read in reads for v in read if v is not None), edges):
            v.select(axis, end).copy_(2 * v.select(axis, end + inward) - v.select(axis, end + 2 * inward))
        measured = [_measure(read, min(source)) for read in reads]
        # Weights sum to one point by point, so all reads of a pixel must use the same points.
        grades = reduce(torch.maximum, (grades for _, _, grades in measured))
        # That also makes a seam beside the edge look like a long footprint.
        for line in (grades.view(-1, width).select(axis, end) for axis, end, _ in edges):
            line.masked_fill_((line > 0) & (line < SEAM), SEAM)
        points, linear = counts.index_select(0, grades.int()), grades < SEAM
        for layer, (footprints, area, _) in enumerate(measured):
            # A lattice shares the area among many taps, and so can afford a finer level.
            texel = torch.where(grades > 0, area * POINTS_PER_TEXEL / points, footprints.size / TEXELS**2)
            rungs = footprints.rungs(texel, grades == 0).add_(grades, alpha=RUNGS)
            pixels = (~linear if footprints.used is None else ~linear & footprints.used).nonzero().flatten()
            rough[layer].append((pixels + top * width, rungs[pixels]))
            for taps in footprints.taps(source, rungs.index_fill_(0, pixels, -1)):
                taps.pixels = taps.pixels + top * width
                yield taps
    # Rough pixels are few in any one row, and a map works best on many points.
    for layer, found in rough.items():
        pixels, rungs = (torch.cat(parts) for parts in zip(*found, strict=True))
        for some, grade, rung in _groups(rungs):
            read = mapping(*_scattered(pixels[some], width, grade))[layer]
            yield _taps(source, pixels[some], rung, torch.stack([read.x, read.y]), read.weight, read.hue)
