"""Fields that start from pixels: a picture laid on a layout, and a field enlarged."""

from collections.abc import Callable
from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor

from ...ops.resample import premultiply, unpremultiply_
from ..covers.layout import SIZE_STEP, Layout
from ..field import LEVELS, Field, halvings, to_bytes, without_idle_alpha
from ..space.space import Space
from ..viewing.placing import Placed
from .sampling import SHARPNESS, assembled

SEAM = 1 / 16  # of a texture's side: what is cleared on each side of edges that do not meet


def with_poles(panorama: Tensor) -> Tensor:
    """A (4, H, W) panorama that is wider than 2:1 is a strip around the horizon, and lacks its sky and ground."""
    height, width = panorama.shape[1:]
    lacking = (width // 2 - height) // 2
    return F.pad(panorama, (0, 0, lacking, lacking)) if lacking > 0.02 * height else panorama


def without_seams(picture: Tensor, space: Space) -> Tensor:
    """A (4, H, W) texture, cleared along any edges that the space joins and that do not match."""
    picture = picture.clone()
    for axis, limit in zip((2, 1), space.limits, strict=True):
        if space.rectangle and limit == torch.inf and picture.shape[axis] > 2:
            steps = (picture[:3] - picture[:3].roll(1, axis)).abs().mean((0, 3 - axis))
            if steps[0] > 1.25 * steps[1:].quantile(0.99):
                band = max(1, round(picture.shape[axis] * SEAM))
                for start in (0, -band):
                    picture[3:].narrow(axis, start, band).zero_()
    return picture


def image_field(layout: Layout, picture: Placed) -> Field:
    """The field of a placed RGBA picture, whose colour is multiplied by its alpha. The rest is transparent."""
    parts = (picture.window(frame, layout.half_width, layout.window_size, True) for frame in layout.cover.frames)
    field = assembled(layout, (halvings(without_idle_alpha(to_bytes(part))) for part in parts), SHARPNESS)
    return replace(field, windows=tuple(replace(window, is_kept=True) for window in field.windows))


def enlarged_size(size: int, scale: float) -> int:
    return round(size * scale / SIZE_STEP) * SIZE_STEP


def enlarged(field: Field, scale: float, upscale: Callable[[Tensor], Tensor]) -> Field:
    """Each window through an upscaler of (1, C, S, S) pictures. They overlap and blend as before, so no seam is new."""
    # The results are laid out first: made one by one among the upscaler's large tensors, they would pin twice the memory.
    shapes = [(len(window.levels[0]), enlarged_size(window.size, scale)) for window in field.windows]
    results = [
        tuple(torch.empty(c, size >> i, size >> i, dtype=torch.uint8) for i in range(LEVELS)) for c, size in shapes
    ]
    for window, (_, size), levels in zip(field.windows, shapes, results, strict=True):
        large = premultiply(upscale(unpremultiply_(window.levels[0][None] / 255).clamp_(0, 1)))
        if large.shape[-1] != size:
            large = F.interpolate(large, size, mode="bicubic", antialias=True)
        for level, made in zip(levels, halvings(to_bytes(large[0])), strict=True):
            level.copy_(made)
    windows = (replace(window, levels=levels) for window, levels in zip(field.windows, results, strict=True))
    return replace(field, windows=tuple(windows))
