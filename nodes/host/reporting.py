"""What nodes tell the pickers and the viewer about a run. js/host/runs.mjs reads it.

Each report is JSON text, because the host would count a dict as one more of the run's files.
"""

import json
from collections.abc import Callable
from functools import wraps
from typing import Any

import torch
import torch.nn.functional as F
from comfy_api.latest import io, ui
from torch import Tensor

from ...ops.spirals.outlines import Hole
from ...ops.spirals.spiral import Spiral, Tracked
from .pictures import to_pictures

SIDE = 288  # of a picker's pane
ORANGE = (1, 0.55, 0.15)

Report = dict[str, list[str]]


def with_settings(execute: Callable[..., io.NodeOutput]) -> Callable[..., io.NodeOutput]:
    """Reports a node's plain inputs, which the browser cannot know when another node supplies them."""

    @wraps(execute)
    def reporting(cls: type, **inputs: Any) -> io.NodeOutput:
        output = execute(cls, **inputs)
        settings = {name: value for name, value in inputs.items() if isinstance(value, int | float | str)}
        output.ui = (output.ui or {}) | report("escher_settings", settings)
        return output

    return reporting


def report(key: str, value: Any) -> Report:
    return {key: [json.dumps(value, separators=(",", ":"))]}


def tinted(picture: Tensor, spiral: Spiral) -> Tensor:
    """A (3, h, w) picture, in orange where the spiral's outline lets its copies through."""
    if not (outline := spiral.outline):
        return picture
    region = (outline.depth > 0).float() if isinstance(outline, Hole) else 1 - outline.alpha
    tint = F.interpolate(region[None, None], picture.shape[1:], mode="area")[0].cpu()
    return picture.lerp(torch.tensor(ORANGE)[:, None, None], 0.75 * tint)


def _small(image: Tensor) -> Tensor:
    longer = max(image.shape[1:3])
    size = [max(1, round(side * SIDE / longer)) for side in image.shape[1:3]]
    # A few samples for each pixel are enough, and keep a poster from costing more than a photo.
    stride = max(1, longer // (3 * SIDE))
    samples = to_pictures(image[:1, ::stride, ::stride], torch.device("cpu"))
    return F.interpolate(samples, size, mode="bilinear", antialias=True)[0]


def _saved(picture: Tensor) -> str:
    return ui.PreviewImage(picture.movedim(0, -1)[None]).values[0]["filename"]


def used(geometry: Any, plain: Tensor | None, result: Tensor | None = None) -> Report:
    """The first picture of an untwisted IMAGE, and of the one that the geometry made of it.

    Only a spiral's picker shows a result.
    """
    spiral = geometry.spirals[0] if isinstance(geometry, Tracked) else geometry
    found: dict[str, Any] = {}
    if plain is not None:
        small = _small(plain)
        found["plain"] = _saved(small)
        if isinstance(spiral, Spiral) and spiral.outline:
            found |= {"framed": _saved(tinted(small[:3], spiral)), "centre": list(map(float, spiral.center))}
    if result is not None and isinstance(spiral, Spiral):
        found["result"] = _saved(_small(result))
    return report("escher_used", found)
