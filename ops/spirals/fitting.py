"""Painted frames: their holes, and the part of the picture that each copy shows."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import pairwise, product
from operator import itemgetter

import numpy as np
import torch
from scipy import ndimage, signal
from torch import Tensor

from .corners import quadrilateral, rectangle, upright
from .outlines import CutOut, Hole, crop_of, edge_of, inside_distance, is_cut_out, pixel_centres
from .painted import FAINTEST, area_of, contour_of, hull_of, read_frame
from .recursion import LARGEST_INSET, NoRecursion, Recursion, box, homography, transform
from .sharpest import MORE_VIEWS, SMEARED, VIEWS, View, sharpest_view
from .spiral import UNTWISTED, Spiral

FOCAL_LENGTH = 1.1  # assumed, in longer sides of the picture, for a slanted frame's true shape
FORESHORTENED = 1.5  # the most that a slant is believed to narrow a frame
RUINED = 0.03  # the smeared share of a spiral from which a frame is refused
SAME_SHOT = 0.5  # the overlap of two masks in a row from which they are one tracked frame
STEADYING = 9  # pictures over which a tracked corner is smoothed
UNIT = box(0, 0, 1, 1)


@dataclass(frozen=True, eq=False)
class Fit:
    """With a frame, `shown` goes into `corners`; both are in fractions of the picture."""

    spiral: Spiral
    corners: np.ndarray | None = None
    shown: np.ndarray | None = None


@dataclass(eq=False)
class _Frame:
    """In the mask's pixels."""

    hole: Hole
    hull: np.ndarray
    flat: np.ndarray  # corners without perspective
    slanted: np.ndarray | None


def _frame(mask: np.ndarray, follow_tilt: bool, perspective: bool) -> _Frame:
    region, apart = read_frame(mask)
    hull = hull_of(region)
    slanted = quadrilateral(hull, contour_of(region))
    corners = rectangle(hull) if slanted is None else slanted
    for patch in apart:  # a corner that shows beyond a finger is no stray dab
        if (inside_distance(corners, np.argwhere(patch)[:, ::-1] + 0.5).min(1) > -1).mean() > 0.9:
            region |= patch
    hull = hull_of(region)
    flat = rectangle(hull) if follow_tilt else upright(hull)
    return _Frame(_hole(region, corners), hull, flat, slanted if perspective and follow_tilt else None)


def _hole(region: np.ndarray, corners: np.ndarray) -> Hole:
    """A smooth outline, since a zoom shows it magnified. Where it follows a straight side, it is that side."""
    margin = 8 + max(region.shape) // 100
    rows, columns = crop_of(region, margin)
    part = region[rows, columns]
    inside = ndimage.distance_transform_edt(np.pad(part, 1))[1:-1, 1:-1]
    near = np.where(part, inside - 0.5, 0.5 - ndimage.distance_transform_edt(~part))
    straight = inside_distance(corners - [columns.start, rows.start], pixel_centres(*part.shape)).min(-1)
    depth = np.full(region.shape, -margin, np.float32)
    smooth = ndimage.gaussian_filter(near, 1.2)
    depth[rows, columns] = np.where(np.abs(straight - near) < 0.7, straight, smooth).clip(-margin)
    return Hole(torch.from_numpy(depth))


def _covering(corners: np.ndarray, hull: np.ndarray) -> np.ndarray:
    """The corners, moved out until no painted pixel lies beyond them."""
    to_unit = homography(corners, UNIT)
    points = np.vstack([transform(to_unit, hull), UNIT])
    return transform(np.linalg.inv(to_unit), box(*points.min(0), *points.max(0)))


def _aspect(corners: np.ndarray, sides: np.ndarray) -> float:
    """Width over height of the real rectangle that a camera would see with these corners."""
    axes = homography(UNIT, (corners - sides / 2) / (FOCAL_LENGTH * sides.max()))
    top, right, bottom, left = np.hypot(*(np.roll(corners, -1, 0) - corners).T)
    seen = (top + bottom) / (left + right)
    return float(
        np.clip(np.linalg.norm(axes[:, 0]) / np.linalg.norm(axes[:, 1]), seen / FORESHORTENED, seen * FORESHORTENED)
    )


def _candidates(aspect: float, sides: np.ndarray) -> Iterator[np.ndarray]:
    """Parts of the picture with the frame's shape, by size from the largest, and from the middle outward."""
    largest = np.array([aspect, 1]) * min(sides[0] / aspect, sides[1]) / sides
    for shrink in 0.88 ** np.arange(14):
        size = largest * shrink
        starts = [
            np.linspace(0, room, 1 + 2 * min(3, math.ceil(room * 6 - 0.1))) if room > 0.017 else [room / 2]
            for room in 1 - size
        ]
        places = sorted(product(*starts), key=lambda at: np.hypot(*(at + size / 2 - 0.5)))
        yield from (box(*at, *(at + size)) for at in places)


