"""A view's pixels, in tiles that are paired with the windows that may show in them."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from ..space.group import Group
from ..space.surface import Surface
from .projections import View, band, to_points

TILE = 16
BAND_PIXELS = 1 << 21
STRETCH = 8.0  # the length of a band view that is drawn from one camera

Pair = tuple[float, float]


class Band:
    """A rectangle of a view, as tiles. Nothing here depends on the camera, so a flight keeps it.

    Its points are as seen after the camera has taken `hops` steps of `hop`, a distance across and down.
    """

    def __init__(
        self, surface: Surface, view: View, rows: range, columns: range, device: torch.device, hops: int, hop: Pair
    ) -> None:
        self.surface, self.hops, self.hop = surface, hops, hop
        self.top, self.bottom, self.width = rows.start, rows.stop, len(columns)
        self.place = slice(None), slice(rows.start, rows.stop), slice(columns.start, columns.stop)
        self.rows, self.columns = -(-len(rows) // TILE), -(-len(columns) // TILE)
        left, above = (hops * length * _pixels_per_unit(view) for length in hop)
        x = torch.arange(self.columns * TILE + 2, device=device) + (columns.start - 0.5 - left)
        y = torch.arange(self.rows * TILE + 2, device=device) + (rows.start - 0.5 - above)
        self.homogeneous = view.homogeneous(*torch.meshgrid(x, y, indexing="xy"))  # with an apron of one pixel
        self.rim = view.rim(self.homogeneous)
        points = to_points(self.homogeneous)
        self.points = self.tile(points[:, 1:-1, 1:-1])
        across = surface.squared_step(points[:, 1:-1, :-2], points[:, 1:-1, 2:])
        down = surface.squared_step(points[:, :-2, 1:-1], points[:, 2:, 1:-1])
        self.sizes = self.tile((across + down)[None] / 8)[0]  # the mean square of each pixel's sides

    @cached_property
    def bounds(self) -> Tensor:
        """Over a tile, the homogeneous point is a plane plus a bounded rest: its middle, two slopes and that rest."""
        marks = self.homogeneous[:, 1:, 1:].unfold(1, TILE + 1, TILE).unfold(2, TILE + 1, TILE)
        marks = marks[..., :: TILE // 2, :: TILE // 2].flatten(1, 2).cpu().double()
        middle, ramp = marks[..., 1, 1], torch.arange(-1.0, 2)
        right, below = (marks[..., 1, 2] - marks[..., 1, 0]) / 2, (marks[..., 2, 1] - marks[..., 0, 1]) / 2
        plane = middle[..., None, None] + right[..., None, None] * ramp + below[..., None, None] * ramp[:, None]
        return torch.stack([middle, right, below, (marks - plane).abs().amax((2, 3))]).float()

    def tile(self, picture: Tensor) -> Tensor:
        """(C, h, w) as (C, tiles, TILE²)."""
        return picture.unfold(1, TILE, TILE).unfold(2, TILE, TILE).reshape(len(picture), -1, TILE**2)

    def untile(self, values: Tensor) -> Tensor:
        return self.crop(values.view(-1, self.rows, self.columns, TILE, TILE).transpose(2, 3).flatten(3).flatten(1, 2))

    def crop(self, picture: Tensor) -> Tensor:
        return picture[..., : self.bottom - self.top, : self.width]


def _pixels_per_unit(view: View) -> float:
    """Along the middle of a band view."""
    return view.canvas.unit * view.zoom * 2 / math.pi


def _stretches(view: View) -> Iterator[tuple[range, range, int, Pair]]:
    """Rows, columns, hops and hop. float32 cannot hold far places, so a long band view is drawn a stretch at a time."""
    height, width = view.canvas.height, view.canvas.width
    if view.projection is not band:
        yield range(height), range(width), 0, (0, 0)
        return
    length, step = max(height, width), max(STRETCH * _pixels_per_unit(view), TILE)
    hop, most = step / _pixels_per_unit(view), math.ceil(length / 2 / step - 0.5)
    for hops in sorted(range(-most, most + 1), key=abs):
        first, last = (min(max(round(length / 2 + (hops + side) * step), 0), length) for side in (-0.5, 0.5))
        if height > width:
            yield range(first, last), range(width), hops, (0, hop)
        else:
            yield range(height), range(first, last), hops, (hop, 0)


def bands(surface: Surface, view: View, device: torch.device) -> Iterator[Band]:
    """Those with fewer hops come first."""
    for rows, columns, hops, hop in _stretches(view):
        step = max(1, BAND_PIXELS // max(len(columns), 1) // TILE) * TILE
        for top in range(0, len(rows) if columns else 0, step):
            yield Band(surface, view, rows[top : top + step], columns, device, hops, hop)


def moved(matrices: Tensor, points: Tensor) -> Tensor:
    """(3, tiles, n) points under a matrix for each tile, or one for all. A GPU may round a matrix product to ten bits."""
    columns = matrices.to(points).permute(2, 1, 0)[..., None]
    return (columns[0] * points[0]).addcmul_(columns[1], points[1]).addcmul_(columns[2], points[2])


@dataclass
class Sight:
    """Some tiles of a band, as one camera sees them."""

    band: Band
    tiles: Tensor
    camera: Tensor  # takes `points` to the field's

    def __post_init__(self) -> None:
        self.points, self.sizes = self.band.points, self.band.sizes

    def meeting(self, centres: Tensor, reaches: Tensor) -> Tensor:
        """(K, tiles) which tiles may come within reach of (3, K) centres."""
        surface, (middle, right, below, rest) = self.band.surface, self._bounds
        # Being within reach is linear in the homogeneous point, also at the rim, where tiles are endless.
        x, y, t = surface.invert(self.camera) @ centres
        test = torch.stack([x, y, surface.curvature * t, -surface.curvature * surface.cos(reaches)], 1).float()
        return (test @ right).abs_().add_((test @ below).abs_()).addmm_(test, middle).addmm_(test.abs(), rest) > 0

    @cached_property
    def _bounds(self) -> Tensor:
        return self.band.bounds[..., self.tiles]


class FoldedSight:
    """The same tiles, carried into a group's region. Neighbours on the screen may land far apart there."""

    def __init__(
        self,
        band: Band,
        tiles: Tensor,
        camera: Tensor,
        group: Group,
        regroup: bool,
        chunk: int,
        poll: Callable[[], None],
    ) -> None:
        """`regroup` sorts the pixels into new tiles, by where they landed."""
        device, self.surface, self.camera = band.points.device, band.surface, torch.eye(3, dtype=torch.float64)
        self.tiles, tiles = torch.arange(len(tiles)), tiles.to(device)
        self.pixels = tiles[:, None] * TILE**2 + torch.arange(TILE**2, device=device)  # their places in the band
        self.points, self.sizes = band.points.index_select(1, tiles), band.sizes.index_select(0, tiles)
        self.shades = torch.zeros_like(self.pixels)
        for points, shades in zip(self.points.split(chunk, 1), self.shades.split(chunk), strict=True):
            poll()
            points[:], words = group.fold(moved(camera[None], points))
            shades[:] = words.shades()
        if regroup and len(tiles):
            order = self._order().view_as(self.pixels)
            self.points = self.points.flatten(1)[:, order]
            self.pixels, self.sizes, self.shades = (v.take(order) for v in (self.pixels, self.sizes, self.shades))

    def _order(self) -> Tensor:
        """Cell by cell, to and fro along the rows of a grid that has about a cell for each tile."""
        cells = min(math.isqrt(len(self.tiles)) + 1, 128)
        column, row = (
            ((v - v.min()) * ((cells - 0.5) / (v.max() - v.min() + 1e-9))).short().flatten()
            for v in self.surface.log(self.points)
        )
        return (row * cells + torch.where(row % 2 > 0, cells - 1 - column, column)).argsort(stable=True)

    @cached_property
    def _balls(self) -> tuple[Tensor, Tensor]:
        """A point of each tile, and how far the others are from it."""
        middles = self.points[..., TILE**2 // 2 + TILE // 2, None]
        return middles[..., 0].cpu(), self.surface.between(middles, self.points).amax(1).cpu() + 0.01

    def meeting(self, centres: Tensor, reaches: Tensor) -> Tensor:
        middles, radii = self._balls
        return self.surface.distances(centres.float(), middles) < reaches[:, None] + radii
