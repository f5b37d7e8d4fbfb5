"""Warps, the braid and zoom loops."""

import math
import os
import tempfile
from collections import deque
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F

from benchmarks.harness import DEVICE, Share, benchmark, idle, video_size
from escher.nodes.host.pictures import to_pictures
from escher.ops.footprints import plan
from escher.ops.resample import resample
from escher.ops.spirals.zoom import zoom_frames
from escher.ops.warps import Warps
from support.hosting import run
from support.models import load_upscaler, tiny_upscaler
from support.pictures import FAMILIES, photo, psnr, supersampled


def direct(picture, grid, pool):
    """The paper's formulation: a map at the source's size, bilinear, then pooled."""
    return F.avg_pool2d(F.grid_sample(picture, grid, "bilinear", "border", False), pool)


def direct_grid(side, operator):
    """Its complex map, for λ = 4 and p = 1."""
    axis = (torch.arange(side, device=DEVICE) + 0.5) * (2 / side) - 1
    w, length = torch.complex(*torch.meshgrid(axis, axis, indexing="xy")), math.log(4)
    beta = 1 - 1j * length / math.tau
    q = w.log() * (beta if operator == "twist" else 1)
    z = torch.polar(torch.ones_like(q.real), q.imag)
    edge = 1 / torch.maximum(z.real.abs(), z.imag.abs())
    z = z * (q.real + length * ((edge.log() - q.real) / length).floor()).exp()
    if operator == "untwist":
        z = (z.log() / beta).exp()
        z = torch.where(torch.maximum(z.real.abs(), z.imag.abs()) > 1, z / np.exp(length / beta), z)
    return torch.view_as_real(z)[None]


def _switch(side, operator, keep):
    def variant(kind):
        spiral, size = run("EscherConformal"), (side, side)
        # What an upscaler gives: the photograph at the working size, enlarged four times.
        image = (
            photo("coffee", (4 * side, 4 * side))
            if operator == "twist"
            else run("EscherWarp", image=photo("coffee"), geometry=spiral, width=4 * side, height=4 * side)[0]
        )
        picture, kept = to_pictures(image), Warps(spiral, size, DEVICE, idle)
        grid = cache(direct_grid) if keep else direct_grid
        work = {
            "direct": lambda: direct(picture, grid(4 * side, operator), 4),
            "ours": lambda: (kept if keep else Warps(spiral, size, DEVICE, idle))(operator, picture),
        }[kind]
        if keep:
            work()

        def accuracy(result):
            truth = supersampled(image, spiral.mapping(operator, image.shape[1:3], size), size)
            return f"{psnr(result.cpu().movedim(1, -1), truth):.1f} dB"

        return (work, accuracy) if side <= 256 else (work,)

    return {kind: partial(variant, kind) for kind in ("direct", "ours")}


@benchmark(256, 1024, 3200)
def twist(side):
    """one switch T, from four times the side"""
    return _switch(side, "twist", False)


@benchmark(256, 1024, 3200)
def twist_again(side):
    """the same, when both keep their maps"""
    return _switch(side, "twist", True)


@benchmark(256, 1024, 3200)
def untwist(side):
    """one switch T†, from four times the side"""
    return _switch(side, "untwist", False)


@benchmark(256, 1024, 3200)
def untwist_again(side):
    """the same, when both keep their maps"""
    return _switch(side, "untwist", True)


@benchmark(512, 2048, 6400)
def droste(side):
    """a photograph twisted, beside G'MIC's souphead_droste10"""

    def peer():
        import gmic

        pixels = photo(size=(side, side))[0].numpy() * 255
        settings = "25,100,1,1,1,0,0,0,0,0,1,10,1,0,90,0,0,0,0,1,0,0,1,0,0,0,0,0,1,0,0"  # the 29th is Antialias
        return (lambda: gmic.run(f"souphead_droste10 {settings}", gmic.ImageList([gmic.Image.from_yxc(pixels)])),)

    def ours(family):
        image = photo(size=(side, side))
        return (lambda: run("EscherWarp", image=image, geometry=run(family)),)

    return {"G'MIC": peer} | {family: partial(ours, family) for family in [*FAMILIES, "EscherTiling"]}


@benchmark(1)
def poster(count):
    """4961 x 7016 from a 12-megapixel photograph with a 4 x upscaler: ESCHER_TEST_MODELS' own, or a tiny one"""

    def variant():
        image, folder = photo(size=(4000, 3000)), os.environ.get("ESCHER_TEST_MODELS")
        with tempfile.TemporaryDirectory() as base:
            model = (
                load_upscaler(Path(folder, "realesr-animevideov3.safetensors")) if folder else tiny_upscaler(Path(base))
            )
        settings = {"geometry": run("EscherConformal"), "width": 4961, "height": 7016, "upscale_model": model}
        return (partial(run, "EscherWarp", image=image, **settings),)

    return {"the node": variant}


@benchmark(360, 1080, 2160)
def zoom(height):
    """120 frames of a zoom loop"""
    size = video_size(height)

    def variant(kind):
        spiral = run("EscherConformal")
        image = run("EscherWarp", image=photo(), geometry=spiral, width=1024, height=1024)[0]
        picture = to_pictures(image)
        if kind == "a loop":
            return (lambda: deque(zoom_frames(picture[0], spiral, size, 120, True, 0.04, idle), 0),)
        if kind == "the node, encoding too":
            return (partial(run, "EscherZoomLoop", image=image, geometry=spiral, width=size[1], height=size[0]),)
        # The baseline keeps the inverse and the seam from frame to frame too.
        copies = spiral.copies((1024, 1024), 0.04, seamed=True)
        seam = copies.seam(picture, spiral.view((1024, 1024)))
        mapping = replace(spiral, zoom=1.3).read("project", (1024, 1024), size, copies, seam)
        return (Share(lambda: resample(picture, plan(mapping, (1024, 1024), size, DEVICE), size), 1 / 120),)

    return {kind: partial(variant, kind) for kind in ("each frame anew", "a loop", "the node, encoding too")}
