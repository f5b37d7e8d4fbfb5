"""Views of a field, a band of rows at a time.

The screen is cut into small tiles, and each tile is paired with the windows that may show in it.
Pairs whose windows are needed at the same resolution go through the resampler together, so the
time depends on the pixels drawn and hardly on the number of windows. Cameras and the group's fold
are isometries, so a pixel's size on the surface is known from the projection alone.
"""

import math
from collections.abc import Callable, Iterable, Iterator

import torch
from torch import Tensor

from ...ops.footprints import Footprints
from ...ops.resample import Pyramid, accumulate, chunk_size, interpolate, turn_hue
from ..field import LEVELS, WEIGHT_CELLS, Field, Window, inside, window_position, with_channels
from ..space.space import Space
from .bands import TILE, Band, FoldedSight, Sight, moved
from .cameras import FARTHEST, travelled
from .projections import edge_coverage

TEXELS = 1.5  # as in the resampler, but few enough that four taps never alias
STACK_TEXELS = 1 << 20
STACK_WINDOWS = 64  # rows of a stack are addressed in float32, which limits its height


def _pairs(field: Field, sight: Sight | FoldedSight) -> Tensor:
    """(2, P) numbers of the windows' copies and of tiles that may overlap."""
    windows, frames = field.placements
    reaches = torch.tensor([window.reach for window in field.windows])[windows]
    found = []
    for some in torch.arange(len(reaches)).split(32):
        copy, tile = sight.meeting(frames[some, :, 2].T, reaches[some]).nonzero().T
        found.append(torch.stack([some[copy], sight.tiles[tile]]))
    return torch.cat(found, 1)


class _Stack(Pyramid):
    """Windows of one size, one below the other. Only the halvings that are read are ever converted."""

    def __init__(self, windows: list[Window], channels: int, device: torch.device) -> None:
        self.windows, self.channels, self.device, self.levels = windows, channels, device, {}

    def make(self, level: int) -> Tensor:
        if level >= LEVELS:
            return super().make(level)
        pixels = [with_channels(window.levels[level], self.channels) for window in self.windows]
        return torch.cat(pixels, 1).to(self.device).float()


def _draw(field: Field, sight: Sight | FoldedSight, copy: Tensor, tile: Tensor, total: Tensor) -> None:
    """Add some pairs' weighted colour, in bytes, and their weight to (channels + 1, tiles, TILE²) totals."""
    device, (owners, frames) = total.device, field.placements
    members, slot = owners[copy].unique_consecutive(return_inverse=True)
    windows = [field.windows[i] for i in members.tolist()]
    count, side = len(windows), windows[0].size
    matrices = field.surface.invert(frames[copy]) @ sight.camera
    half_widths = torch.tensor([w.half_width for w in windows])[slot, None].to(device)
    slot, tile = slot[:, None].to(device), tile.to(device)
    x, y = window_position(field.surface, moved(matrices, sight.points.index_select(1, tile)), half_widths)
    weights = torch.cat([w.weight for w in windows]).to(device)[None].float()
    row = y.clamp(0.5 / WEIGHT_CELLS, 1 - 0.5 / WEIGHT_CELLS).add_(slot).div_(count)
    weight = interpolate(weights, x, row)[0].mul_(inside(x, y))
    # No footprint may spill far into the next window of the stack.
    sizes = sight.sizes.index_select(0, tile).mul_((side / 2 / half_widths).square()).clamp_(max=side**2 / 4)
    centres = torch.stack([x, y.add_(slot)]).mul_(side).flatten(1)
    footprints = Footprints(centres, sizes.flatten(), None, (weight > 0).flatten())
    colour = weight.new_zeros(field.channels, weight.numel())
    rungs = footprints.rungs(footprints.size / TEXELS**2, eight=False)
    accumulate(_Stack(windows, field.channels, device), footprints.taps((count * side, side), rungs), colour)
    total[:-1].index_add_(1, tile, colour.view(-1, *weight.shape).mul_(weight))
    total[-1].index_add_(0, tile, weight)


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


def _blend(field: Field, sight: Sight | FoldedSight, poll: Callable[[], None]) -> Tensor:
    """(channels + 1, tiles, TILE²) the windows' mean colour, and 1 where any was found."""
    device = sight.points.device
    copy, tile = _pairs(field, sight)
    total = sight.sizes.new_zeros(field.channels + 1, *sight.sizes.shape)
    most, finest = chunk_size(device) // TILE**2, sight.sizes.amin(1).sqrt().cpu()
    for batch in _batches(field, field.placements[0][copy], finest[tile], most):
        for pairs in zip(copy[batch].split(most), tile[batch].split(most), strict=True):
            poll()
            _draw(field, sight, *pairs, total)
    # Where no window was found, the faint mean colour is all there is.
    total[:-1].add_(field.mean_colour.to(device)[:, None, None], alpha=1e-6).div_((total[-1] + 1e-6).mul_(255))
    total[-1].sign_()
    return total.clamp_(0, 1)


def draw_band(
    field: Field, band: Band, camera: Tensor, poll: Callable[[], None], whole: bool = False
) -> tuple[Tensor, Tensor]:
    """(channels, h, w) colour, multiplied by any alpha, and (h, w) coverage.

    `whole` shows the windows beyond the field's edge too.
    """
    group, edge = field.space.group, band.rim
    if min(field.space.bounds) < math.inf and not whole:
        edge = field.space.margin(torch.cat([moved(camera[None], band.homogeneous[:3]), band.homogeneous[3:]]))
    coverage = edge_coverage(edge)
    tiles = band.tile(coverage[None])[0].amax(1).nonzero().flatten().cpu()
    if field.surface.curvature and not group.repeats:
        values = _blend(field, Sight(band, tiles, camera), poll)
    else:
        regroup, chunk = group.repeats and len(field.placements[0]) > 1, chunk_size(edge.device) // TILE**2
        sight = FoldedSight(band, tiles, camera, group, regroup, chunk, poll)
        blended = _blend(field, sight, poll)
        if group.colours > 1:
            blended[:3] = turn_hue(blended[:3], sight.shades / group.colours)
        values = blended.new_zeros(len(blended), band.sizes.numel())
        values.index_copy_(1, sight.pixels.flatten(), blended.flatten(1))
    values = band.untile(values.view(len(values), -1, TILE**2))
    return values[:-1], values[-1] if whole else band.crop(coverage)


def render(field: Field, screen: Iterable[Band], camera: Tensor, out: Tensor, poll: Callable[[], None]) -> Tensor:
    """Fill (4, H, W) with the picture over black, and its opacity, which is 0 where the field ends."""
    cameras = {0: camera}
    for band in screen:
        if band.hops not in cameras:
            way = 1 if band.hops > 0 else -1
            cameras[band.hops] = _hopped(field.space, cameras[band.hops - way], *(way * v for v in band.hop))
        colour, coverage = draw_band(field, band, cameras[band.hops], poll)
        part = out[band.place]
        part[3] = coverage
        part[: len(colour)] = colour * coverage
    return out


def _hopped(space: Space, camera: Tensor, x: float, y: float) -> Tensor:
    """The camera further along a band view. Once a finite field is far behind, it need go no further."""
    if space.group.repeats:
        units = math.ceil(math.hypot(x, y))
        return travelled(space.group, camera, x / units, y / units, units)
    further = camera @ space.surface.step(x, y)
    return further if space.surface.away(further[:, 2]) < 2 * FARTHEST else camera
