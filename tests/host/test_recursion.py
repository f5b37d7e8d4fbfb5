"""Spirals that truly repeat, on both toy models. `scripts/bench.py gallery` measures any model."""

import math
import statistics

import comfy.samplers
import pytest
import torch

from escher.ops.spirals import copies
from escher.ops.spirals.seam import Seam
from support.braiding import advanced, braid, escher_sampler, warp
from support.hosting import run
from support.measures import decoded
from support.models import empty, shifted, toy_inputs
from support.pictures import centres, error, psnr, resized
from support.recursion import CASES, correlation, cut_motifs, seam_of

SIDE = 384


@pytest.fixture(scope="module", params=["patterns", "gallery"])
def either(request):
    return toy_inputs(request.param)


@pytest.fixture(scope="module")
def full(either):
    """The latents and finished pictures of a default run of four."""
    return braid(either, empty(SIDE, count=4))[::2]


def test_every_spiral_repeats(either, figure):
    latents, pictures = [], []
    for seed, case in enumerate(CASES):
        latent, _, picture = braid(either, empty(SIDE), run("EscherConformal", **case), seed=seed)
        latents += correlation(decoded(either, latent), **case)
        pictures += correlation(picture, **case)
    figure(f"worst of 8: finished {min(pictures):.3f}, latent {min(latents):.3f}")
    assert min(pictures) >= 0.98
    assert min(latents) >= 0.9


@pytest.mark.parametrize("shift", [0, 2.3])
@pytest.mark.parametrize("steps", [4, 8])
def test_few_steps_repeat_on_a_models_own_sigmas(either, steps, shift, figure):
    inputs = either | {"model": shifted(either["model"], shift)}
    sigmas = comfy.samplers.calculate_sigmas(inputs["model"].get_model_object("model_sampling"), "simple", steps)
    latent = empty(SIDE, count=2)
    ours = advanced(inputs, latent, escher_sampler(inputs), sigmas)
    scores = correlation(decoded(inputs, ours))
    figure(f"worst {min(scores):.2f}")
    assert min(scores) >= 0.7
    distilled = braid(inputs, latent, steps=steps, schedule=run("EscherSchedule", spacing="distilled"))[0]
    assert torch.equal(distilled["samples"], ours["samples"])


def test_time_travel_repeats_too(either):
    latent, _, picture = braid(either, empty(SIDE), schedule=run("EscherSchedule", time_travel=0.75))
    assert correlation(decoded(either, latent))[0] >= 0.9
    assert correlation(picture)[0] >= 0.98


def test_the_finished_picture_is_the_poster_and_keeps_its_rim_and_its_outermost_copy(either, full):
    painted, picture = decoded(either, full[0]), full[1]
    assert error(picture, warp(painted, "project", feather=0.02)[0]) < 1e-5
    x, y = (v / SIDE - 0.5 for v in centres(SIDE, SIDE))
    assert (picture - painted)[:, torch.hypot(x, y) > 0.2].abs().max() < 0.02


def test_the_seam_cuts_at_most_half_as_many_motifs_as_the_canvass_edge(either, full, monkeypatch, figure):
    ours = sum(cut_motifs(picture, seam_of(picture)) for picture in decoded(either, full[0]))
    # The baseline is projected and healed as often, along its own cut.
    edge = torch.zeros(2)
    monkeypatch.setattr(copies, "cheapest_seam", lambda canvas, *_: Seam(canvas, edge))
    pictures = decoded(either, braid(either, empty(SIDE, count=4))[0])
    theirs = sum(cut_motifs(picture, edge + 0.01) for picture in pictures)
    figure(f"{ours} against {theirs}")
    assert ours <= theirs / 2 > 0


@pytest.mark.parametrize("sampler", ["euler", "heun", "euler_ancestral"])
def test_a_projection_leaves_copies_that_agree_alone(sampler):
    """The model's predictions are one exact spiral plus a trace of their input, so any disturbance would show."""
    inputs, (x, y) = toy_inputs(), (v - 128 for v in centres(256, 256))
    wave = (torch.hypot(x, y).log() * (math.tau / math.log(4))).sin()[None, ..., None].repeat(1, 1, 1, 3)
    exact = inputs["vae"].encode(warp(0.5 + 0.2 * wave, "twist")[0])
    inputs["model"].set_model_unet_function_wrapper(lambda _, given: exact + 0.01 * given["input"])
    on, off = (
        braid(inputs, empty(256), sampler_name=sampler, schedule=run("EscherSchedule", exact=setting))[0]["samples"]
        for setting in ("on", "off")
    )
    assert error(on, off) < 1e-3  # the latent has unit variance


def test_a_refined_or_enlarged_spiral_keeps_its_geometry(either, full, figure):
    for side, denoise in ((SIDE, 0.6), (512, 0.4)):
        before = resized(full[1][:1], (side, side))
        settings = {"steps": 12, "denoise": denoise, "start": "twisted", "seed": 9}
        latent, stages, picture = braid(either, {"samples": either["vae"].encode(before)}, **settings)
        figure(f"{side} px: latent {correlation(stages)[0]:.2f}, {psnr(picture, before):.1f} dB from the first")
        assert correlation(decoded(either, latent))[0] >= 0.9
        assert error(picture, before) < error(picture, warp(before, "twist")[0]) / 2


def draft_scores(inputs, pictures):
    """The median dB of drafts from their own full runs, and from another seed's."""
    draft = braid(inputs, empty(SIDE, count=len(pictures)), steps=12)[2]
    return [statistics.median(map(psnr, draft, each)) for each in (pictures, pictures.roll(1, 0))]


@pytest.mark.xfail(strict=True, reason="a draft has 2 of the 22 warm-up steps, whose fresh noise decides the picture")
def test_a_draft_is_within_20_db_of_the_full_run(either, full, figure):
    own, other = draft_scores(either, full[1])
    figure(f"median {own:.1f} dB, and {other:.1f} dB from another seed's")
    assert own >= 20


@pytest.mark.parametrize("either", ["patterns"], indirect=True)
def test_a_draft_shares_the_full_runs_last_noise(either, full):
    own, other = draft_scores(either, full[1])
    assert own > other + 6
