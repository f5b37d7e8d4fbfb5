"""A picture of a layout and its cost, to look at before sampling."""

import math

import numpy as np
import torch
from PIL import Image, ImageDraw, ImageFont
from torch import Tensor

from ...ops.canvas import Canvas
from ..painting.junctions import THRESHOLD
from ..viewing.projections import PROJECTIONS, View, resolve
from .layout import MOST_WINDOWS, Layout, multiplicity

SIDE = 448
STEPS = 28
PAPER, WINDOW, JUNCTION, LINE = (24, 26, 34), (70, 110, 170), (240, 150, 60), (245, 245, 245)


def summary(layout: Layout) -> list[str]:
    lines = [
        f"{layout.count:,} windows (no cover has under {layout.fewest:,})",
        f"{layout.count * STEPS:,} model evaluations at {STEPS} steps",
        f"{layout.memory / 1e9:,.2f} GB of memory; repair adds about half to both",
    ]
    if layout.count > MOST_WINDOWS:
        return [*lines, f"Too large to sample: the limit is {MOST_WINDOWS:,} windows"]
    return [*lines, "Blue: one window. Orange: junctions to repair."]


def preview(layout: Layout) -> Tensor:
    """(3, H, W): the windows' territories and junctions in the surface's usual projection, with the cost below."""
    height = SIDE if layout.rings else SIDE // 2
    view = View(PROJECTIONS[layout.surface][resolve(layout.surface, "auto")], Canvas(height, SIDE))
    x, y = torch.meshgrid(*(torch.arange(n, dtype=torch.float64) + 0.5 for n in (SIDE, height)), indexing="xy")
    seen = view.homogeneous(x, y).flatten(1)
    shown = seen[2] < seen[3] * math.cosh(layout.radius)
    distances = layout.nearby(seen[:3, shown] / seen[3, shown])
    nearest = distances.min(0, keepdim=True)
    gap = distances.scatter(0, nearest.indices, 99).amin(0) - nearest.values[0]
    junction = (multiplicity(distances, layout.half_width) - THRESHOLD).mul(0.4).add(0.35).clamp(0, 1)
    colour = torch.tensor(WINDOW).float().lerp(torch.tensor(JUNCTION).float(), (junction * (junction >= 0.35))[:, None])
    colour[(gap < 0.04 * layout.half_width) | (nearest.values[0] < 0.04 * layout.half_width)] = torch.tensor(
        LINE
    ).float()
    pixels = torch.tensor(PAPER).float().repeat(height * SIDE, 1)
    pixels[seen[3] > 0] += 20
    pixels[shown] = colour
    sheet = Image.new("RGB", (SIDE, height + 96), PAPER)
    sheet.paste(Image.fromarray(pixels.view(height, SIDE, 3).byte().numpy()))
    ImageDraw.Draw(sheet).multiline_text(
        (10, height + 8), "\n".join(summary(layout)), LINE, ImageFont.load_default(15), spacing=6
    )
    return torch.from_numpy(np.array(sheet)).permute(2, 0, 1) / 255
