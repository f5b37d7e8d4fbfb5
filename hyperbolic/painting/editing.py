"""Painting into a field that exists: what it lacks, a spot under a mask, or all of it again."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
import torch.nn.functional as F
from torch import Tensor

from ...ops.noise import Noise, Purpose
from ..covers.cover import Cover
from ..covers.layout import Layout
from ..field import WEIGHT_CELLS, Field, Window, to_bytes
from ..space.group import Group
from ..viewing.placing import Placed
from .lattice import surface_lattice
from .repaint import Painter, Repaint, opacity, ramp, window_picture
from .sampling import SHARPNESS, blender, shares

MARGIN = 0.375  # of a half-width: how far new paint blends into what is kept
MOST_EATEN = 0.15  # of a small picture's side, which that margin would otherwise all but replace
TRUSTED = 0.625  # of a half-width: how far from its window's centre a spot may reach
KNOWN = 0.995
MENDING = 0.72  # the noise level of a spot's second pass


@dataclass(frozen=True)
class Edit:
    """A plan: windows that share IDs, over a field."""

    field: Field
    cover: Cover
    wanted: Tensor  # (windows, n, n) 1 where paint is wanted, falling to 0 over the margin
    freedom: Tensor  # likewise, and 1 wherever there is nothing to keep
    is_repair: bool = False
    passes: int = 0  # how many came before

    def paint(
        self, painter: Painter, seed: int, known: float = 0.0, sharpness: float = SHARPNESS, agree: bool = False
    ) -> Field:
        """`known` is the freedom of the places that would otherwise be kept."""
        cover, freedom = self.cover, self.freedom.clamp(min=known)
        cells = self.field.window_size // painter.stride
        # Latents do not rotate, so each window sees what is kept through its own encoding.
        private = F.adaptive_max_pool2d(freedom, cells).flatten(1) == 0
        lattice = surface_lattice(cover, cells, sharpness, painter.poll, private)
        # A later edit with the same seed must not repeat this one's picture somewhere else.
        key = Purpose.FIELD, len(self.field.windows), self.passes
        noise = Noise(seed).like(torch.empty(1, painter.channels, lattice.size), *key)[0]
        blend = blender(cover, self.field.window_size, sharpness) if agree and cover.overlaps else None
        pictures = Repaint(cover, lattice, (lattice, cover), self.field, freedom, blend).pictures(painter, noise)
        patches = []
        for i, levels in enumerate(pictures):
            weight = shares(cover, i, sharpness) * (1 if known else opacity(self.wanted[i]))
            patches.append(Window(cover.frames[i], cover.half_width, levels, to_bytes(weight), self.is_repair))
        return self.field.painted(patches)

    def mending(self, painted: Field) -> "Edit":
        """A gentle second pass over the result. The first tears things at its edge, and this one reaches over them."""
        wider = (2 * self.wanted).clamp(max=1)
        return replace(self, field=painted, wanted=wider, freedom=wider, passes=self.passes + 1)


def _on_layout(field: Field, layout: Layout) -> Field:
    """The field in the layout's units: a flat one is fitted into the layout's rectangle."""
    if field.space.rectangle and layout.space.rectangle:
        field = field.scaled(min(a / b for a, b in zip(layout.space.rectangle, field.space.rectangle, strict=True)))
    ours, theirs = field.space.group.pairings, layout.space.group.pairings
    if field.surface != layout.surface or ours.shape != theirs.shape or not torch.allclose(ours, theirs, atol=1e-6):
        raise ValueError(
            "field and layout are on different surfaces, or repeat differently. Connect a layout of the field's own "
            "kind, or render the field and pass that picture through Escher Image to Field."
        )
    return field


def plan_filling(
    field: Field, layout: Layout, everything: bool, device: torch.device, poll: Callable[[], None]
) -> Edit:
    """The layout's windows that the field's missing places belong to, or all of them."""
    field, cover = _on_layout(field, layout), layout.cover
    grid, shape = cover.surface.grid(cover.half_width, WEIGHT_CELLS), (WEIGHT_CELLS, WEIGHT_CELLS)
    chosen, unknown, missing, kept_cells = [], [], [], 0
    for i, frame in enumerate(cover.frames):
        known = window_picture(field, frame, cover.half_width, WEIGHT_CELLS, device, poll)[1].cpu().flatten() > KNOWN
        known &= field.space.holds(frame @ grid)
        lacking, own = ~known & layout.space.holds(frame @ grid), cover.territory(i, grid)
        kept_cells += int((known & own).sum())
        if everything or (lacking & own).any():
            chosen.append(i)
            unknown.append(~known.view(shape))
            missing.append(lacking.view(shape))
    margin = min(MARGIN, MOST_EATEN * math.sqrt(kept_cells + 1) * 2 / WEIGHT_CELLS)
    wanted, freedom = torch.zeros(2, len(chosen), *shape)
    for i in range(len(chosen)):
        wanted[i] = ramp(missing[i], margin)
        freedom[i] = torch.maximum(wanted[i], unknown[i].float())
    kept = Field(layout.space, tuple(window.kept() for window in field.windows), layout.window_size)
    return Edit(kept, replace(cover, frames=cover.frames[chosen]), wanted, freedom)


def _spot_frames(group: Group, points: Tensor, reach: float, poll: Callable[[], None]) -> Tensor:
    """Few upright frames, such that each of (3, N) points has a copy within `reach` of one."""
    surface, points = group.surface, group.fold(points)[0]
    cells = (torch.stack(surface.log(points)) * (8 / reach)).round().long()
    cell = (cells[0] * 2**32 + cells[1]).unique(return_inverse=True)[1]
    one_each = torch.zeros(int(cell.max()) + 1, dtype=torch.long).scatter_(0, cell, torch.arange(len(cell)))
    waiting, chosen = surface.upright(points[:, one_each]), []
    while len(waiting):
        poll()
        index, frames = group.near(waiting, waiting[0], 2 * reach)
        centres = frames[:, :, 2].T
        # The candidates are all around the first point, so that a window can sit in the middle of a ring too.
        candidates = surface.grid(reach * 0.95, 15)
        candidates = candidates[:, surface.away(candidates) < reach * 0.95]
        distances = surface.distances(candidates, centres)
        inside = distances < reach
        best = int((inside.sum(1) - (distances * inside).amax(1) / (2 * reach)).argmax())
        chosen.append(group.fold(waiting[0] @ candidates[:, best])[0])
        waiting = waiting[~torch.isin(torch.arange(len(waiting)), index[inside[best]])]
    return surface.upright(torch.stack(chosen, 1))


def plan_spot(field: Field, mask: Placed) -> Edit:
    """Windows centred on a mask of 0 and 1, at the finest resolution that the field has."""
    if field.space.group.repeats and len(field.placements[0]) == 1:
        raise ValueError("field is a tiling. Repaint the picture that it was made from, and tile that again.")
    if not mask.marks.numel():
        raise ValueError(
            "mask marks no place of the field. Paint over the spot, and use the camera that the view was rendered with."
        )
    half_width = min(window.half_width * field.window_size / window.size for window in field.windows)
    half_width = min(half_width, field.space.group.clearance(field.frames) / 2, math.pi / 2)
    frames = _spot_frames(field.space.group, mask.camera @ mask.marks, TRUSTED * half_width, mask.poll)
    wanted = torch.stack([ramp(mask.marked(frame, half_width, WEIGHT_CELLS), MARGIN) for frame in frames])
    return Edit(field, Cover(field.space.group, frames, half_width), wanted, wanted, is_repair=True)
