"""Reading a painted mask for what its painter meant: one solid frame, and what stands in front of it."""

import math

import numpy as np
from scipy import ndimage
from scipy.spatial import ConvexHull

from .outlines import crop_of, inside_distance, pixel_centres

FAINTEST = 0.05  # paint that never gets stronger is none
SOLID = 3  # pixels; a frame is at least twice as wide
SPECK = 0.04  # of the frame's size: the radius up to which an enclosed gap was missed, and is not a thing
STREAK = 0.015  # the same for gaps that reach the outside
INTERIOR = 0.25  # an enclosed gap of this share is the inside of an outline
ONE_FRAME = 0.78  # the share of their hull that the pieces of a partly covered frame fill
RIVAL = 0.25  # a patch of this share of the largest is another frame, and a smaller one is a stray dab


def hull_of(region: np.ndarray) -> np.ndarray:
    """The convex hull of a region's pixel centres, clockwise on screen."""
    rows = np.flatnonzero(region.any(1))
    ends = region[rows].argmax(1), region.shape[1] - 1 - region[rows, ::-1].argmax(1)
    points = np.concatenate([np.stack([x, rows], 1) for x in ends]) + 0.5
    # A hair's width keeps a single row or column from being flat.
    points = np.concatenate([points + [1e-3, 0], points - [0, 1e-3], points])
    return points[ConvexHull(points).vertices]


def area_of(polygon: np.ndarray) -> float:
    x, y = polygon.T
    return float(x @ np.roll(y, -1) - y @ np.roll(x, -1)) / 2


def contour_of(region: np.ndarray) -> np.ndarray:
    """(N, 2) points halfway between the region's pixels and their neighbours outside it."""
    padded = np.pad(region, 1)
    across, down = np.argwhere(np.diff(padded, axis=1)), np.argwhere(np.diff(padded, axis=0))
    return np.concatenate([across[:, ::-1] + [0, -0.5], down[:, ::-1] + [-0.5, 0]])


def _paint(mask: np.ndarray) -> np.ndarray:
    """Where the paint has half the strength of its fainter flat parts, so that opacity does not matter."""
    touched = mask > mask.max() / 10
    flat = touched[:-1, :-1] & (np.abs(np.diff(mask, axis=0))[:, :-1] + np.abs(np.diff(mask, axis=1))[:-1] < 0.004)
    strengths = mask[:-1, :-1][flat] if flat.sum() > touched.sum() / 10 else mask[touched]
    return mask > max(np.quantile(strengths, 0.1) / 2, mask.max() / 10)


def _patches(region: np.ndarray) -> list[np.ndarray]:
    """The dozen largest connected parts, largest first."""
    labels = ndimage.label(region, np.ones((3, 3)))[0]
    areas = np.bincount(labels.ravel())[1:]
    return [labels == index + 1 for index in np.argsort(-areas)[:12]]


def _radius(region: np.ndarray) -> float:
    """That of the largest circle inside."""
    return float(ndimage.distance_transform_edt(np.pad(region[crop_of(region, 0)], 1)).max())


def _filled(patch: np.ndarray) -> np.ndarray:
    """A patch without its specks and streaks, or the whole inside of an outline."""
    crop, filled = crop_of(patch, 0), np.zeros_like(patch)
    part = patch[crop]
    hull = hull_of(part)
    size = math.sqrt(area_of(hull))
    reach = max(1.5, STREAK * size)
    margin = math.ceil(reach) + 2
    near = ndimage.distance_transform_edt(~np.pad(part, margin)) <= reach
    closed = (ndimage.distance_transform_edt(near) > reach)[margin:-margin, margin:-margin]
    # Closing also rounds the corners of what is in front, and those are given back.
    part = part | (closed & ~ndimage.binary_dilation(~closed, np.ones((3, 3)), 2))
    whole = ndimage.binary_fill_holes(part | closed)
    gaps, count = ndimage.label(whole & ~part)
    for index, where in enumerate(ndimage.find_objects(gaps, count), 1):
        gap = gaps[where] == index
        if gap.sum() > INTERIOR * whole.sum() or _radius(gap) <= max(SOLID, SPECK * size):
            part[where] |= gap
    if part.sum() < 0.5 * size**2:
        # An outline that was not quite closed still runs along most of its hull.
        depth = inside_distance(hull, pixel_centres(*part.shape)).min(-1)
        if ndimage.binary_dilation(part, iterations=2 + round(size / 30))[np.abs(depth) < 0.5].mean() > 0.8:
            part = depth >= 0
    filled[crop] = part
    return filled


def read_frame(mask: np.ndarray) -> tuple[np.ndarray, list[np.ndarray]]:
    """The frame in an (H, W) mask, as a region; and the small patches that lie apart from it."""
    paint = _paint(mask)
    # Strokes that almost touch belong together.
    groups = _patches(ndimage.binary_dilation(paint, iterations=2))
    frame, *others = sorted((_filled(paint & group) for group in groups), key=lambda patch: -patch.sum())
    if _radius(frame) < SOLID or frame.sum() < 0.3 * area_of(hull_of(frame)):
        raise ValueError("mask has no solid area. Paint the inside of the frame, or trace all the way around it.")
    apart = []
    for patch in others:
        fill, joined = frame.sum() / area_of(hull_of(frame)), frame | patch
        rival, round_dab = patch.sum() > RIVAL * frame.sum(), patch.sum() < max(1.6 * math.pi * _radius(patch) ** 2, 20)
        if (rival or not round_dab) and joined.sum() / area_of(hull_of(joined)) > ONE_FRAME * min(fill, 1):
            frame = joined
        elif rival:
            raise ValueError("mask has two frames, and the copies can close in on only one. Erase the other.")
        else:
            apart.append(patch)
    return frame, apart
