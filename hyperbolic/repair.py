"""Stage B (Section 3.3): repaint the junctions in windows of their own, and attach those to the surface."""

import math
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from ..ops.canvas import Canvas
from ..ops.noise import Noise, Purpose
from ..ops.resample import smoothstep
from .field import WEIGHT_CELLS, Field, Window, halvings, to_bytes
from .junctions import THRESHOLD, junction_mask, plan_repairs, square_distance
from .lattice import flat_lattice
from .layout import SIZE_STEP, Cover
from .projections import View, exponential
from .render import bands, draw_band
from .sampling import Painter

OVERLAP = 0.25  # of a half-width: how far a repair reaches into its neighbours'
EDGE = 0.95  # repairs stop this far out in their window


@dataclass(frozen=True)
class Repair:
    """A plan. In sequence, each repair sees and continues its neighbours'; otherwise each place has one owner."""

    field: Field
    cover: Cover
    size: int  # of a repair window, in pixels
    threshold: float
    in_sequence: bool

    def mask(self, window: int) -> Tensor:
        """(WEIGHT_CELLS, WEIGHT_CELLS) the places that a repair window repaints."""
        cover, frame = self.cover, self.cover.frames[window]
        grid = cover.surface.grid(cover.half_width, WEIGHT_CELLS)
        near, frames = cover.near(frame, 3 * cover.half_width)
        out = square_distance(cover, frames.float(), grid.float())
        own = out[near == window][0]
        mine = (own <= out.amin(0) + (OVERLAP if self.in_sequence else 0)) & (own < EDGE)
        return (mine & junction_mask(self.field, frame, grid, cover.half_width, self.threshold)).view(WEIGHT_CELLS, -1)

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
        tile = self.field.windows[0].size
        return len(self.cover.frames) * len(flat_lattice(1, self.size // 16, tile // 16).index)


def plan_repair(
    field: Field, painter: Painter, scale: float = 1, threshold: float = THRESHOLD, in_sequence: bool = True
) -> Repair:
    if field.tiling:
        raise ValueError(
            "field is a tiling, which has no junctions to repair. Connect it straight to a render or viewer node."
        )
    first = field.windows[0]
    size = round(first.size * scale / SIZE_STEP) * SIZE_STEP
    half_width = first.half_width * size / first.size
    if field.surface.curvature > 0 and half_width > math.pi / 2:
        raise ValueError(f"window_scale {scale:g} makes repair windows wider than half the sphere. Lower it.")
    return Repair(field, plan_repairs(field, half_width, threshold, painter.poll), size, threshold, in_sequence)


def window_picture(
    field: Field, frame: Tensor, half_width: float, size: int, painter: Painter
) -> tuple[Tensor, Tensor]:
    """The (3, size, size) picture in a window's own chart, and where the field has any."""
    view = View(exponential(field.surface), Canvas(size, size), 1 / half_width)
    colours, known = zip(
        *(
            draw_band(field, band, frame, painter.poll, whole=True)
            for band in bands(field.surface, view, painter.device)
        ),
        strict=True,
    )
    return torch.cat(colours, 1), torch.cat(known)


def repair_field(repair: Repair, painter: Painter, seed: int) -> Field:
    field, cover = repair.field, repair.cover
    side, cells = repair.size // painter.stride, field.windows[0].size // painter.stride
    for wave in filter(None, repair.waves()):
        latents, masks, opacities = [], [], []
        for i in wave:
            picture, known = window_picture(field, cover.frames[i], cover.half_width, repair.size, painter)
            mask = repair.mask(i)[None].float()
            latents.append(painter.encode(picture[None])[0])
            # Beyond the field there is nothing to keep, so the model may invent context there.
            masks.append(
                torch.maximum(F.adaptive_max_pool2d(mask, side), 1 - F.adaptive_avg_pool2d(known[None].cpu(), side))
            )
            opacities.append(_opacity(mask) if repair.in_sequence else mask[0])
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


def _opacity(mask: Tensor) -> Tensor:
    """Solid over the mask, and fading in the unchanged picture around it, so that the fade cannot ghost."""
    grown = F.avg_pool2d(F.max_pool2d(mask, 7, 1, 3), 5, 1, 2)[0]
    axis = (torch.arange(WEIGHT_CELLS) + 0.5) * (2 / WEIGHT_CELLS) - 1
    fade = smoothstep((1 - axis.abs()) / (1 - EDGE))
    return grown * fade[:, None] * fade
