"""An endless zoom: the picture is unrolled once, and every frame slides the same taps along that strip."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace

import torch.nn.functional as F
from torch import Tensor

from .geometry import Size, warp
from .resample import Pyramid, Read, accumulate, plan
from .spiral import Spiral

MOST_TEXELS = 24_000_000
WRAP = 64  # texels repeated around the strip, and the multiple of its sides, so that its halvings tile too


def strip_size(spiral: Spiral, source: Size, unit: float) -> Size:
    """A strip with square texels that loses nothing of a picture shown at `unit` pixels per plane unit."""
    per_radian = spiral.inverse(spiral.canvas(source)).magnification * unit
    per_radian = min(per_radian, math.sqrt(MOST_TEXELS / (math.tau * spiral.period.real)))
    around, along = (math.ceil(per_radian * span / WRAP) * WRAP for span in (math.tau, spiral.period.real))
    return around, along


def zoom_frames(
    picture: Tensor, spiral: Spiral, size: Size, count: int, inward: bool, feather: float, poll: Callable[[], None]
) -> Iterator[Tensor]:
    """`count` (C, *size) frames of a (C, H, W) twisted picture, one period in all."""
    source = (picture.shape[1], picture.shape[2])
    given, out = spiral.canvas(source), spiral.canvas(size)
    around, along = strip_size(spiral, source, min(1.25 * given.unit, out.unit))
    strip = warp(picture[None], spiral, "unroll", (around, along), feather, poll)
    strip = F.pad(strip.repeat(1, 1, 1, 2), (WRAP,) * 4, mode="circular")[0]
    texture = Pyramid(strip)

    def mapping(x: Tensor, y: Tensor) -> list[Read]:
        a, b = spiral.to_torus(*spiral.q(*out.to_plane(x, y), given))
        return [Read((a - a.floor()) * along + WRAP, (b - b.floor()) * around + WRAP)]

    taps = list(plan(mapping, (strip.shape[1], strip.shape[2]), size, picture.device))
    for frame in range(count):
        poll()
        slide = (-frame if inward else frame) % count / count * along
        moved = (
            replace(t, grid=t.grid + t.grid.new_tensor([2 * slide / (texture[t.level].shape[2] << t.level), 0]))
            for t in taps
        )
        yield accumulate(texture, moved, strip.new_zeros(len(strip), size[0] * size[1])).clamp_(0, 1).view(-1, *size)
