"""The one pixel sampler: pictures read through the taps that `footprints` plans for a map."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor


class Read(NamedTuple):
    """Positions in source pixels, and their share of the output (None is all of it)."""

    x: Tensor
    y: Tensor
    weight: Tensor | None = None
    hue: Tensor | None = None  # how far the colour that is read turns around the colour wheel, in whole turns


Map = Callable[[Tensor, Tensor], Sequence[Read]]


def smoothstep(t: Tensor) -> Tensor:
    t = t.clamp(0, 1)
    return t * t * (3 - 2 * t)


def turn_hue(colours: Tensor, turns: Tensor) -> Tensor:
    """(3, ...) colours with their HSV hue turned. It never leaves the gamut, so that turns add up exactly."""
    red, green, blue = colours
    high = colours.amax(0)
    chroma = (high - colours.amin(0)).clamp_(min=1e-12)
    others = torch.where(green == high, 2 + (blue - red) / chroma, 4 + (red - green) / chroma)
    sixths = torch.where(red == high, (green - blue) / chroma, others).add_(turns, alpha=6)
    phases = torch.stack([sixths + 5, sixths + 3, sixths + 1]).remainder_(6)
    return torch.addcmul(high, torch.minimum(phases, 4 - phases).clamp_(0, 1), chroma, value=-1)


def interpolate(table: Tensor, x: Tensor, y: Tensor, mode: str = "bilinear") -> Tensor:
    """Values (C, ...) of a smooth (C, H, W) table, at fractions of its width and height."""
    grid = torch.stack([x, y]).mul_(2).sub_(1).movedim(0, -1)
    return sample(table, grid, mode).view(len(table), *x.shape)


def sample(texture: Tensor, grid: Tensor, mode: str) -> Tensor:
    """(C, N) values at the N points of a grid in [-1, 1]."""
    points = grid.reshape(-1, 2)
    count = len(points)
    # On the CPU grid_sample shares out its batch among threads and nothing else.
    parts = torch.get_num_threads() if grid.device.type == "cpu" and count > 4096 else 1
    if count % parts:
        points = F.pad(points, (0, 0, 0, -count % parts))
    values = F.grid_sample(texture.expand(parts, -1, -1, -1), points.view(parts, 1, -1, 2), mode, "reflection", False)
    return values.transpose(0, 1).reshape(len(texture), -1)[:, :count]


def halve(picture: Tensor) -> Tensor:
    """The means of 2 x 2 blocks; an odd side repeats its last line. Several times faster than avg_pool2d on a CPU."""
    height, width = picture.shape[-2:]
    if height % 2 or width % 2:
        picture = F.pad(picture, (0, width % 2, 0, height % 2), "replicate")
    out = picture.new_empty(*picture.shape[:-2], picture.shape[-2] // 2, picture.shape[-1] // 2)
    step = max(1, chunk_size(picture.device) // width)
    for block, halved in zip(picture.split(2 * step, -2), out.split(step, -2), strict=True):
        rows = block[..., ::2, :] + block[..., 1::2, :]
        torch.add(rows[..., ::2], rows[..., 1::2], out=halved).mul_(0.25)
    return out


class Pyramid:
    """A (C, H, W) picture and its halvings, made as they are asked for."""

    def __init__(self, picture: Tensor) -> None:
        self.levels = {0: picture}

    def __getitem__(self, level: int) -> Tensor:
        if level not in self.levels:
            self.levels[level] = self.make(level)
        return self.levels[level]

    def make(self, level: int) -> Tensor:
        return halve(self[level - 1])


@dataclass
class Taps:
    """Output pixels that are read in the same way."""

    pixels: Tensor  # (M,) flat indices
    level: int
    mode: str
    grid: Tensor  # (taps, M, 2) in [-1, 1] of that level
    weight: Tensor | None  # (taps or 1, M)
    hue: Tensor | None = None  # likewise

    def read(self, source: Pyramid, channels: int = 1) -> Tensor:
        """The source's planes are pictures of `channels` each. Only those with colours have a hue to turn."""
        values = sample(source[self.level], self.grid, self.mode).unflatten(1, self.grid.shape[:2])
        if self.hue is not None and channels >= 3:
            for picture in values.split(channels):
                picture[:3] = turn_hue(picture[:3], self.hue)
        if self.weight is not None:
            values = values * self.weight
        return values[:, 0] if len(self.grid) == 1 else values.mean(1)


def chunk_size(device: torch.device) -> int:
    """Pixels to work on at once: what fits a CPU's cache, or keeps a GPU busy."""
    return 1 << (18 if device.type == "cpu" else 20)


def accumulate(source: Pyramid, taps: Iterable[Taps], out: Tensor, channels: int = 1) -> Tensor:
    """Add what a plan reads to a (C, pixels) output."""
    for group in taps:
        out.scatter_add_(1, group.pixels.expand(len(out), -1), group.read(source, channels))
    return out


def premultiply(pictures: Tensor) -> Tensor:
    """Colour weighted by alpha, so that transparent pixels lend no colour to their neighbours."""
    if pictures.shape[1] != 4:
        return pictures
    weighted = pictures * pictures[:, 3:]
    weighted[:, 3] = pictures[:, 3]
    return weighted


def unpremultiply_(pictures: Tensor) -> Tensor:
    if pictures.shape[1] == 4:
        pictures[:, :3].div_(pictures[:, 3:].clamp(min=1e-4))
    return pictures


Detail = tuple[Tensor, Iterable[Taps]]  # what is added to some pictures, multiplied by alpha, and its own plan


def resample(pictures: Tensor, taps: Iterable[Taps], size: tuple[int, int], details: Iterable[Detail] = ()) -> Tensor:
    """(B, C, H, W) pictures read through a plan, as (B, C, *size) in [0, 1]. A fourth channel is alpha."""
    out = pictures.new_zeros(pictures.shape[:2].numel(), size[0] * size[1])
    for planes, group in chain([(premultiply(pictures), taps)], details):
        accumulate(Pyramid(planes.flatten(0, 1)), group, out, pictures.shape[1])
        del planes  # before the next is made
    return unpremultiply_(out.view(*pictures.shape[:2], *size)).clamp_(0, 1)
