"""Picture measures for the toy model's results."""

import math

import nodes
import torch
import torch.nn.functional as F

from escher.hyperbolic.space.surface import HYPERBOLIC, turn
from support.hosting import run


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


def counting(inputs):
    """The same inputs, and a list that fills with the shape of each batch that the model is given."""
    sizes, model = [], inputs["model"].clone()
    model.set_model_unet_function_wrapper(
        lambda apply, a: sizes.append(a["input"].shape) or apply(a["input"], a["timestep"], **a["c"])
    )
    return inputs | {"model": model}, sizes


def both_stages(inputs, layout, **settings):
    field = run("EscherFieldSampler", **inputs, layout=layout, **settings)
    return field, run("EscherFieldRepair", **inputs, field=field, **settings)


def self_similarity(image, geometry):
    """Correlation between a picture and its projection, over the inner copies: 1 if they repeat the outermost."""
    projected = run("EscherWarp", image=image, geometry=geometry, operator="project")[0]
    side = image.shape[1]
    inner = slice(side * 2 // 5, side * 3 // 5)
    a, b = (v[:, inner, inner] - v[:, inner, inner].mean((1, 2), keepdim=True) for v in (image, projected))
    return F.cosine_similarity(a.flatten(1), b.flatten(1)).tolist()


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
        top @ HYPERBOLIC.step(tiling.polygon.inradius, 0) @ turn(math.pi / 2),
    )
    jumps = [
        beside(top @ turn(wedge), spokes, -1) - beside(top @ turn(-wedge), spokes, 1),
        beside(edge, along * half_edge, 1) - beside(edge, -along * half_edge, 1),
    ]
    return float(torch.cat(jumps).abs().mean())
