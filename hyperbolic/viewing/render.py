"""Views of a field, a band of rows at a time.

The screen is cut into small tiles, and each tile is paired with the windows that may show in it.
Pairs whose windows are needed at the same resolution go through the resampler together, so the
time depends on the pixels drawn and hardly on the number of windows. Cameras and the tiling's fold
are isometries, so a pixel's size on the surface is known from the projection alone.
"""

import math
from collections.abc import Callable, Iterable, Iterator

import torch
from torch import Tensor

from ...ops.resample import Footprints, Pyramid, accumulate, chunk_size, interpolate
from ..field import LEVELS, WEIGHT_CELLS, Field, Window, inside, window_position
from ..space.surface import Surface
from .projections import View, edge_coverage, to_points

TILE = 16
TEXELS = 1.5  # as in the resampler, but few enough that four taps never alias
BAND_PIXELS = 1 << 21
STACK_TEXELS = 1 << 20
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


class _Stack(Pyramid):
    """Windows of one size, one below the other. Only the halvings that are read are ever converted."""

    def __init__(self, windows: list[Window], device: torch.device) -> None:
        self.windows, self.device, self.levels = windows, device, {}

    def make(self, level: int) -> Tensor:
        if level >= LEVELS:
            return super().make(level)
        return torch.cat([window.levels[level] for window in self.windows], 1).to(self.device).float()


def _draw(field: Field, band: Band, camera: Tensor, window: Tensor, tile: Tensor, total: Tensor) -> None:
    """Add some pairs' weighted colour, in bytes, and their weight to (4, tiles, TILE²) totals."""
    device, (members, slot) = total.device, window.unique_consecutive(return_inverse=True)
    windows = [field.windows[i] for i in members.tolist()]
    count, side = len(windows), windows[0].size
    matrices = (field.surface.invert(field.frames[members]) @ camera).float()[slot].to(device)
    half_widths = torch.tensor([w.half_width for w in windows])[slot, None].to(device)
    slot, tile = slot[:, None].to(device), tile.to(device)
    # Not a matrix product, which a GPU may be set to round to ten bits.
    (x, y, t), columns = band.points.index_select(1, tile), matrices.permute(2, 1, 0)[..., None]
    local = (columns[0] * x).addcmul_(columns[1], y).addcmul_(columns[2], t)
    x, y = window_position(field.surface, field.tiling.fold(local) if field.tiling else local, half_widths)
    if field.tiling:
        weight = torch.ones_like(x)
    else:
        weights = torch.cat([w.weight for w in windows]).to(device)[None].float()
        row = y.clamp(0.5 / WEIGHT_CELLS, 1 - 0.5 / WEIGHT_CELLS).add_(slot).div_(count)
        weight = interpolate(weights, x, row)[0].mul_(inside(x, y))
    # No footprint may spill far into the next window of the stack.
    sizes = band.sizes.index_select(0, tile).mul_((side / 2 / half_widths).square()).clamp_(max=side**2 / 4)
    centres = torch.stack([x, y.add_(slot)]).mul_(side).flatten(1)
    footprints = Footprints(centres, sizes.flatten(), None, (weight > 0).flatten())
    colour = weight.new_zeros(3, weight.numel())
    rungs = footprints.rungs(footprints.size / TEXELS**2, eight=False)
    accumulate(_Stack(windows, device), footprints.taps((count * side, side), rungs), colour)
    total[:3].index_add_(1, tile, colour.view(3, *weight.shape).mul_(weight))
    total[3].index_add_(0, tile, weight)


def _batches(field: Field, window: Tensor, finest: Tensor, most: int) -> Iterator[slice]:
    """Runs of pairs whose windows share a stack, small enough at its finest level to stay in the cache."""
    members, slot, counts = window.unique_consecutive(return_inverse=True, return_counts=True)
    pixels = torch.full((len(members),), math.inf).scatter_reduce_(0, slot, finest, "amin")
    start, end, stacked, size, side = 0, 0, 0, 0, 0.0
    for i, count, pixel in zip(members.tolist(), counts.tolist(), pixels.tolist(), strict=True):
        own = field.windows[i]
        needed = min(own.size, 2 * TEXELS * 2 * own.half_width / max(pixel, 1e-9))
        full = stacked == STACK_WINDOWS or (stacked + 1) * max(side, needed) ** 2 > STACK_TEXELS
        if stacked and (full or own.size != size or end + count - start > most):
            yield slice(start, end)
            start, stacked, side = end, 0, 0.0
        end, stacked, size, side = end + count, stacked + 1, own.size, max(side, needed)
    if stacked:
        yield slice(start, end)


def draw_band(
    field: Field, band: Band, camera: Tensor, poll: Callable[[], None], whole: bool = False
) -> tuple[Tensor, Tensor]:
    """(3, h, w) colour and (h, w) coverage. `whole` shows the windows beyond the field's radius too."""
    device, edge = band.points.device, band.homogeneous[3]
    if math.isfinite(field.radius) and not whole:
        edge = edge * math.cosh(field.radius) - torch.tensordot(camera[2].to(edge), band.homogeneous[:3], 1).abs_()
    coverage = edge_coverage(edge)
    window, tile = _pairs(field, band, band.tile(coverage[None])[0].amax(1).nonzero().flatten().cpu(), camera)
    total = coverage.new_zeros(4, *band.sizes.shape)
    most = chunk_size(device) // TILE**2
    for batch in _batches(field, window, band.finest[tile], most):
        for pairs in zip(window[batch].split(most), tile[batch].split(most), strict=True):
            poll()
            _draw(field, band, camera, *pairs, total)
    # Where no window was found, the faint mean colour is all there is.
    colour = total[:3].add_(field.mean_colour.to(device)[:, None, None], alpha=1e-6).div_((total[3] + 1e-6).mul_(255))
    return band.untile(colour.clamp_(0, 1)), band.untile(total[3])[0].gt(0).float() if whole else band.crop(coverage)


def render(field: Field, screen: Iterable[Band], camera: Tensor, out: Tensor, poll: Callable[[], None]) -> Tensor:
    """Fill (4, H, W) with colour, black where the field ends, and coverage."""
    for band in screen:
        colour, coverage = draw_band(field, band, camera, poll)
        out[:3, band.top : band.bottom], out[3, band.top : band.bottom] = colour * coverage, coverage
    return out
