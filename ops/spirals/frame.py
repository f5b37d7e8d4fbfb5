"""A painted frame: the similarity that puts the whole picture behind an outline."""

import cmath
import math
from dataclasses import dataclass

import numpy as np
import torch
from scipy.ndimage import binary_erosion, distance_transform_edt
from scipy.spatial import ConvexHull
from torch import Tensor

LARGEST_INSET = 0.9
RECTANGULAR = 0.85  # the share of its bounding rectangle that a hull must fill to have a tilt; a disc fills 0.79


@dataclass(frozen=True, eq=False)
class Frame:
    hole: Tensor  # (H, W), 1 where the inner copy shows
    depth: Tensor  # (H, W), distance into the hole in plane units
    center: tuple[float, float]
    inset_scale: float
    tilt: float  # of the inner copy, clockwise on screen


def fit_frame(mask: Tensor, follow_tilt: bool = True) -> Frame:
    """The smallest copy of the picture that covers the painted part of an (H, W) mask."""
    height, width = mask.shape
    painted = mask.cpu().numpy() > 0.5
    depth = distance_transform_edt(np.pad(painted, 1))[1:-1, 1:-1]
    if depth.max() < 3:
        raise ValueError("mask has no solid area. Paint the whole inside of the frame, not only its outline.")
    y, x = np.nonzero(painted & ~binary_erosion(painted))
    corners = np.concatenate([np.stack([x + i, y + j], 1) for i in (0, 1) for j in (0, 1)])
    hull = ConvexHull(corners)
    outline = corners[hull.vertices] @ np.array([1, 1j])
    tilt = _tilt(outline, hull.volume) if follow_tilt else 0.0

    turn = cmath.exp(1j * tilt)
    low, high = _box(outline / turn)
    factor = turn * max((high - low).real / width, (high - low).imag / height)
    if abs(factor) > LARGEST_INSET:
        raise _too_large(abs(factor))
    center = (turn * (low + high) / 2 - factor * complex(width, height) / 2) / (1 - factor)
    # The copies close in on the centre, so it must be in the hole and not behind something in front.
    y, x = np.nonzero(depth >= min(3, depth.max()))
    inside = x + 0.5 + 1j * (y + 0.5)
    nearest = inside[np.abs(inside - center).argmin()]
    if abs(nearest - center) > 1:
        center = nearest
    low, high = _box((outline - center) / turn)
    scale = max(
        -low.real / center.real,
        high.real / (width - center.real),
        -low.imag / center.imag,
        high.imag / (height - center.imag),
    )
    if scale > LARGEST_INSET:
        raise _too_large(scale)
    depths = torch.from_numpy(depth / (min(height, width) / 2)).float()
    return Frame(
        mask.float().cpu(), depths, (float(center.real / width), float(center.imag / height)), float(scale), tilt
    )


def _too_large(scale: float) -> ValueError:
    return ValueError(
        f"mask needs an inner copy {scale:.0%} as large as the picture, so the copies cannot close in on a centre. "
        f"Paint one frame that spans at most {LARGEST_INSET:.0%} and stays clear of the edges, or invert the mask."
    )


def _box(points: np.ndarray) -> tuple[complex, complex]:
    return complex(points.real.min(), points.imag.min()), complex(points.real.max(), points.imag.max())


def _tilt(outline: np.ndarray, area: float) -> float:
    """The angle, within 45°, of the tightest rectangle around a convex outline; 0 for round shapes."""
    angles = (np.angle(np.roll(outline, 1) - outline) + math.pi / 4) % (math.pi / 2) - math.pi / 4
    turned = outline * np.exp(-1j * angles[:, None])
    areas = np.ptp(turned.real, axis=1) * np.ptp(turned.imag, axis=1)
    return float(angles[areas.argmin()]) if area > RECTANGULAR * areas.min() else 0.0
