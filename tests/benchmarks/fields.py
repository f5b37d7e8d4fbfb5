"""Planning, sampling and viewing fields."""

import os
import time
from functools import partial
from pathlib import Path

import numpy as np
import torch

from benchmarks.harness import DEVICE, benchmark, idle, video_size
from escher.hyperbolic.covers.layout import Cover
from escher.hyperbolic.covers.rings import plan_rings
from escher.hyperbolic.field import Field, Window, halvings, to_bytes
from escher.hyperbolic.painting.lattice import surface_lattice
from escher.hyperbolic.painting.sampling import shares
from escher.hyperbolic.viewing.flight import flight_frames
from escher.hyperbolic.viewing.projections import PROJECTIONS, View, resolve
from escher.ops.canvas import Canvas
from escher_toy.loading import load_model
from support.hosting import run
from support.measures import flat_sharpness, junction_sharpness
from support.models import taef2, toy_inputs
from support.pictures import photo


def _cover(count):
    """The layout with the fewest windows from `count` up, cut to exactly that many."""
    radius = next(r for r in np.arange(1, 8, 0.005) if sum(ring.n for ring in plan_rings(r, 0.6)) >= count)
    layout = run("EscherDiscLayout", radius=float(radius))[0]
    return layout, Cover(layout.surface, layout.cover.frames[:count], layout.half_width)


def _filled(layout, cover):
    levels = halvings(to_bytes(photo(size=(1024, 1024))[0].movedim(-1, 0).contiguous()))
    windows = [
        Window(frame, cover.half_width, tuple(level.clone() for level in levels), to_bytes(shares(cover, i, 16)))
        for i, frame in enumerate(cover.frames)
    ]
    return Field(layout.surface, layout.radius, tuple(windows))


def _field(count):
    return _filled(*_cover(count))


def _flight(height, make_field):
    size, count = video_size(height), 60

    def variant(kept):
        field = make_field()
        if not kept:
            return (partial(run, "EscherFieldRender", field=field, width=size[1], height=size[0], camera_x=0.5),)
        view = View(PROJECTIONS[field.surface][resolve(field.surface, "auto")], Canvas(*size))
        started = time.perf_counter()
        frames = flight_frames(field, view, "auto", 0.5, count, DEVICE, idle)
        next(frames)
        first = time.perf_counter() - started
        return partial(next, frames), lambda _: f"{first:.2f} s to the first frame"

    return {"from scratch": partial(variant, False), "in a flight": partial(variant, True)}


@benchmark(360, 1080, 2160)
def disc_flight(height):
    """one frame of a circle through 50 windows, before encoding"""
    return _flight(height, partial(_field, 50))


@benchmark(360, 1080, 2160)
def tiling_flight(height):
    """one frame of a glide through a tiling, before encoding"""
    return _flight(
        height, partial(run, "EscherTilingField", image=photo(size=(1024, 1024)), geometry=run("EscherTiling"))
    )


@benchmark(360, 1080, 2160)
def sphere_flight(height):
    """one frame of a turn in the default sphere, before encoding"""
    layout = run("EscherSphereLayout")[0]
    return _flight(height, partial(_filled, layout, layout.cover))


@benchmark(512, 2048, 6400)
def view(side):
    """a Poincaré view of a field of 1024 px windows"""
    return {
        f"{n} windows": lambda n=n: (partial(run, "EscherFieldRender", field=_field(n), width=side),) for n in (50, 531)
    }


@benchmark(294)
def planning(count):
    """ring covers for R from 2 to 12 and r_t from 0.15 to 2"""

    def work():
        times = []
        for radius in np.linspace(2, 12, 21):
            for reach in np.linspace(0.15, 2, count // 21):
                started = time.perf_counter()
                plan_rings(float(radius), float(reach))
                times.append(time.perf_counter() - started)
        return times

    return {
        "all covers": lambda: (
            work,
            lambda times: f"mean {np.mean(times) * 1e3:.0f} ms, worst {max(times) * 1e3:.0f} ms",
        ),
        "largest, by its node": lambda: (
            partial(run, "EscherDiscLayout", radius=12, half_width=0.2, trusted_radius=0.15),
        ),
    }


@benchmark(531)
def stage_a(count):
    """windows of 128 x 128 x 16 latents, with a free denoiser and VAE"""

    def set_up():
        return (partial(surface_lattice, _cover(count)[1], 128, 16, idle),)

    def step():
        lattice = surface_lattice(_cover(count)[1], 128, 16, idle).to(DEVICE)
        field = torch.randn(16, lattice.size, device=DEVICE)

        def work():
            fused, started = torch.zeros_like(field), time.perf_counter()
            for windows in torch.arange(count).split(4):
                lattice.fuse_(fused, windows, lattice.gather(field, windows))
            return (time.perf_counter() - started) / count

        return work, lambda each: f"{each * 1e3:.2f} ms a window"

    def node():
        inputs, (layout, cover) = toy_inputs(), _cover(count)
        layout.__dict__["cover"] = cover
        inputs["model"].set_model_unet_function_wrapper(lambda _, arguments: arguments["input"] * 0.5)
        inputs["vae"].decode = lambda latent: torch.zeros(1, latent.shape[2] * 8, latent.shape[3] * 8, 3)
        return (partial(run, "EscherFieldSampler", **inputs, layout=layout, steps=4),)

    return {"set-up": set_up, "gather and fuse": step, "the node, 4 steps": node}


@benchmark(1.1, 3.2)
def junctions(radius):
    """junction sharpness before and after repair; ESCHER_TAEF2_TOY may name a denoiser from train_toy.py --taef2"""

    def variant(sampling, repairing):
        inputs, layout = toy_inputs(), run("EscherDiscLayout", radius=radius, window_size=256)[0]
        if path := os.environ.get("ESCHER_TAEF2_TOY"):
            inputs |= {"model": load_model(path), "vae": taef2(Path(os.environ["ESCHER_TEST_MODELS"]))}

        def stages(seed):
            field = run("EscherFieldSampler", **inputs, layout=layout, seed=seed, **sampling)
            return field, run("EscherFieldRepair", **inputs, field=field, seed=seed, **repairing)

        def remark(fields):
            scores = np.mean([[junction_sharpness(field) for field in pair] for pair in fields], 0)
            return "{:.2f} before repair, {:.2f} after".format(*scores / flat_sharpness(inputs))

        return lambda: [stages(seed) for seed in range(8 if layout.count < 100 else 1)], remark

    paper = {"threshold": 2, "strength": 0.55, "joins": "one_owner", "window_scale": 1.5}
    return {"the paper's settings": partial(variant, {"sharpness": 1}, paper), "defaults": partial(variant, {}, {})}
