"""What separates one copy from the next, when it is not the picture's own edge: a hole, or a cut-out's silhouette."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
import torch.nn.functional as F
from scipy import ndimage
from torch import Tensor

from ..canvas import Canvas
from ..footprints import plan
from ..resample import Pyramid, Read, accumulate, chunk_size, interpolate, premultiply, unpremultiply_
from .recursion import Chart, box, homography, linear, transform

FRINGE = 1.5  # pixels beyond a hole that may hold some of its colour
GRID = 1024  # the side of a drawn hole's table


def resized(table: Tensor, like: Tensor) -> Tensor:
    """An (h, w) table at the size of some pictures."""
    return F.interpolate(table.to(like)[None, None], like.shape[2:], mode="bilinear")


def with_plane(pictures: Tensor, table: Tensor) -> Tensor:
    """Pictures with an (h, w) table as one more channel."""
    return torch.cat([pictures, resized(table, pictures).expand(len(pictures), -1, -1, -1)], 1)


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
        rgba = pictures.shape[1] == 4
        layers = premultiply(pictures) if rgba else with_plane(pictures, self.alpha)
        add, step = (_smaller_in_front, np.linalg.inv(chart.inward)) if out else (_larger_behind, chart.inward)
        # Each round doubles the number of copies, until the next would be smaller than a pixel or hidden.
        for _ in range(math.ceil(math.log2(math.log(2 * canvas.unit + 2) / chart.period.real + 1))):
            layers, step = add(layers, step, canvas, rgba), step @ step
        return (unpremultiply_(layers) if rgba else layers[:, :-1]).clamp_(0, 1)


def _over(front: Tensor, back: Tensor, premultiplied: bool) -> Tensor:
    """(B, C, ...) layers that end in alpha. Where nothing covers a picture with no alpha of its own, it is the back's."""
    alpha = front[:, -1:].clamp(0, 1)
    if not premultiplied:
        front = torch.cat([front[:, :-1] * alpha, alpha], 1)
    return front.addcmul_(back, 1 - alpha)


def _smaller_in_front(layers: Tensor, matrix: np.ndarray, canvas: Canvas, premultiplied: bool) -> Tensor:
    def mapping(x: Tensor, y: Tensor) -> list[Read]:
        x, y = linear(matrix, *canvas.to_plane(x, y))
        return [Read(*canvas.to_pixels(x, y), (canvas.margin(x, y) > 0).float())]

    size, copy = (canvas.height, canvas.width), torch.zeros_like(layers)
    accumulate(Pyramid(layers.flatten(0, 1)), plan(mapping, size, size, layers.device), copy.view(-1, math.prod(size)))
    return _over(copy, layers, premultiplied)


def _larger_behind(layers: Tensor, matrix: np.ndarray, canvas: Canvas, premultiplied: bool) -> Tensor:
    """In place. Only the gaps are read, and a larger copy is magnified, so one tap is enough."""
    gaps, flat = (layers[:, -1].amin(0) < 0.999).flatten().nonzero().flatten(), layers.flatten(2)
    filled = []
    for pixels in gaps.split(chunk_size(layers.device)) if len(gaps) else ():
        row = pixels // canvas.width
        x, y = canvas.to_pixels(*linear(matrix, *canvas.to_plane(pixels - row * canvas.width + 0.5, row + 0.5)))
        back = interpolate(layers.flatten(0, 1), x / canvas.width, y / canvas.height, "bicubic")
        index = pixels.expand(*layers.shape[:2], -1)
        filled.append((index, _over(flat.gather(2, index), back.view(index.shape), premultiplied)))
    for index, values in filled:
        flat.scatter_(2, index, values)
    return layers
