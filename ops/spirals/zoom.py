"""Zoom loops. The spiral is unrolled into a strip once, and every frame moves the same taps along it."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ..enlarging import Upscaler
from ..footprints import plan
from ..geometry import Size, watched
from ..resample import Map, Pyramid, Read, accumulate, premultiply
from ..warps import Warp, size_of
from .checking import require_repeating
from .recursion import box
from .spiral import Spiral

MOST_TEXELS = 24_000_000
WRAP = 64  # texels repeated around a strip, and the multiple of its sides, so that its halvings tile too


def _strip_size(per_unit: float, across: float, along: float) -> Size:
    """A strip with about `per_unit` square texels to the unit of length, as far as MOST_TEXELS allows."""
    per_unit = min(per_unit, math.sqrt(MOST_TEXELS / (across * along)))
    return math.ceil(per_unit * across / WRAP) * WRAP, math.ceil(per_unit * along / WRAP) * WRAP


def _slide(
    strip: Tensor, place: Map, size: Size, phases: Iterable[float], poll: Callable[[], None]
) -> Iterator[Tensor]:
    """(C, *size) frames of a (C, H, W) strip that repeats along x. `place` gives x in periods and y in texels."""
    along = strip.shape[2]
    strip = torch.cat([strip[..., -WRAP:], strip, strip, strip[..., :WRAP]], 2)
    texture = Pyramid(strip)

    def mapping(x: Tensor, y: Tensor) -> list[Read]:
        return [read._replace(x=(read.x - read.x.floor()) * along + WRAP) for read in place(x, y)]

    taps = list(watched(plan(mapping, (strip.shape[1], strip.shape[2]), size, strip.device), poll))
    for phase in phases:
        poll()
        shift = 2 * (phase % 1) * along
        moved = (
            replace(t, grid=t.grid + t.grid.new_tensor([shift / (texture[t.level].shape[2] << t.level), 0]))
            for t in taps
        )
        yield accumulate(texture, moved, strip.new_zeros(len(strip), size[0] * size[1])).clamp_(0, 1).view(-1, *size)


def zoom_frames(
    picture: Tensor,
    spiral: Spiral,
    size: Size,
    count: int,
    inward: bool,
    feather: float,
    poll: Callable[[], None],
    upscaler: Upscaler | None = None,
) -> Iterator[Tensor]:
    """`count` (3, *size) frames of an endless zoom into a (C, H, W) twisted picture, one period in all."""
    source = size_of(picture)
    given, out = spiral.view(source), spiral.view(size)
    spiral = spiral.for_picture(picture[None])
    unroll = Warp(spiral, "unroll", source, feather, poll)
    copies = unroll.copies
    require_repeating(picture[None], spiral, copies)
    # Untwisted, a picture is most detailed at its far corner.
    reach = copies.inverse.magnification if copies else float(np.hypot(*box(*given.bounds).T).max())
    around, along = _strip_size(
        reach * min(1.25 * given.unit * (upscaler.scale if upscaler else 1), out.unit), math.tau, spiral.period.real
    )
    strip = F.pad(
        premultiply(unroll(picture[None], (around, along), upscaler=upscaler))[:, :3], (0, 0, WRAP, WRAP), "circular"
    )

    def place(x: Tensor, y: Tensor) -> list[Read]:
        a, b = spiral.to_torus(*spiral.q(*out.to_plane(x, y), given, out))
        return [Read(a, (b - b.floor()) * around + WRAP)]

    # Inside out, the scene's larger copies lie towards the centre.
    sign = -1 if inward == (spiral.family.strands >= 0) else 1
    return _slide(strip[0], place, size, (sign * frame / count for frame in range(count)), poll)
