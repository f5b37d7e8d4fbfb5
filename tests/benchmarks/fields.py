"""Planning, sampling and viewing fields."""

import os
import time
from collections import deque
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch

from benchmarks.harness import DEVICE, Share, benchmark, idle, video_size
from escher.hyperbolic.covers.rings import plan_rings
from escher.hyperbolic.field import halvings, to_bytes
from escher.hyperbolic.painting.lattice import surface_lattice
from escher.hyperbolic.painting.sampling import assembled
from escher.hyperbolic.viewing.bands import bands
from escher.hyperbolic.viewing.flight import flight_frames, route
from escher.hyperbolic.viewing.projections import resolve, view_of
from escher.hyperbolic.viewing.render import render
from escher.ops.canvas import Canvas
from escher_toy.loading import load_model
from support.hosting import run
from support.models import taef2, toy_inputs
from support.motifs import field_counts, plain_counts
from support.pictures import photo

FRAMES = 180


def _layout(count):
    """The layout with the fewest windows from `count` up, cut to exactly that many."""
    radius = next(r for r in np.arange(1, 8, 0.005) if sum(ring.n for ring in plan_rings(r, 0.6)) >= count)
    layout = run("EscherDiscLayout", radius=float(radius))[0]
    return replace(layout, frames=layout.cover.frames[:count])


def _filled(layout):
    levels = halvings(to_bytes(photo(size=(1024, 1024))[0].movedim(-1, 0).contiguous()))
    return assembled(layout, (tuple(level.clone() for level in levels) for _ in range(layout.count)), 16)


def _field(count):
    return _filled(_layout(count))


def _flight(height, make_field):
    size = video_size(height)

    def variant(kind):
        field = make_field()
        view = view_of(field.space, resolve(field.surface, "auto"), Canvas(*size), 1)
        if kind == "the node, encoding too":
            return (partial(run, "EscherFieldFlight", field=field, width=size[1], height=size[0]),)
        if kind == "a flight":
            return (lambda: deque(flight_frames(field, view, "auto", 0.5, FRAMES, DEVICE, idle), 0),)
        # The baseline keeps its screen from frame to frame too. Some of its frames stand for all.
        screen, loop = list(bands(field.surface, view, DEVICE)), route(field.space, "auto", 0.5)
        out = torch.empty(4, *size, device=DEVICE)
        return (Share(lambda: [render(field, screen, loop.camera(i / 6), out, idle) for i in range(6)], 6 / FRAMES),)

    return {kind: partial(variant, kind) for kind in ("each frame anew", "a flight", "the node, encoding too")}


@benchmark(360, 1080, 2160)
def disc_flight(height):
    """180 frames of a circle through 50 windows"""
    return _flight(height, partial(_field, 50))


@benchmark(360, 1080, 2160)
def tiling_flight(height):
    """180 frames of a glide through a tiling"""
    return _flight(
        height, partial(run, "EscherTilingField", image=photo(size=(1024, 1024)), geometry=run("EscherTiling"))
    )


@benchmark(360, 1080, 2160)
def endless_flight(height):
    """180 frames of a glide through the default endless world"""
    return _flight(height, partial(_filled, run("EscherEndlessLayout")[0]))


@benchmark(360, 1080, 2160)
def sphere_flight(height):
    """180 frames of a turn in the default sphere"""
    return _flight(height, partial(_filled, run("EscherSphereLayout")[0]))


@benchmark(512, 2048, 6400)
def view(side):
    """a Poincaré view of a field of 1024 px windows"""
    return {
        f"{n} windows": lambda n=n: (partial(run, "EscherFieldRender", field=_field(n), width=side),) for n in (50, 531)
    }


@benchmark(512, 2048, 6400)
def repeating_view(side):
    """the default view of fields of 1024 px windows that repeat"""

    def variant(node, **settings):
        if node == "EscherTiling":
            field = run("EscherTilingField", image=photo(size=(1024, 1024)), geometry=run(node, **settings))
        else:
            field = _filled(run(node, **settings)[0])
        return (partial(run, "EscherFieldRender", field=field, width=side),)

    return {
        "Circle Limit": partial(variant, "EscherTiling"),
        "wallpaper in 4 colours": partial(variant, "EscherTiling", q=4, colours=4),
        "endless, 6 windows": partial(variant, "EscherEndlessLayout"),
        "endless, 24 windows": partial(variant, "EscherEndlessLayout", windows=24),
        "seamless tile": partial(variant, "EscherFlatLayout"),
    }


