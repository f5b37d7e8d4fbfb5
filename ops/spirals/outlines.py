"""What separates one copy from the next, when it is not the picture's own edge: a hole, or a cut-out's silhouette."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
import torch.nn.functional as F
from scipy import ndimage
from torch import Tensor

from ..canvas import Canvas
from ..resample import Read, Taps, plan, premultiply, resample, unpremultiply_
from .recursion import Chart, box, homography, linear, transform

FRINGE = 1.5  # pixels beyond a hole that may hold some of its colour
GRID = 1024  # the side of a drawn hole's table


def resized(table: Tensor, like: Tensor) -> Tensor:
    """An (h, w) table at the size of some pictures."""
    return F.interpolate(table.to(like)[None, None], like.shape[2:], mode="bilinear")


def inside_distance(corners: np.ndarray, points: np.ndarray) -> np.ndarray:
    """(..., edges): how far (..., 2) points lie inside each edge of a clockwise convex polygon."""
    edges = np.roll(corners, -1, 0) - corners
    normals = edges[:, ::-1] * [-1, 1] / np.hypot(*edges.T)[:, None]
    return points @ normals.T - (corners * normals).sum(1)


def crop_of(region: np.ndarray, margin: int) -> tuple[slice, ...]:
    """The rows and columns that hold a boolean region, and a margin around it."""
    spans = ndimage.find_objects(region.view(np.uint8))[0]
    return tuple(slice(max(span.start - margin, 0), span.stop + margin) for span in spans)


def pixel_centres(height: int, width: int) -> np.ndarray:
    return np.stack(np.meshgrid(np.arange(width), np.arange(height)), -1) + 0.5


@dataclass(frozen=True, eq=False)
class Hole:
    """The inner copy shows through it, behind whatever overlaps it."""

    depth: Tensor  # (H, W) over the picture: the signed distance into the hole, in the table's own pixels

    @staticmethod
    def drawn(corners: np.ndarray, ellipse: bool) -> "Hole":
        """A quadrilateral, in fractions of the picture, or the ellipse that fills it."""
        points, corners = pixel_centres(GRID, GRID), corners * GRID
        depth = inside_distance(corners, points).min(-1)
        if ellipse:
            # Far outside, the homography may pass through infinity.
            near = depth > -GRID / 64
            radius = np.hypot(*transform(homography(corners, box(-1, -1, 1, 1)), points[near]).T)
            depth[near] = np.minimum(depth[near], (1 - radius) * depth.max())
        return Hole(torch.from_numpy(depth).float())

    @cached_property
    def rim(self) -> Tensor:
        """(2, N) points on the outline, in fractions of the picture."""
        inside = self.depth.numpy() > 0
        y, x = np.nonzero(inside & ~ndimage.binary_erosion(inside))
        return torch.from_numpy(np.stack([(x + 0.5) / inside.shape[1], (y + 0.5) / inside.shape[0]])).float()

    def prepared(self, pictures: Tensor, chart: Chart, canvas: Canvas, out: Canvas | None) -> Tensor:
        """The hole takes the colours of its surroundings, so that no filter or feather can show what was painted out."""
        scale = pictures.shape[3] / self.depth.shape[1]
        gone = (resized(self.depth, pictures)[0, 0] > -FRINGE / min(scale, 1)).cpu().numpy()
        if gone.all() or not gone.any():
            return pictures
        rows, columns = crop_of(gone, 1)
        nearest = ndimage.distance_transform_edt(gone[rows, columns], return_distances=False, return_indices=True)
        y, x = torch.from_numpy(nearest).to(pictures.device)
        cleared = pictures.clone()
        cleared[..., rows, columns] = pictures[..., rows, columns][..., y, x]
        return cleared


def edge_of(table: Tensor) -> Tensor:
    return torch.cat([table[0], table[-1], table[:, 0], table[:, -1]])


def is_cut_out(alpha: Tensor) -> bool:
    """Whether an (H, W) alpha is clear along more of the picture's edge than a frame in a corner is, and not everywhere."""
    return bool((edge_of(alpha) < 0.5).float().mean() > 0.45 and alpha.max() > 0.5)


@dataclass(frozen=True, eq=False)
class CutOut:
    """Copies lie one behind another, the smallest in front."""

    alpha: Tensor  # (H, W)

    def prepared(self, pictures: Tensor, chart: Chart, canvas: Canvas, out: Canvas | None) -> Tensor:
        """Pictures with all their larger copies behind them; or, for an `out` canvas, with the smaller ones in front."""
        if out and out.unit > canvas.unit:
            height, width = (round(side * out.unit / canvas.unit) for side in pictures.shape[2:])
            pictures = unpremultiply_(F.interpolate(premultiply(pictures), (height, width), mode="bicubic")).clamp_(
                0, 1
            )
            canvas = Canvas(height, width, canvas.center)
        step = np.linalg.inv(chart.inward) if out else chart.inward
        rgba = pictures.shape[1] == 4
        alpha = pictures[:, 3:] if rgba else resized(self.alpha, pictures).expand(len(pictures), -1, -1, -1)
        # Each round doubles the number of copies, until the next would be smaller than a pixel or hidden.
        for _ in range(math.ceil(math.log2(math.log(2 * canvas.unit + 2) / chart.period.real + 1))):
            if not out and alpha.min() > 0.999:
                break
            taps, size = list(_scaled(step, canvas, pictures.device)), (canvas.height, canvas.width)
            copy = resample(pictures, taps, size)
            layers = [(pictures, alpha), (copy, copy[:, 3:] if rgba else resample(alpha, taps, size))]
            (front, cover), (back, behind) = layers[::-1] if out else layers
            alpha, step = cover + behind * (1 - cover), step @ step
            # A mask has no alpha of its own: where nothing covers it, it is that of the copy behind.
            pictures = back.lerp(front, cover / alpha.clamp(min=1e-4) if rgba else cover)
            if rgba:
                pictures[:, 3:] = alpha
        return pictures


def _scaled(matrix: np.ndarray, canvas: Canvas, device: torch.device) -> Iterator[Taps]:
    """Taps that read a picture through a matrix about its centre, and nothing beyond its edge."""

    def mapping(x: Tensor, y: Tensor) -> list[Read]:
        x, y = linear(matrix, *canvas.to_plane(x, y))
        return [Read(*canvas.to_pixels(x, y), (canvas.margin(x, y) > 0).float())]

    size = canvas.height, canvas.width
    return plan(mapping, size, size, device)
