"""Noticing that a finished spiral has come with another geometry than its own."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ..footprints import plan
from ..resample import resample
from .copies import Copies
from .finding import find_spiral
from .spiral import Spiral

SIDE = 256  # of the picture that is compared
REPEATING = 0.6  # an agreement from which nothing better is looked for
CLEARLY, BETTER = 0.75, 0.3  # what another geometry must reach, and by how much it must win


def _detail(picture: Tensor) -> Tensor:
    return F.avg_pool2d(picture, 3, 1, 1, count_include_pad=False) - F.avg_pool2d(
        picture, 11, 1, 5, count_include_pad=False
    )


def _agreement(picture: Tensor, spiral: Spiral, copies: Copies | None = None) -> float:
    """The correlation between the detail of a picture's inner copies and of what `project` would put there."""
    source = picture.shape[2], picture.shape[3]
    size = max(4, round(source[0] * SIDE / max(source))), max(4, round(source[1] * SIDE / max(source)))
    small = F.interpolate(picture[:, :3], size, mode="bilinear", antialias=True)
    mapping = spiral.read("project", size, size, copies or spiral.copies(size))
    projected = resample(small, plan(mapping, size, size, small.device), size)
    x, y = torch.meshgrid(*(torch.arange(n, device=small.device) + 0.5 for n in size[::-1]), indexing="xy")
    read = mapping(x, y)[0]
    moved = torch.hypot(read.x - x, read.y - y) > 1
    a, b = ((_detail(v) * moved).flatten() for v in (small, projected))
    return float(F.cosine_similarity(a, b, 0))


def require_repeating(picture: Tensor, spiral: Spiral, copies: Copies | None) -> None:
    """Refuses a (1, C, H, W) picture that does not repeat under `spiral`, and clearly does under another geometry."""
    if not spiral.for_picture(picture).follows_seam("project"):
        return
    if (own := _agreement(picture, spiral, copies)) > REPEATING:
        return
    found = find_spiral(picture)
    if not (found and found.confirmed) or found.agreement < max(CLEARLY, own + BETTER):
        return
    # Fine copies can agree at full size where they do not in a small picture, so the two are compared alike.
    if _agreement(picture, Spiral(found.family, found.recursion)) > max(REPEATING, own + BETTER):
        raise ValueError(
            f"image does not repeat under this geometry, and would be scrambled. It does with {found.settings}. "
            "Set those, or connect Escher Find Spiral."
        )
