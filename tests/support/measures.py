"""Picture measures for the toy model's results."""

import math

import nodes
import torch
import torch.nn.functional as F

from escher.hyperbolic.painting.junctions import junction_mask
from escher.hyperbolic.painting.repair import window_picture
from escher.hyperbolic.space.surface import HYPERBOLIC, turn
from support.hosting import run
from support.models import empty
from support.pictures import gradient


def decoded(inputs, latent):
    with torch.inference_mode():
        return nodes.VAEDecode().decode(inputs["vae"], latent)[0]


def plain(inputs, latent, seed=0, steps=28, sampler="euler", scheduler="simple", denoise=1.0, cfg=1.0):
    """The stock KSampler's latent."""
    with torch.inference_mode():
        model, positive, negative = inputs["model"], inputs["positive"], inputs["negative"]
        return nodes.KSampler().sample(
            model, seed, steps, cfg, sampler, scheduler, positive, negative, latent, denoise
        )[0]


def self_similarity(image, geometry):
    """Correlation between a picture and its projection, over the inner copies: 1 if they repeat the outermost."""
    projected = run("EscherWarp", image=image, geometry=geometry, operator="project")[0]
    side = image.shape[1]
    inner = slice(side * 2 // 5, side * 3 // 5)
    a, b = (v[:, inner, inner] - v[:, inner, inner].mean((1, 2), keepdim=True) for v in (image, projected))
    return F.cosine_similarity(a.flatten(1), b.flatten(1)).tolist()


def flat_sharpness(inputs, count=64):
    """Mean gradient magnitude of ordinary 256² samples, away from their borders."""
    latent = empty(256, count=count)
    if inputs["vae"].latent_channels == 128:
        latent = {"samples": torch.zeros(count, 128, 16, 16)}
    return float(gradient(decoded(inputs, plain(inputs, latent)))[:, 24:-24, 24:-24].mean())


def junction_sharpness(field, threshold=1.5):
    """Mean gradient magnitude where m_eff is at least `threshold`, seen at the windows' own scale.

    Each place is measured once, in the chart of its nearest window.
    """
    cover, size = field.cover, field.windows[0].size
    grid, total, count = field.surface.grid(cover.half_width, size), 0, 0
    for i, frame in enumerate(cover.frames):
        near, distances = cover.distances(frame, grid, cover.half_width)
        mask = (near[distances.argmin(0)] == i) & junction_mask(field, frame, grid, cover.half_width, threshold)
        mask = (mask & (field.surface.length(frame[2] @ grid) < field.radius)).view(size, size)[:-1, :-1]
        picture = window_picture(field, frame, cover.half_width, size, torch.device("cpu"), lambda: None)[0]
        total, count = total + gradient(picture.movedim(0, -1)[None])[0][mask].sum(), count + mask.sum()
    return float(total / count)


def edge_jump(image, tiling):
    """Mean colour difference between places that a rotation tiling glues together, read 1.5 px inside the region."""
    side = image.shape[1]
    inset = 1.5 * 2 * tiling.half_width / side
    along = torch.linspace(0.05, 0.95, 200, dtype=torch.float64)
    half_edge = math.acosh(math.cos(math.pi / tiling.p) / math.sin(math.pi / tiling.q))
    top, wedge = turn(-math.pi / 2), math.pi / tiling.p

    def beside(frame, lengths, sign):
        points = HYPERBOLIC.translation(HYPERBOLIC.exp(lengths, 0 * lengths)) @ HYPERBOLIC.step(0, sign * inset)[:, 2]
        grid = torch.stack(HYPERBOLIC.log(frame @ points.T), -1)[None, None].float() / tiling.half_width
        return F.grid_sample(image.movedim(-1, 1), grid.expand(len(image), -1, -1, -1), align_corners=False)

    spokes, edge = (
        along * tiling.half_width * tiling.tile_size,
        top @ HYPERBOLIC.step(tiling.inradius, 0) @ turn(math.pi / 2),
    )
    jumps = [
        beside(top @ turn(wedge), spokes, -1) - beside(top @ turn(-wedge), spokes, 1),
        beside(edge, along * half_edge, 1) - beside(edge, -along * half_edge, 1),
    ]
    return float(torch.cat(jumps).abs().mean())
