"""Pictures to test with, as IMAGE tensors, and plain ways to compare them."""

import math

import torch
import torch.nn.functional as F
from skimage import data

from escher.hyperbolic.field import halvings, to_bytes
from escher.hyperbolic.painting.sampling import assembled

FAMILIES = ["EscherConformal", "EscherSquare", "EscherPoles", "EscherMobius", "EscherRimrings"]


def resized(image, size):
    return F.interpolate(image.movedim(-1, 1), size, mode="bicubic", antialias=True).clamp(0, 1).movedim(1, -1)


def photo(name="astronaut", size=None):
    """One of scikit-image's photographs."""
    image = torch.from_numpy(getattr(data, name)())[None] / 255
    return resized(image, size) if size else image


def centres(height, width):
    return torch.meshgrid(torch.arange(width) + 0.5, torch.arange(height) + 0.5, indexing="xy")


def cut_out():
    """As Load Image gives it: a wide red ellipse, off centre, and a mask of the green that was cut away."""
    x, y = centres(131, 203)
    gone = (torch.hypot((x - 130) / 2, y - 45) > 25).float()[None]
    return torch.tensor([0.9, 0.1, 0.2]).lerp(torch.tensor([0.0, 1, 0]), gone[..., None]), gone


def board(side=1024, squares=16):
    x, y = centres(side, side)
    return ((x * squares // side + y * squares // side) % 2)[None, ..., None].repeat(1, 1, 1, 3)


def psnr(a, b):
    return -10 * math.log10(max(float((a - b).square().mean()), 1e-12))


def error(a, b):
    return float((a - b).abs().mean())


def gradient(image):
    """(B, H - 1, W - 1) gradient magnitude."""
    return torch.hypot(image.diff(dim=1)[:, :, :-1], image.diff(dim=2)[:, :-1]).mean(-1)


def supersampled(image, mapping, size, n=16):
    """The reference renderer: the mean of n x n bicubic samples in each pixel."""
    source, (x, y), total = image.movedim(-1, 1).contiguous(), centres(*size), 0
    offsets = (torch.arange(n) + 0.5) / n - 0.5
    for dy in offsets:
        for read in mapping(x + offsets[:, None, None], (y + dy).expand(n, -1, -1)):
            grid = torch.stack([read.x / source.shape[3], read.y / source.shape[2]], -1) * 2 - 1
            values = F.grid_sample(source.expand(n, -1, -1, -1), grid, "bicubic", "border", False)
            total = total + (values if read.weight is None else values * read.weight[:, None]).mean(0, keepdim=True)
    return (total / n).clamp(0, 1).movedim(1, -1)


def pattern(points):
    """A smooth (3, ...) colour for each point of a surface, at a size that windows resolve."""
    x, y, t = points
    u, v = x.asinh(), y.asinh()
    return (
        0.5
        + 0.45
        * torch.stack([(9 * u + 2 * v).sin(), (7 * v - 3 * u).cos(), (5 * (u + v) + 4 * t.asinh()).sin()]).float()
    )


def painted_field(layout, paint=pattern):
    """A field whose windows all show one function of the surface, so that the right picture is known."""
    cover, size = layout.cover, layout.window_size
    grid = cover.surface.grid(cover.half_width, size)
    return assembled(
        layout, (halvings(to_bytes(paint(frame @ grid).view(-1, size, size))) for frame in cover.frames), 4
    )
