"""Warps, the braid and zoom loops."""

import math
from dataclasses import replace
from functools import partial

import numpy as np
import torch
import torch.nn.functional as F

from benchmarks.harness import DEVICE, benchmark, idle, video_size
from escher.nodes.host.pictures import to_pictures
from escher.ops.spirals.zoom import zoom_frames
from escher.ops.warps import Warps
from support.hosting import run
from support.models import empty, tiny_inputs
from support.pictures import FAMILIES, photo, psnr, supersampled


def direct(picture, operator, pool):
    """The paper's formulation for λ = 4, p = 1: a complex map at the source's size, bilinear, then pooled."""
    axis = (torch.arange(picture.shape[-1], device=picture.device) + 0.5) * (2 / picture.shape[-1]) - 1
    w, length = torch.complex(*torch.meshgrid(axis, axis, indexing="xy")), math.log(4)
    beta = 1 - 1j * length / math.tau
    q = w.log() * (beta if operator == "twist" else 1)
    z = torch.polar(torch.ones_like(q.real), q.imag)
    edge = 1 / torch.maximum(z.real.abs(), z.imag.abs())
    z = z * (q.real + length * ((edge.log() - q.real) / length).floor()).exp()
    if operator == "untwist":
        z = (z.log() / beta).exp()
        z = torch.where(torch.maximum(z.real.abs(), z.imag.abs()) > 1, z / np.exp(length / beta), z)
    return F.avg_pool2d(F.grid_sample(picture, torch.view_as_real(z)[None], "bilinear", "border", False), pool)


def _switch(side, operator):
    def variant(kind):
        spiral, size = run("EscherConformal"), (side, side)
        # What an upscaler gives: the photograph at the working size, enlarged four times.
        image = (
            photo("coffee", (4 * side, 4 * side))
            if operator == "twist"
            else run("EscherWarp", image=photo("coffee"), geometry=spiral, width=4 * side, height=4 * side)[0]
        )
        picture, kept = to_pictures(image), Warps(spiral, size, DEVICE, idle)
        work = {
            "direct": lambda: direct(picture, operator, 4),
            "new geometry": lambda: Warps(spiral, size, DEVICE, idle)(operator, picture),
            "repeated": lambda: kept(operator, picture),
        }[kind]

        def accuracy(result):
            truth = supersampled(image, spiral.mapping(operator, image.shape[1:3], size), size)
            return f"{psnr(result.cpu().movedim(1, -1), truth):.1f} dB"

        return (work, accuracy) if side <= 1024 else (work,)

    return {kind: partial(variant, kind) for kind in ("direct", "new geometry", "repeated")}


@benchmark(256, 1024, 3200)
def twist(side):
    """one switch T, from four times the side"""
    return _switch(side, "twist")


@benchmark(256, 1024, 3200)
def untwist(side):
    """one switch T†, from four times the side"""
    return _switch(side, "untwist")


@benchmark(512, 2048, 6400)
def droste(side):
    """a photograph twisted, beside G'MIC's souphead_droste10"""

    def peer():
        import gmic

        pixels = photo(size=(side, side))[0].numpy() * 255
        settings = "25,100,1,1,1,0,0,0,0,0,1,10,1,0,90,0,0,0,0,1,0,0,1,0,0,0,0,0,1,0,0"  # the 29th is Antialias
        return (lambda: gmic.run(f"souphead_droste10 {settings}", gmic.ImageList([gmic.Image.from_yxc(pixels)])),)

    def ours(family):
        return (partial(run, "EscherWarp", image=photo(size=(side, side)), geometry=run(family)),)

    return {"G'MIC": peer} | {family: partial(ours, family) for family in [*FAMILIES, "EscherTiling"]}


@benchmark(128, 256, 800)
def braid(side):
    """a whole picture with a random-weight FLUX that dominates the time"""

    def variant(paper):
        inputs = tiny_inputs("Flux", hidden_size=512, num_heads=16, depth=2, depth_single_blocks=4, mlp_ratio=4.0)
        settings = {"schedule": run("EscherSchedule", exact="off")}
        if paper:
            settings = {"steps": 128, "schedule": run("EscherSchedule", spacing="scheduler")}

            def directly(name, pictures):
                pool = 1 if name == "droste" else 4
                return direct(F.interpolate(pictures, scale_factor=pool, mode="bicubic"), name, pool).clamp(0, 1)

            Warps.prepare = lambda self, name, source: partial(directly, name)
        return (
            partial(
                run, "EscherKSampler", **inputs, latent_image=empty(side), geometry=run("EscherConformal"), **settings
            ),
        )

    return {"128 steps, direct": partial(variant, True), "48 fast steps": partial(variant, False)}


@benchmark(360, 1080, 2160)
def zoom(height):
    """one frame of a zoom loop, before encoding"""
    size = video_size(height)

    def variant(kept):
        spiral = run("EscherConformal")
        image = run("EscherWarp", image=photo(), geometry=spiral, width=1024, height=1024)[0]
        if kept:
            return (partial(next, zoom_frames(to_pictures(image)[0], spiral, size, 120, True, 0.04, idle)),)
        return (
            partial(
                run,
                "EscherWarp",
                image=image,
                geometry=replace(spiral, zoom=1.01),
                operator="project",
                feather=0.04,
                width=size[1],
                height=size[0],
            ),
        )

    return {"from scratch": partial(variant, False), "in a loop": partial(variant, True)}
