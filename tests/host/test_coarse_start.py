"""The steps before the first twist, at half the side."""

import comfy.hooks
import pytest
import torch

from escher.ops.braid import pooled
from support.braiding import advanced, braid, controlled, escher_sampler, warp, watched
from support.hosting import run
from support.measures import decoded
from support.models import empty, tiny_inputs, tiny_upscaler, toy_inputs
from support.pictures import centres, error, photo, resized
from support.recursion import correlation

COARSE = run("EscherSchedule", coarse_start=True)


def evaluations(inputs, latent, **settings):
    """Each state that the model is given, with its sigma, and the node's outputs."""
    seen = []
    outputs = braid(watched(inputs, lambda a: seen.append((a["input"], float(a["timestep"][0])))), latent, **settings)
    return seen, outputs


def test_it_is_off_by_default_and_gives_27_of_48_steps_a_quarter_of_the_cells(toy, tmp_path):
    full, _ = evaluations(toy, empty(128, 64), schedule=run("EscherSchedule"))
    coarse, outputs = evaluations(toy, empty(128, 64), schedule=COARSE, upscale_model=tiny_upscaler(tmp_path))
    assert [x.shape[2:] for x, _ in full] == [(8, 16)] * 48
    assert [x.shape[2:] for x, _ in coarse] == [(4, 8)] * 27 + [(8, 16)] * 21
    levels = [sigma for _, sigma in full]
    assert [sigma for _, sigma in coarse] == pytest.approx([v / (2 - v) for v in levels[:27]] + levels[27:], abs=1e-6)
    assert outputs[0]["samples"].shape == (1, 16, 8, 16)
    assert [image.shape for image in outputs[1:]] == [(4, 64, 128, 3), (1, 64, 128, 3)]


@pytest.mark.parametrize("family", ["Flux", "Flux2", "SDXL", "QwenImage", "ChromaRadiance"])
def test_every_state_has_the_noise_of_its_sigma_at_an_awkward_size(family):
    inputs, seen = tiny_inputs(family), []
    inputs["model"].set_model_unet_function_wrapper(
        lambda _, a: seen.append((a["input"], float(a["timestep"][0]))) or 0 * a["input"]
    )
    inputs["vae"].encode = lambda image, encode=inputs["vae"].encode: inputs["model"].model.process_latent_out(
        0 * encode(image)
    )
    latent = {"samples": 0 * inputs["vae"].encode(photo(size=(208, 176)))}
    result = braid(inputs, latent, steps=9, schedule=COARSE)[0]["samples"]
    assert result.shape == latent["samples"].shape != seen[0][0].shape
    assert [float(x.std()) / sigma for x, sigma in seen] == pytest.approx([1] * 9, abs=0.08)


def test_pooled_noise_is_white_whatever_the_sizes():
    noise = 2 * pooled(torch.randn(64, 4, 27, 22, generator=torch.Generator().manual_seed(0)), (12, 10))
    assert noise.std((0, 1)).sub(1).abs().max() < 0.16
    assert abs((noise[..., 1:, :] * noise[..., :-1, :]).mean()) < 0.02


def test_a_coarse_spiral_repeats(figure):
    inputs = toy_inputs("gallery")
    latent, _, picture = braid(inputs, empty(384, count=2), schedule=COARSE)
    scores = min(correlation(decoded(inputs, latent))), min(correlation(picture))
    figure("worst of 2: latent {:.2f}, finished {:.3f}".format(*scores))
    assert scores[0] >= 0.9 and scores[1] >= 0.98


@pytest.mark.parametrize(("node", "coarse"), [("EscherTiling", True), ("EscherRimrings", False)])
def test_a_late_twist_is_not_waited_for(toy, node, coarse):
    seen, _ = evaluations(toy, empty(64), geometry=run(node), schedule=COARSE)
    small = [sigma for x, sigma in seen if x.shape[-1] == 4]
    assert bool(small) == coarse
    assert all(sigma >= 0.7 / 1.3 for sigma in small)


def test_a_hint_is_halved_and_moved_and_a_protected_place_holds(toy):
    x, y = centres(128, 128)
    hint = (torch.hypot(x - 96, y - 40) < 12).float()[None, ..., None].repeat(1, 1, 1, 3)
    inputs, hints = controlled(toy, hint)
    latent = {"samples": toy["vae"].encode(photo(size=(128, 128))), "noise_mask": (x > 64).float()[None]}
    coarse, full = (braid(inputs, latent, steps=12, schedule=s)[0]["samples"] for s in (COARSE, None))
    small = resized(hint, (64, 64))
    for step, right in ((0, small), (3, warp(small, "droste")[0]), (5, warp(hint, "twist")[0])):
        assert error(hints[step], right) < 0.003
    assert 0.25 < ((coarse - full).abs().amax(1) < 1e-5).float().mean() < 0.6


def test_the_custom_sampler_does_the_same(toy):
    sigmas = run("EscherSigmas", model=toy["model"], steps=12, schedule=COARSE)
    ours = advanced(toy, empty(64), escher_sampler(toy, schedule=COARSE), sigmas)["samples"]
    assert torch.equal(ours, braid(toy, empty(64), steps=12, schedule=COARSE)[0]["samples"])


def test_keyframes_go_back_when_the_picture_grows(toy):
    hook, group, frames, seen = comfy.hooks.WeightHook(), comfy.hooks.HookGroup(), comfy.hooks.HookKeyframeGroup(), []
    hook.weights, hook.need_weight_init = {}, False
    for percent, strength in ((0, 1), (0.4, 0.5)):
        frames.add(comfy.hooks.HookKeyframe(strength, percent))
    group.add(hook)
    group.set_keyframes_on_hooks(frames)
    inputs = watched(toy, lambda given: seen.append((float(given["timestep"][0]), hook.strength)))
    positive = comfy.hooks.set_hooks_for_conditioning(toy["positive"], group)
    braid(inputs | {"positive": positive}, empty(64), schedule=COARSE)
    change = toy["model"].model.model_sampling.percent_to_sigma(0.4)
    assert [strength for _, strength in seen] == [1 if sigma > change else 0.5 for sigma, _ in seen]
    assert [strength for _, strength in seen[26:28]] == [0.5, 1]
