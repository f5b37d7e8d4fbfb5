"""The four corners of a painted frame, in pixels and clockwise from the top left, hidden ones included."""

import math

import numpy as np

from .outlines import inside_distance
from .painted import area_of
from .recursion import box

RECTANGULAR = 0.85  # the share of its bounding rectangle that a hull must fill to have a tilt; a disc fills 0.79
STRAIGHT = 0.55  # the share of a quadrilateral's sides that the outline must run along
SHARPEST = math.radians(35)  # no corner of a frame is sharper, or nearer to a straight line


def upright(hull: np.ndarray) -> np.ndarray:
    return box(*(hull.min(0) - 0.5), *(hull.max(0) + 0.5))


def rectangle(hull: np.ndarray) -> np.ndarray:
    """The tightest one, tilted by at most 45°; upright around a round shape."""
    outline = hull @ np.array([1, 1j])
    angles = (np.angle(np.roll(outline, 1) - outline) + math.pi / 4) % (math.pi / 2) - math.pi / 4
    turned = outline * np.exp(-1j * angles[:, None])
    areas = np.ptp(turned.real, axis=1) * np.ptp(turned.imag, axis=1)
    best = areas.argmin()
    if area_of(hull) < RECTANGULAR * areas[best] or abs(angles[best]) < 1e-3:
        return upright(hull)
    tight = turned[best]
    corners = (
        box(tight.real.min(), tight.imag.min(), tight.real.max(), tight.imag.max())
        @ [1, 1j]
        * np.exp(1j * angles[best])
    )
    return np.stack([corners.real, corners.imag], 1)


def _cross(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return a[..., 0] * b[..., 1] - a[..., 1] * b[..., 0]


def _meet(points: np.ndarray, directions: np.ndarray, others: np.ndarray, towards: np.ndarray) -> np.ndarray:
    with np.errstate(divide="ignore", invalid="ignore"):
        return points + directions * (_cross(others - points, towards) / _cross(directions, towards))[:, None]


def _support(polygon: np.ndarray, contour: np.ndarray, tolerance: float) -> np.ndarray:
    """For each edge, the share of its length that has the contour beside it."""
    edges = np.roll(polygon, -1, 0) - polygon
    along = (contour @ edges.T - (polygon * edges).sum(1)) / (edges**2).sum(1)
    beside = (np.abs(inside_distance(polygon, contour)) < tolerance) & (along >= 0) & (along < 1)
    return np.array(
        [len(np.unique((t[near] * 16).astype(int))) / 16 for t, near in zip(along.T, beside.T, strict=True)]
    )


def _four_sided(hull: np.ndarray, contour: np.ndarray, tolerance: float) -> np.ndarray | None:
    """The hull with edges left out one by one: first those that add little, or that only bridge something in front."""
    polygon = hull
    lengths = np.hypot(*(np.roll(hull, -1, 0) - hull).T)
    trust = np.where(lengths > 8 * tolerance, _support(hull, contour, tolerance) ** 3 + 0.01, 1)
    while len(polygon) > 4:
        edges = np.roll(polygon, -1, 0) - polygon
        before, after = np.roll(edges, 1, 0), np.roll(edges, -1, 0)
        tips = _meet(polygon, before, polygon + edges, after)
        added = np.abs(_cross(tips - polygon, edges)) * trust
        added[~(_cross(before, after) > 1e-12)] = np.inf
        gone = int(added.argmin())
        if np.isinf(added[gone]):
            return None
        polygon = polygon.copy()
        polygon[(gone + 1) % len(polygon)] = tips[gone]
        polygon, trust = np.delete(polygon, gone, 0), np.delete(trust, gone)
    return polygon if len(polygon) == 4 else None


def _refined(corners: np.ndarray, contour: np.ndarray, tolerance: float) -> tuple[np.ndarray, float]:
    """Each side as the best line through the contour beside it, and how far that contour strays."""
    distances = np.abs(inside_distance(corners, contour))
    points, directions, strays = corners.copy(), np.roll(corners, -1, 0) - corners, [np.zeros(1)]
    for side in range(4):
        near = contour[(distances[:, side] < tolerance) & (np.delete(distances, side, 1).min(1) > 2 * tolerance)]
        if len(near) > np.hypot(*directions[side]) / 4 + 2:
            points[side] = near.mean(0)
            directions[side], normal = np.linalg.svd(near - points[side], full_matrices=False)[2]
            strays.append((near - points[side]) @ normal)
    return _meet(points, directions, np.roll(points, 1, 0), np.roll(directions, 1, 0)), float(
        np.concatenate(strays).std()
    )


def quadrilateral(hull: np.ndarray, contour: np.ndarray) -> np.ndarray | None:
    """The corners of a frame that is seen at an angle. None for one that is not four-sided, or is a rectangle."""
    tolerance = 1.2 + math.sqrt(area_of(hull)) / 60
    corners = _four_sided(hull, contour, tolerance)
    if corners is None or area_of(hull) < 0.7 * area_of(corners):
        return None
    edges = (np.roll(corners, -1, 0) - corners) @ np.array([1, 1j])
    turns = np.angle(edges / np.roll(edges, 1))
    if not (SHARPEST < turns.min() <= turns.max() < math.pi - SHARPEST and abs(edges).min() > 6 * tolerance):
        return None
    if np.average(_support(corners, contour, tolerance), weights=abs(edges)) < STRAIGHT:
        return None
    corners, stray = _refined(corners, contour, tolerance)
    # The top is the side that, with its opposite, runs most nearly to the right.
    heading = edges / abs(edges)
    corners = np.roll(corners, -int((heading - np.roll(heading, 2)).real.argmax()), 0)
    # An unsteady hand must not pass for perspective.
    slack = max(0.7, 8 * (stray - 0.3))
    return corners if np.hypot(*(corners - rectangle(hull)).T).max() > slack else None
