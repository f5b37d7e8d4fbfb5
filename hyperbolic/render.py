"""Views of a field, a band of rows at a time.

The screen is cut into small tiles, and each tile is paired with the windows that may show in it.
Pairs whose windows are needed at the same resolution go through the resampler together, so the
time depends on the pixels drawn and hardly on the number of windows. Cameras and the tiling's fold
are isometries, so a pixel's size on the surface is known from the projection alone.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

import torch
from torch import Tensor

from ..ops.resample import TEXELS, Footprints, Pyramid, accumulate, chunk_size, interpolate
from .field import LEVELS, WEIGHT_CELLS, Field, inside, window_position
from .projections import View, edge_coverage, to_points
from .surface import Surface

TILE = 16
BAND_PIXELS = 1 << 22
STACK_TEXELS = 1 << 24
STACK_WINDOWS = 64  # rows of a stack are addressed in float32, which limits its height


class Band:
    """Rows of a view, as tiles. Nothing here depends on the camera, so a flight keeps it."""

    def __init__(self, surface: Surface, view: View, top: int, bottom: int, device: torch.device) -> None:
        self.top, self.bottom, self.width = top, bottom, view.canvas.width
        self.rows, self.columns = -(-(bottom - top) // TILE), -(-self.width // TILE)
        x = torch.arange(self.columns * TILE + 2, device=device) - 0.5
        y = torch.arange(self.rows * TILE + 2, device=device) + (top - 0.5)
        self.homogeneous = view.homogeneous(*torch.meshgrid(x, y, indexing="xy"))  # with an apron of one pixel
        points = to_points(self.homogeneous)
        self.points = self.tile(points[:, 1:-1, 1:-1])
        across = surface.squared_step(points[:, 1:-1, :-2], points[:, 1:-1, 2:])
        down = surface.squared_step(points[:, :-2, 1:-1], points[:, 2:, 1:-1])
        self.sizes = self.tile((across + down)[None] / 8)[0]  # the mean square of each pixel's sides
        self.finest = self.sizes.amin(1).sqrt().cpu()
        # Over a tile, the homogeneous point is a plane plus a bounded rest.
        marks = self.homogeneous[:, 1:, 1:].unfold(1, TILE + 1, TILE).unfold(2, TILE + 1, TILE)
        marks = marks[..., :: TILE // 2, :: TILE // 2].flatten(1, 2).cpu().double()
        middle, ramp = marks[..., 1, 1], torch.arange(-1.0, 2)
        right, below = (marks[..., 1, 2] - marks[..., 1, 0]) / 2, (marks[..., 2, 1] - marks[..., 0, 1]) / 2
        plane = middle[..., None, None] + right[..., None, None] * ramp + below[..., None, None] * ramp[:, None]
        self.bounds = torch.stack([middle, right, below, (marks - plane).abs().amax((2, 3))]).float()

    def tile(self, picture: Tensor) -> Tensor:
        """(C, h, w) as (C, tiles, TILE²)."""
        return picture.unfold(1, TILE, TILE).unfold(2, TILE, TILE).reshape(len(picture), -1, TILE**2)

    def untile(self, values: Tensor) -> Tensor:
        return self.crop(values.view(-1, self.rows, self.columns, TILE, TILE).transpose(2, 3).flatten(3).flatten(1, 2))

    def crop(self, picture: Tensor) -> Tensor:
        return picture[..., : self.bottom - self.top, : self.width]


def bands(surface: Surface, view: View, device: torch.device) -> Iterator[Band]:
    rows = max(1, BAND_PIXELS // view.canvas.width // TILE) * TILE
    for top in range(0, view.canvas.height, rows):
        yield Band(surface, view, top, min(top + rows, view.canvas.height), device)


def _pairs(field: Field, band: Band, tiles: Tensor, camera: Tensor) -> Tensor:
    """(2, P) numbers of windows and tiles that may overlap."""
    if field.tiling:
        return torch.stack([torch.zeros_like(tiles), tiles])
    surface, (middle, right, below, rest) = field.surface, band.bounds[..., tiles]
    centres = surface.invert(camera) @ field.frames[:, :, 2].T
    reaches = torch.tensor([window.reach for window in field.windows])
    # Being within a window's reach is linear in the homogeneous point, also at the rim, where tiles are endless.
    tests = surface.curvature * torch.cat([surface.lower(centres), -surface.cos(reaches)[None]]).T.float()
    found = []
    for some in torch.arange(len(reaches)).split(32):
        test = tests[some]
        most = (test @ right).abs_().add_((test @ below).abs_()).addmm_(test, middle).addmm_(test.abs(), rest)
        window, tile = (most > 0).nonzero().T
        found.append(torch.stack([some[window], tiles[tile]]))
    return torch.cat(found, 1)


class _Stack:
    """Windows of one size, one below the other, as a single source for the resampler."""

    def __init__(self, field: Field, members: list[int], level: int, camera: Tensor, device: torch.device) -> None:
        windows = [field.windows[i] for i in members]
        self.field, self.count, self.side = field, len(windows), windows[0].size >> level
        self.pixels = Pyramid(torch.cat([w.levels[level] for w in windows], 1).to(device).float())
        self.weights = torch.cat([w.weight for w in windows]).to(device)[None].float()
        self.transforms = (field.surface.invert(field.frames[members]) @ camera).float().to(device)
        self.half_widths = torch.tensor([w.half_width for w in windows], device=device)[:, None]

    def draw(self, band: Band, slot: Tensor, tile: Tensor, total: Tensor) -> None:
        """Add the pairs' weighted colour, in bytes, and their weight to (4, tiles, TILE²) totals."""
        (x, y, t), matrix = band.points[:, tile], self.transforms[slot].permute(2, 1, 0)[..., None]
        local = (matrix[0] * x).addcmul_(matrix[1], y).addcmul_(matrix[2], t)
        if self.field.tiling:
            local = self.field.tiling.fold(local)
        x, y = window_position(self.field.surface, local, self.half_widths[slot])
        sizes = band.sizes[tile].mul_((self.side / 2 / self.half_widths[slot]).square()).flatten()
        if self.field.tiling:
            weight = torch.ones_like(x)
        else:
            row = y.clamp(0.5 / WEIGHT_CELLS, 1 - 0.5 / WEIGHT_CELLS).add_(slot[:, None]).div_(self.count)
            weight = interpolate(self.weights, x, row)[0].mul_(inside(x, y))
        centres = torch.stack([x, y.add_(slot[:, None])]).mul_(self.side).flatten(1)
        # No footprint may spill far into the next window of the stack.
        footprints = Footprints(centres, sizes.clamp_(max=self.side**2 / 4), None, (weight > 0).flatten())
        taps = footprints.taps((self.count * self.side, self.side), footprints.rungs())
        total[:3].index_add_(1, tile, accumulate(self.pixels, taps, len(sizes)).view(3, *weight.shape).mul_(weight))
        total[3].index_add_(0, tile, weight)


