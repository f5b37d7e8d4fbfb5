"""Stage B (Section 3.3): repaint the junctions in windows of their own, and attach those to the surface."""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from ...ops.noise import Noise, Purpose
from ..covers.cover import Cover
from ..covers.layout import SIZE_STEP
from ..field import WEIGHT_CELLS, Field, Window, to_bytes
from ..memory import Latents, needed
from .junctions import THRESHOLD, USABLE, junction_mask, plan_repairs, square_distance, worthwhile
from .lattice import Lattice, flat_lattice
from .repaint import Painter, Repaint, opacity, ramp

RAMP = 1.0  # of a half-width: how far beyond its junctions a repair's freedom fades


@dataclass(frozen=True)
class Repair:
    """A plan. In sequence, each repair sees and continues its neighbours'; otherwise each place has one owner."""

    field: Field
    cover: Cover
    size: int  # of a repair window, in pixels
    threshold: float
    in_sequence: bool

    def freedom(self, window: int) -> Tensor:
        """(WEIGHT_CELLS, WEIGHT_CELLS) the share of the repair's noise level that each place is repainted from."""
        cover, frame = self.cover, self.cover.frames[window]
        grid = cover.surface.grid(cover.half_width, WEIGHT_CELLS)
        _, frames, itself = cover.around(window, 3 * cover.half_width)
        out = square_distance(cover, frames.float(), grid.float()).view(-1, WEIGHT_CELLS, WEIGHT_CELLS)
        own = out[itself]
        mine = junction_mask(self.field, frame, grid, cover.half_width, self.threshold).view_as(own) & (
            own == out.amin(0)
        )
        freedom = (
            torch.minimum(ramp(mine, RAMP), (1 - own) / (1 - USABLE)).clamp(min=0) if self.in_sequence else mine.float()
        )
        if self.field.kept:
            freedom *= 1 - self.field.kept.opacity(frame, grid, math.sqrt(2) * cover.half_width).view_as(own)
        return freedom

    def waves(self) -> list[list[int]]:
        """Groups that do not touch, and so can be sampled together: the model and VAE swap once per group."""
        if not self.in_sequence:
            return [list(range(len(self.cover.frames)))]
        wave_of: dict[int, int] = {}
        for i, frame in enumerate(self.cover.frames):
            taken = {wave_of.get(j) for j in self.cover.near(frame, 2.3 * self.cover.half_width)[0].tolist()}
            wave_of[i] = next(wave for wave in range(len(taken) + 1) if wave not in taken)
        return [[i for i in wave_of if wave_of[i] == wave] for wave in sorted(set(wave_of.values()))]

    def memory(self, painter: Painter) -> int:
        together = max(map(len, self.waves()), default=0)
        latents = Latents(painter.channels, painter.stride, agreeing=False, masked=True)
        return needed(len(self.cover.frames) * self.size**2, together * self.size**2, latents)

    def evaluations_per_step(self) -> int:
        tile = min(self.field.window_size, self.size)
        return len(self.cover.frames) * len(flat_lattice(1, self.size // 16, tile // 16).index)


def plan_repair(
    field: Field, painter: Painter, scale: float = 1, threshold: float = THRESHOLD, in_sequence: bool = True
) -> Repair:
    if not len(field.cover.frames):
        raise ValueError(
            "field is a tiling or a finished picture, which has no junctions to repair. Connect it straight to a render or viewer node."
        )
    first = field.windows[field.sampled[0]]
    size = round(first.size * scale / SIZE_STEP) * SIZE_STEP
    half_width = first.half_width * size / first.size
    if field.surface.curvature > 0 and half_width > math.pi / 2:
        raise ValueError(f"window_scale {scale:g} makes repair windows wider than half the sphere. Lower it.")
    if 2 * half_width > field.space.group.clearance(field.frames) + 1e-6:
        raise ValueError(f"window_scale {scale:g} makes repair windows wider than the field's repeat. Lower it.")
    repairs = worthwhile(field, plan_repairs(field, half_width, threshold, painter.poll), threshold, painter.poll)
    return Repair(field, repairs, size, threshold, in_sequence)


def _tiles(cover: Cover, side: int, cells: int) -> tuple[Lattice, Cover]:
    """The model's windows within repair windows of `side` cells, and where they lie."""
    lattice = flat_lattice(len(cover.frames), side, cells)
    corners = lattice.index[:, 0]
    u, v = (
        ((start.double() + cells / 2) * 2 / side - 1) * cover.half_width
        for start in (corners % side, corners // side % side)
    )
    frames = cover.frames[corners // side**2] @ cover.surface.translation(cover.surface.exp(u, v))
    return lattice, Cover(cover.group, frames, cover.half_width * cells / side)


def repair_field(repair: Repair, painter: Painter, seed: int) -> Field:
    field = repair.field
    side, cells = repair.size // painter.stride, field.window_size // painter.stride
    for wave in filter(None, repair.waves()):
        cover, freedom = (
            replace(repair.cover, frames=repair.cover.frames[wave]),
            torch.stack([repair.freedom(i) for i in wave]),
        )
        repaint = Repaint(
            cover, flat_lattice(len(wave), side, side), _tiles(cover, side, min(cells, side)), field, freedom
        )
        noise = Noise(seed, wave).like(torch.empty(1, painter.channels, side, side), Purpose.REPAIR)
        pictures = repaint.pictures(painter, noise.transpose(0, 1).flatten(1))
        patches = zip(cover.frames, pictures, opacity(freedom), strict=True)
        field = field.painted(
            [Window(frame, cover.half_width, levels, to_bytes(weight), True) for frame, levels, weight in patches]
        )
    return field