@benchmark(256, 1024)
def editing(size):
    """everything but the model's own work, on a default sphere with windows of this size"""

    def variant(job):
        inputs, layout = toy_inputs() | {"steps": 2}, run("EscherSphereLayout", window_size=size)[0]
        inputs["model"].set_model_unet_function_wrapper(lambda _, arguments: arguments["input"] * 0.5)
        inputs["vae"].decode = lambda latent: torch.zeros(1, latent.shape[2] * 8, latent.shape[3] * 8, 3)
        inputs["vae"].encode = lambda image: torch.zeros(1, 16, image.shape[1] // 8, image.shape[2] // 8)
        image, mask = photo(size=(3 * size, 4 * size)), torch.zeros(1, size, 2 * size)
        mask[:, : size // 20, : size // 20] = 1
        field = run("EscherImageToField", image=image, layout=layout)
        jobs = {
            "import a photo": partial(run, "EscherImageToField", image=image, layout=layout),
            "paint the rest": partial(run, "EscherFieldSampler", **inputs, layout=layout, field=field),
            "repaint a spot": partial(run, "EscherFieldRepaint", **inputs, field=field, mask=mask),
        }
        return (jobs[job],)

    return {job: partial(variant, job) for job in ("import a photo", "paint the rest", "repaint a spot")}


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
        return (partial(surface_lattice, _layout(count).cover, 128, 16, idle),)

    def step():
        lattice = surface_lattice(_layout(count).cover, 128, 16, idle).to(DEVICE)
        field = torch.randn(16, lattice.size, device=DEVICE)

        def work():
            fused, started = torch.zeros_like(field), time.perf_counter()
            for windows in torch.arange(count).split(4):
                lattice.fuse_(fused, windows, lattice.gather(field, windows))
            return (time.perf_counter() - started) / count

        return work, lambda each: f"{each * 1e3:.2f} ms a window"

    def node():
        inputs, layout = toy_inputs(), _layout(count)
        inputs["model"].set_model_unet_function_wrapper(lambda _, arguments: arguments["input"] * 0.5)
        inputs["vae"].decode = lambda latent: torch.zeros(1, latent.shape[2] * 8, latent.shape[3] * 8, 3)
        inputs["vae"].encode = lambda image: torch.zeros(1, 16, image.shape[1] // 8, image.shape[2] // 8)
        return (partial(run, "EscherFieldSampler", **inputs, layout=layout, steps=3),)

    return {"set-up": set_up, "gather and fuse": step, "the node, 3 steps": node}


@benchmark("sphere", "endless", "tile", "disc")
def junctions(kind):
    """broken motifs before and after repair; ESCHER_TAEF2_TOY may name a denoiser from train_toy.py --taef2"""

    node, sides = ("Flat", {"width": 256, "height": 256}) if kind == "tile" else (kind.title(), {})

    def variant(sampling, repairing):
        inputs, layout = toy_inputs(), run(f"Escher{node}Layout", window_size=256, **sides)[0]
        if path := os.environ.get("ESCHER_TAEF2_TOY"):
            inputs |= {"model": load_model(path), "vae": taef2(Path(os.environ["ESCHER_TEST_MODELS"]))}

        def stages(seed):
            field = run("EscherFieldSampler", **inputs, layout=layout, seed=seed, **sampling)
            return field, run("EscherFieldRepair", **inputs, field=field, seed=seed, **repairing)

        def remark(fields):
            counts = [*np.sum([[field_counts(field) for field in pair] for pair in fields], 0), plain_counts(inputs)]
            shares = (f"{broken / count:.0%} of {count}" for broken, count in counts)
            return "{} before repair, {} after, {} in plain samples".format(*shares)

        return lambda: [stages(seed) for seed in range({"sphere": 4, "disc": 8}.get(kind, 10))], remark

    # Where a field repeats, its repairs cannot be wider than its windows.
    paper = {
        "threshold": 2,
        "strength": 0.55,
        "joins": "one_owner",
        "window_scale": 1 + (kind in ("sphere", "disc")) / 2,
    }
    return {
        "the paper's settings": partial(variant, {"sharpness": 1, "agree": False}, paper),
        "agree off": partial(variant, {"agree": False}, {}),
        "defaults": partial(variant, {}, {}),
    }