def draw_band(
    field: Field, band: Band, camera: Tensor, poll: Callable[[], None], whole: bool = False
) -> tuple[Tensor, Tensor]:
    """(3, h, w) colour and (h, w) coverage. `whole` shows the windows beyond the field's radius too."""
    device, edge = band.points.device, band.homogeneous[3]
    if math.isfinite(field.radius) and not whole:
        edge = edge * math.cosh(field.radius) - torch.tensordot(camera[2].to(edge), band.homogeneous[:3], 1).abs_()
    coverage = edge_coverage(edge)
    window, tile = _pairs(field, band, band.tile(coverage[None])[0].amax(1).nonzero().flatten().cpu(), camera)
    finest = torch.full((len(field.windows),), math.inf).scatter_reduce_(0, window, band.finest[tile], "amin").tolist()
    groups = defaultdict(list)
    for i in window.unique().tolist():
        size = field.windows[i].size
        texels = finest[i] * size / (2 * field.windows[i].half_width) / TEXELS
        groups[size, min(int(math.log2(max(texels, 1))), LEVELS - 1)].append(i)
    total = coverage.new_zeros(4, *band.sizes.shape)
    for (size, level), group in groups.items():
        for members in torch.tensor(group).split(max(1, min(STACK_TEXELS // (size >> level) ** 2, STACK_WINDOWS))):
            stack = _Stack(field, members.tolist(), level, camera, device)
            for pairs in torch.isin(window, members).nonzero().flatten().split(chunk_size(device) // TILE**2):
                poll()
                stack.draw(band, torch.searchsorted(members, window[pairs]).to(device), tile[pairs].to(device), total)
    # Where no window was found, the faint mean colour is all there is.
    colour = total[:3].add_(field.mean_colour.to(device)[:, None, None], alpha=1e-6).div_((total[3] + 1e-6).mul_(255))
    return band.untile(colour.clamp_(0, 1)), band.untile(total[3])[0].gt(0).float() if whole else band.crop(coverage)


def render(field: Field, screen: Iterable[Band], camera: Tensor, out: Tensor, poll: Callable[[], None]) -> Tensor:
    """Fill (4, H, W) with colour, black where the field ends, and coverage."""
    for band in screen:
        colour, coverage = draw_band(field, band, camera, poll)
        out[:3, band.top : band.bottom], out[3, band.top : band.bottom] = colour * coverage, coverage
    return out
