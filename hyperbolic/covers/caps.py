"""Covers of the sphere by equal caps, certified through their Delaunay triangles."""

import math

import numpy as np
from scipy.optimize import minimize
from scipy.spatial import ConvexHull


def covering_radius(points: np.ndarray) -> float:
    """Exactly how far a place on the sphere can be from the nearest of (N, 3) points: the widest empty cap."""
    return math.acos(-ConvexHull(points).equations[:, 3].max())


def fewest_caps(reach: float) -> int:
    """Fejes Tóth's bound: no cover has fewer caps."""
    angle = math.atan(1 / (math.sqrt(3) * math.cos(reach)))
    return math.ceil(2 * angle / (angle - math.pi / 6) - 1e-9)


def _soft_radius(flat: np.ndarray, hardness: float) -> tuple[float, np.ndarray]:
    """A smooth maximum of the triangles' depths below the sphere, and its gradient."""
    lengths = np.linalg.norm(flat.reshape(-1, 3), axis=1, keepdims=True)
    points = flat.reshape(-1, 3) / lengths
    hull = ConvexHull(points)
    normals, depths = hull.equations[:, :3], 1 + hull.equations[:, 3]
    pull = np.exp(hardness * (depths - depths.max()))
    # A corner moves its triangle's plane by its barycentric share of the circumcentre.
    shares = np.linalg.solve(points[hull.simplices].transpose(0, 2, 1), (normals * (1 - depths[:, None]))[..., None])
    gradient = np.zeros_like(points)
    np.add.at(gradient, hull.simplices, -(pull / pull.sum())[:, None, None] * shares * normals[:, None])
    gradient -= points * (gradient * points).sum(1, keepdims=True)
    return depths.max() + math.log(pull.sum()) / hardness, (gradient / lengths).ravel()


def _spread(count: int, attempt: int) -> np.ndarray:
    height = 1 - (2 * np.arange(count) + 1) / count
    angle = np.arange(count) * math.pi * (3 - math.sqrt(5))
    points = np.stack([np.sqrt(1 - height**2) * np.cos(angle), height, np.sqrt(1 - height**2) * np.sin(angle)], 1)
    flat = (points + np.random.default_rng(attempt).normal(0, 0.3 * attempt / math.sqrt(count), points.shape)).ravel()
    for hardness in (2, 10, 100):
        flat = minimize(_soft_radius, flat, (hardness * count,), "L-BFGS-B", jac=True, options={"maxiter": 50}).x
    points = flat.reshape(-1, 3)
    return points / np.linalg.norm(points, axis=1, keepdims=True)


def plan_caps(reach: float) -> np.ndarray:
    """(N, 3) centres whose caps of radius `reach` cover the sphere. The first is near the forward direction, t."""
    count = fewest_caps(reach)
    while True:
        points = min((_spread(count, attempt) for attempt in range(3 if count < 40 else 1)), key=covering_radius)
        if covering_radius(points) <= reach:
            break
        count += 1 + count // 40
    # One window lies squarely on a pole, where no frame is upright, and one faces the viewer.
    down = points[0]
    front = np.abs(points @ down).argmin()
    right = np.cross(down, points[front])
    right /= np.linalg.norm(right)
    return np.roll(points @ np.stack([right, down, np.cross(right, down)], 1), -front, 0)
