"""A picture of a layout and its cost, to look at before sampling."""

import numpy as np
import torch
from PIL import Image, ImageDraw, ImageFont
from torch import Tensor

from ...ops.canvas import Canvas
from ..memory import needed
from ..painting.junctions import THRESHOLD
from ..viewing.projections import resolve, to_points, view_of
from .cover import multiplicity
from .layout import MOST_WINDOWS, Layout

SIDE = 448
STEPS = 28
CHUNK = 8 * SIDE  # pixels whose distances to the windows are held at once
PAPER, WINDOW, JUNCTION, LINE = (24, 26, 34), (70, 110, 170), (240, 150, 60), (245, 245, 245)


def summary(layout: Layout) -> list[str]:
    windows = f"{layout.count:,} windows"
    if layout.fewest:
        windows += f" (no cover has under {layout.fewest:,})"
    if layout.space.rectangle:
        width, height = (round(half * layout.window_size) for half in layout.space.rectangle)
        windows += f" of {layout.window_size} pixels, for {width} x {height}"
    lines = [
        windows,
        f"{layout.count * STEPS:,} model evaluations at {STEPS} steps",
        f"{needed(layout.pixels, layout.pixels) / 1e9:,.2f} GB of memory; a repair adds up to half to both",
    ]
    if layout.count > MOST_WINDOWS:
        return [*lines, f"Too large to sample: the limit is {MOST_WINDOWS:,} windows"]
    return [*lines, "Blue: one window. Orange: junctions to repair."]


def _colours(layout: Layout, points: Tensor) -> Tensor:
    """(M, 3) for (3, M) points."""
    distances = layout.nearby(layout.space.group.fold(points)[0])
    nearest = distances.min(0, keepdim=True)
    gap = distances.scatter(0, nearest.indices, 99).amin(0) - nearest.values[0]
    junction = (multiplicity(distances, layout.half_width) - THRESHOLD).mul(0.4).add(0.35).clamp(0, 1)
    colour = torch.tensor(WINDOW).float().lerp(torch.tensor(JUNCTION).float(), (junction * (junction >= 0.35))[:, None])
    colour[torch.minimum(gap, nearest.values[0]) < 0.04 * layout.half_width] = torch.tensor(LINE).float()
    return colour


def preview(layout: Layout) -> Tensor:
    """(3, H, W): the windows' territories and junctions in the surface's usual projection, with the cost below."""
    height = SIDE // 2 if layout.surface.curvature > 0 else SIDE
    view = view_of(layout.space, resolve(layout.surface, "auto"), Canvas(height, SIDE), 1)
    x, y = torch.meshgrid(*(torch.arange(n, dtype=torch.float64) + 0.5 for n in (SIDE, height)), indexing="xy")
    seen = view.homogeneous(x, y).flatten(1)
    shown = layout.space.margin(seen) > 0
    if layout.frames is not None and layout.count > MOST_WINDOWS:
        shown[:] = False  # too many to tell apart, or to search
    pixels = torch.tensor(PAPER).float().repeat(height * SIDE, 1)
    pixels[seen[3] > 0] += 20
    for some in shown.nonzero().flatten().split(CHUNK):
        if len(some):
            pixels[some] = _colours(layout, to_points(seen[:, some]))
    sheet = Image.new("RGB", (SIDE, height + 96), PAPER)
    sheet.paste(Image.fromarray(pixels.view(height, SIDE, 3).byte().numpy()))
    ImageDraw.Draw(sheet).multiline_text(
        (10, height + 8), "\n".join(summary(layout)), LINE, ImageFont.load_default(15), spacing=6
    )
    return torch.from_numpy(np.array(sheet)).permute(2, 0, 1) / 255
