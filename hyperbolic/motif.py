"""An artist's picture, placed in the region that a tiling repeats."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from scipy.ndimage import distance_transform_edt
from torch import Tensor

from ..ops.canvas import Canvas
from ..ops.footprints import plan
from ..ops.geometry import watched
from ..ops.resample import Read, premultiply, resample
from .covers.layout import SIZE_STEP
from .tiling import Tiling

PROBES = 512  # across the picture, to measure the region and to show it
SMALLEST, LARGEST = 512, 2048
VISIBLE = 0.1  # fainter pixels, such as dust left by a background remover, are not part of a cut-out's outline
OUTLINE = (1.0, 0.55, 0.15)


@dataclass(frozen=True)
class Placement:
    """Changes to the automatic fit. x and y are in halves of the region's size, and the rotation is in radians."""

    x: float = 0.0
    y: float = 0.0
    rotation: float = 0.0
    scale: float = 1.0


def region_mask(tiling: Tiling) -> Tensor:
    """(PROBES, PROBES) which pixels of a square picture the tiling repeats."""
    points = tiling.surface.grid(tiling.half_width, PROBES)
    # A wide picture of a spherical tiling comes around to the region again.
    radius = torch.hypot(*(v - (PROBES - 1) / 2 for v in torch.meshgrid(*[torch.arange(PROBES)] * 2, indexing="xy")))
    return (tiling.region.normals @ points <= 0).all(0).view(PROBES, PROBES) & (radius < tiling.tile_size * PROBES / 2)


def _box(mask: Tensor) -> tuple[complex, float]:
    """The middle of a mask's bounding box, and half its longer side, in pixels."""
    (top, bottom), (left, right) = (mask.any(axis).nonzero()[[0, -1], 0].tolist() for axis in (1, 0))
    return complex(left + right + 1, top + bottom + 1) / 2, max(right - left + 1, bottom - top + 1) / 2


def _fit(picture: Tensor, region: Tensor) -> tuple[complex, complex, float]:
    """A point of the picture, the point of the region where it goes, and the scale from one to the other.

    A cut-out goes whole into the region's roomiest circle. A photo's middle square covers the region.
    """
    solid = picture[3].cpu() > VISIBLE if len(picture) == 4 else None
    if solid is None or solid.all() or not solid.any():
        (middle, half), (height, width) = _box(region), picture.shape[1:]
        return complex(width, height) / 2, middle, half / (min(width, height) / 2)
    room = torch.from_numpy(distance_transform_edt(region))
    row, column = divmod(int(room.argmax()), PROBES)
    middle, (y, x) = _box(solid)[0], solid.nonzero().T + 0.5
    radius = float(torch.hypot(x - middle.real, y - middle.imag).max()) + 0.5
    return middle, complex(column + 0.5, row + 0.5), max(float(room.max()) - 1.5, 0.5) / radius


def placed(picture: Tensor, tiling: Tiling, placement: Placement, poll: Callable[[], None]) -> Tensor:
    """A (C, H, W) picture as the tiling's square source. Beyond its edges a photo is mirrored, and a cut-out clear."""
    region = region_mask(tiling)
    anchor, target, scale = _fit(picture, region)
    target += complex(placement.x, placement.y) * _box(region)[1]
    scale *= placement.scale
    side = min(max(math.ceil(PROBES / scale / SIZE_STEP) * SIZE_STEP, SMALLEST), LARGEST)
    step = complex(math.cos(placement.rotation), -math.sin(placement.rotation)) / scale
    given = Canvas(picture.shape[1], picture.shape[2])

    def mapping(x: Tensor, y: Tensor) -> list[Read]:
        x, y = x * (PROBES / side) - target.real, y * (PROBES / side) - target.imag
        x, y = x * step.real - y * step.imag + anchor.real, x * step.imag + y * step.real + anchor.imag
        return [Read(x, y, (given.margin(*given.to_plane(x, y)) > 0).float() if len(picture) == 4 else None)]

    taps = plan(mapping, (given.height, given.width), (side, side), picture.device)
    return resample(picture[None], watched(taps, poll), (side, side))[0]


def with_region(picture: Tensor, tiling: Tiling) -> Tensor:
    """(3, PROBES, PROBES): a square source with its region outlined, and the rest dimmed."""
    small = F.interpolate(premultiply(picture[None]).cpu(), PROBES, mode="bilinear", antialias=True)[0]
    squares = torch.arange(PROBES) // 8
    checks = 0.6 + 0.2 * ((squares[:, None] + squares) % 2)
    shown = small[:3] + checks * (1 - small[3]) if len(small) == 4 else small
    region = region_mask(tiling).float()[None]
    outline = F.max_pool2d(region, 5, 1, 2) - region
    return (shown * (0.3 + 0.7 * region)).lerp(torch.tensor(OUTLINE)[:, None, None], outline).clamp_(0, 1)