def _fits(
    spiral: Spiral, frames: list[_Frame], outlines: list[np.ndarray], whole: bool, poll: Callable[[], None]
) -> list[Fit]:
    """One shot's frames, all showing the largest part of the picture that gives a clean spiral."""
    sides = np.array(frames[0].hole.depth.shape[::-1], float)
    corners = (
        _steadied([_covering(outline, frame.hull) for outline, frame in zip(outlines, frames, strict=True)]) / sides
    )
    probes = sorted({round(i * (len(frames) - 1) / 4) for i in range(5)})
    aspect = float(np.median([_aspect(each * sides, sides) for each in corners]))

    def tried(shown: np.ndarray, views: list[View]) -> tuple[float, list[Fit]]:
        poll()
        spirals = [
            replace(spiral, recursion=Recursion.between(shown, each), outline=frame.hole)
            for each, frame in zip(corners, frames, strict=True)
        ]
        view, smeared = sharpest_view([spirals[i] for i in probes], views)
        return smeared, [Fit(view.of(s), each, shown) for s, each in zip(spirals, corners, strict=True)]

    near_misses = []
    for shown in [UNIT] if whole else _candidates(aspect, sides):
        with suppress(NoRecursion):
            smeared, fits = tried(shown, VIEWS)
            if smeared <= SMEARED:
                return fits
            near_misses.append((smeared, shown))
    if not near_misses:
        raise NoRecursion
    best = sorted(near_misses, key=itemgetter(0))[:12]
    smeared, fits = min((tried(shown, MORE_VIEWS) for _, shown in best), key=itemgetter(0))
    if smeared > RUINED and not (whole or spiral.family == UNTWISTED):
        raise ValueError(
            "mask is too narrow, or too near the picture's edge, for a sharp spiral. Paint a wider frame, "
            "paint over what stands in front of it, or set periods to 0."
        )
    return fits


def _steadied(outlines: list[np.ndarray]) -> np.ndarray:
    """Corners through time, each staying the same corner, and without the jitter of a tracker's masks."""
    track = [outlines[0]]
    for corners in outlines[1:]:
        track.append(min((np.roll(corners, i, 0) for i in range(4)), key=lambda c: np.abs(c - track[-1]).sum()))
    window = min(STEADYING, len(track))
    return signal.savgol_filter(track, window, 2, axis=0) if window > 3 else np.array(track)


def _shot(spiral: Spiral, frames: list[_Frame], whole: bool, poll: Callable[[], None]) -> list[Fit]:
    slanted = [frame.flat if frame.slanted is None else frame.slanted for frame in frames]
    for outlines in (slanted, [frame.flat for frame in frames]):
        try:
            return _fits(spiral, frames, outlines, whole, poll)
        except NoRecursion:
            continue
    share = area_of(frames[0].hull) / frames[0].hole.depth.numel()
    raise ValueError(
        f"mask covers {share:.0%} of the picture, and leaves its copies no room to close in on a centre. "
        f"Paint one frame that spans under {LARGEST_INSET:.0%} of the width and of the height, or invert the mask."
    )


def fit_frames(
    spiral: Spiral, masks: Tensor, follow_tilt: bool, perspective: bool, whole: bool, poll: Callable[[], None]
) -> list[Fit]:
    """What each of (N, H, W) masks means: a frame, the clear surroundings of a cut-out, or nothing."""
    fits = [Fit(spiral)] * len(masks)
    frames = {}
    for index, mask in enumerate(masks):
        poll()
        if mask.max() >= FAINTEST and is_cut_out(1 - mask):
            if isinstance(spiral.outline, Hole):
                raise ValueError("mask is a cut-out, and geometry has a frame already. Connect the spiral itself.")
            # A background that was painted out by hand is clear, whatever the brush's opacity.
            alpha = (1 - mask / edge_of(mask).quantile(0.6)).clamp_(0, 1)
            fits[index] = Fit(replace(spiral, outline=CutOut(alpha)))
        elif mask.max() >= FAINTEST:
            try:
                frames[index] = _frame(mask.numpy(), follow_tilt, perspective)
            except ValueError as error:
                raise ValueError(f"In picture {index + 1}: {error}" if len(masks) > 1 else error) from None
    shots = [[index] for index in list(frames)[:1]]
    for earlier, index in pairwise(frames):
        a, b = (frames[i].hole.depth > 0 for i in (earlier, index))
        if index > earlier + 1 or (a & b).sum() < SAME_SHOT * (a | b).sum():
            shots.append([])
        shots[-1].append(index)
    for shot in shots:
        for index, fit in zip(shot, _shot(spiral, [frames[i] for i in shot], whole, poll), strict=True):
            fits[index] = fit
    return fits
