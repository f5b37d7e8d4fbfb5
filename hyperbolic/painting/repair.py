"""Stage B (Section 3.3): repaint the junctions in windows of their own, and attach those to the surface."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from scipy.ndimage import distance_transform_edt
from torch import Tensor

from ...ops.canvas import Canvas
from ...ops.noise import Noise, Purpose
from ...ops.resample import smoothstep
from ..covers.cover import Cover
from ..covers.layout import SIZE_STEP
from ..field import WEIGHT_CELLS, Field, Window, halvings, to_bytes
from ..viewing.bands import bands
from ..viewing.projections import View, exponential
from ..viewing.render import draw_band
from .junctions import THRESHOLD, USABLE, junction_mask, plan_repairs, square_distance
from .lattice import flat_lattice
from .sampling import Painter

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
        """(WEIGHT_CELLS, WEIGHT_CELLS) the share of the repair's noise level that each place is repainted from.

        A hard edge would let the model erase half a motif and leave the other half. With a ramp,
        a motif that reaches out of the mask keeps its shape, and is only sharpened.
        """
        cover, frame = self.cover, self.cover.frames[window]
        grid = cover.surface.grid(cover.half_width, WEIGHT_CELLS)
        _, frames, itself = cover.around(window, 3 * cover.half_width)
        out = square_distance(cover, frames.float(), grid.float()).view(-1, WEIGHT_CELLS, WEIGHT_CELLS)
        own = out[itself]
        mine = junction_mask(self.field, frame, grid, cover.half_width, self.threshold).view_as(own) & (
            own == out.amin(0)
        )
        if not (self.in_sequence and mine.any()):
            return mine.float()
        away = torch.from_numpy(distance_transform_edt(~mine)).float() * (2 / WEIGHT_CELLS)
        return torch.minimum(1 - away / RAMP, (1 - own) / (1 - USABLE)).clamp(0, 1)

    def waves(self) -> list[list[int]]:
        """Groups that do not touch, and so can be sampled together: the model and VAE swap once per group."""
        if not self.in_sequence:
            return [list(range(len(self.cover.frames)))]
        wave_of: dict[int, int] = {}
        for i, frame in enumerate(self.cover.frames):
            taken = {wave_of.get(j) for j in self.cover.near(frame, 2.3 * self.cover.half_width)[0].tolist()}
            wave_of[i] = next(wave for wave in range(len(taken) + 1) if wave not in taken)
        return [[i for i in wave_of if wave_of[i] == wave] for wave in sorted(set(wave_of.values()))]

    def require_fit(self, free_memory: int) -> None:
        memory = len(self.cover.frames) * self.size**2 * 5
        if memory > free_memory:
            raise ValueError(
                f"The repair needs {len(self.cover.frames):,} windows and {memory / 1e9:.1f} GB, and {free_memory / 1e9:.1f} GB "
                "is free. Raise threshold, or lower window_scale."
            )

    def evaluations_per_step(self) -> int:
        tile = self.field.window_size
        return len(self.cover.frames) * len(flat_lattice(1, self.size // 16, tile // 16).index)


def plan_repair(
    field: Field, painter: Painter, scale: float = 1, threshold: float = THRESHOLD, in_sequence: bool = True
) -> Repair:
    if not len(field.cover.frames):
        raise ValueError(
            "field is a tiling or a finished picture, which has no junctions to repair. Connect it straight to a render or viewer node."
        )
    first = field.windows[0]
    size = round(first.size * scale / SIZE_STEP) * SIZE_STEP
    half_width = first.half_width * size / first.size
    if field.surface.curvature > 0 and half_width > math.pi / 2:
        raise ValueError(f"window_scale {scale:g} makes repair windows wider than half the sphere. Lower it.")
    if 2 * half_width > field.space.group.clearance(field.frames) + 1e-6:
        raise ValueError(f"window_scale {scale:g} makes repair windows wider than the field's repeat. Lower it.")
    return Repair(field, plan_repairs(field, half_width, threshold, painter.poll), size, threshold, in_sequence)


def window_picture(
    field: Field, frame: Tensor, half_width: float, size: int, device: torch.device, poll: Callable[[], None]
) -> tuple[Tensor, Tensor]:
    """The (3, size, size) picture in a window's own chart, and where the field has any."""
    view = View(exponential(field.surface), Canvas(size, size), 1 / half_width)
    colours, known = zip(
        *(draw_band(field, band, frame, poll, whole=True) for band in bands(field.surface, view, device)), strict=True
    )
    return torch.cat(colours, 1)[:3], torch.cat(known)


def repair_field(repair: Repair, painter: Painter, seed: int) -> Field:
    field, cover = repair.field, repair.cover
    side, cells = repair.size // painter.stride, field.window_size // painter.stride
    for wave in filter(None, repair.waves()):
        latents, masks, opacities = [], [], []
        for i in wave:
            picture, known = window_picture(
                field, cover.frames[i], cover.half_width, repair.size, painter.device, painter.poll
            )
            mask = repair.freedom(i)[None]
            latents.append(painter.encode(picture[None])[0])
            # Beyond the field there is nothing to keep, so the model may invent context there.
            masks.append(
                torch.maximum(F.adaptive_max_pool2d(mask, side), 1 - F.adaptive_avg_pool2d(known[None].cpu(), side))
            )
            # The patch fades out where it is all but unchanged, so that the fade cannot ghost.
            opacities.append(smoothstep(mask[0] * 3 - 0.1))
        lattice = flat_lattice(len(wave), side, cells)
        start = torch.stack(latents)
        noise = Noise(seed, wave).like(start, Purpose.REPAIR)
        centres = cover.centres[:, wave].repeat_interleave(len(lattice.index) // len(wave), 1)
        flat = (v.transpose(0, 1).flatten(1) for v in (noise, start, torch.stack(masks)))
        repaired = painter.sample(lattice, centres, *flat).view(-1, len(wave), side, side).transpose(0, 1)
        field = field.painted(
            [
                Window(
                    cover.frames[i],
                    cover.half_width,
                    halvings(to_bytes(painter.decode(latent[None])[0])),
                    to_bytes(opacity),
                    True,
                )
                for i, latent, opacity in zip(wave, repaired, opacities, strict=True)
            ]
        )
    return field
