"""The braid among other samplers, wrappers, guiders and hooks."""

import comfy.hooks
import comfy.model_management as management
import comfy.samplers
import pytest
import torch
from comfy_extras import nodes_custom_sampler as custom

from support.braiding import advanced, braid, escher_sampler, watched
from support.hosting import run
from support.models import empty, tiny_upscaler, toy_inputs, with_lora
from support.pictures import centres, error, photo

TRAVEL = run("EscherSchedule", time_travel=0.75)


def wrapped(sampler, seen):
    """A sampler as other packs wrap one: it hands on a plain function in place of the host's denoiser."""

    def sample(model, x, sigmas, **settings):
        def denoiser(x, sigma, **arguments):
            seen["calls"] = seen.get("calls", 0) + 1
            return model(x, sigma, **arguments)

        seen["sigmas"], denoiser.inner_model, denoiser.sigmas = sigmas, model.inner_model, model.sigmas
        return sampler.sampler_function(denoiser, x, sigmas, **settings, **sampler.extra_options)

    return comfy.samplers.KSAMPLER(sample)


@pytest.mark.parametrize("steps", [2, 7, 8, 10])
@pytest.mark.parametrize("sampler", ["heun", "euler_ancestral"])
def test_the_chosen_sampler_takes_short_runs_too(toy, sampler, steps):
    chosen, euler = (braid(toy, empty(64), steps=steps, sampler_name=name)[0]["samples"] for name in (sampler, "euler"))
    assert error(chosen, euler) > 0.003


def test_another_packs_wrapper_sees_every_step_and_changes_nothing(toy):
    sigmas, seen, sampler = run("EscherSigmas", model=toy["model"], steps=12), {}, escher_sampler(toy)
    inside, alone = (advanced(toy, empty(64), each, sigmas)["samples"] for each in (wrapped(sampler, seen), sampler))
    assert torch.equal(inside, alone)
    assert torch.equal(seen["sigmas"], sigmas)
    assert seen["calls"] == 12


def test_a_protected_region_holds_inside_a_wrapper(toy):
    free = (centres(128, 128)[0] > 64).float()[None]
    latent = {"samples": toy["vae"].encode(photo(size=(128, 128))), "noise_mask": free}
    sigmas, sampler = run("EscherSigmas", model=toy["model"], steps=10, denoise=0.8), escher_sampler(toy)
    inside, alone = (advanced(toy, latent, each, sigmas)["samples"] for each in (wrapped(sampler, {}), sampler))
    same = (inside - alone).abs().amax(1)[0] < 1e-5
    assert same[4:12, :3].all()


def test_keyframes_follow_the_noise_level_through_time_travel(toy):
    hook, group, frames, seen = comfy.hooks.WeightHook(), comfy.hooks.HookGroup(), comfy.hooks.HookKeyframeGroup(), []
    hook.weights, hook.need_weight_init = {}, False
    for percent, strength in ((0, 1), (0.3, 0.6), (0.8, 0.2)):
        frames.add(comfy.hooks.HookKeyframe(strength, percent))
    group.add(hook)
    group.set_keyframes_on_hooks(frames)
    inputs = watched(toy, lambda given: seen.append((float(given["timestep"][0]), hook.strength)))
    braid(
        inputs | {"positive": comfy.hooks.set_hooks_for_conditioning(toy["positive"], group)},
        empty(64),
        schedule=TRAVEL,
    )
    last = toy["model"].model.model_sampling.percent_to_sigma(0.8)
    assert [strength for _, strength in seen[48:]] == [0.6 if sigma > last else 0.2 for sigma, _ in seen[48:]]
    assert len(seen) > 55


@pytest.mark.parametrize("steps", [4, 20])
def test_each_step_finds_its_place_among_the_runs_sigmas(toy, steps):
    places = []

    def note(given):
        known = given["c"]["transformer_options"]["sample_sigmas"]
        assert torch.equal(known, known.sort(descending=True)[0])
        places.append(known.tolist().index(float(given["timestep"][0])))

    sigmas = comfy.samplers.calculate_sigmas(toy["model"].model.model_sampling, "simple", steps)
    advanced(watched(toy, note), empty(64), escher_sampler(toy, schedule=TRAVEL), sigmas)
    assert places[steps] < places[steps - 1]


@pytest.mark.skipif(not hasattr(custom, "Guider_DualModel"), reason="this ComfyUI has no guider with two models")
def test_both_of_a_guiders_models_keep_their_lora_when_memory_is_short(monkeypatch):
    inputs = toy_inputs()
    models = with_lora(inputs["model"]), with_lora(toy_inputs()["model"])

    def sample():
        guider = custom.DualModelGuider.execute(models[0], inputs["positive"], 3, models[1], inputs["negative"]).args[0]
        sigmas = run("EscherSigmas", model=models[0], steps=8)
        return advanced(inputs, empty(64), escher_sampler(inputs), sigmas, guider=guider)["samples"]

    ample, decode = sample(), inputs["vae"].decode
    monkeypatch.setattr(inputs["vae"], "decode", lambda latent: (management.unload_all_models(), decode(latent))[1])
    assert torch.equal(sample(), ample)


def test_batch_index_counts_through_escher_sampler(toy):
    latent, sigmas = empty(64, count=2) | {"batch_index": [5, 2]}, run("EscherSigmas", model=toy["model"], steps=10)
    ours = advanced(toy, latent, escher_sampler(toy), sigmas, seed=3)["samples"]
    assert torch.equal(ours, braid(toy, latent, seed=3, steps=10)[0]["samples"])


def test_a_noise_mask_comes_out_only_if_it_still_fits(toy):
    latent = {"samples": toy["vae"].encode(photo(size=(64, 64))), "noise_mask": torch.ones(1, 1, 64, 64)}
    assert "noise_mask" not in braid(toy, latent, steps=3)[0]
    assert "noise_mask" in braid(toy, latent, steps=3, start="twisted")[0]
    assert "noise_mask" in latent


@pytest.mark.parametrize("step", [1, 3, 12])
def test_nan_stops_the_run_at_its_step(toy, step):
    calls, model = [], toy["model"].clone()
    model.set_model_sampler_post_cfg_function(
        lambda given: calls.append(1) or given["denoised"] * (torch.nan if len(calls) == step else 1)
    )
    with pytest.raises(ValueError, match=f"NaN at step {step}\\."):
        braid(toy | {"model": model}, empty(64), steps=12)
    assert len(calls) == step


@pytest.mark.parametrize("fault", ["geometry", "vae", "upscaler", "gligen", "empty"])
def test_what_can_fail_fails_before_the_first_step(fault, tmp_path):
    calls, settings = [], {}
    inputs = watched(toy_inputs(), calls.append)
    if fault == "geometry":
        settings["geometry"], words = run("EscherConformal", strands=0), "strands"
    elif fault == "vae":
        inputs["vae"].first_stage_model.decoder[0].bias.data += torch.nan
        words = "vae returned NaN"
    elif fault == "upscaler":
        settings["upscale_model"], words = tiny_upscaler(tmp_path, channels=1), "upscale_model"
    elif fault == "gligen":
        box = ("position", with_lora(toy_inputs()["model"]), [])
        inputs["positive"], words = [[inputs["positive"][0][0], {"gligen": box}]], "GLIGEN"
    else:
        settings["start"], words = "twisted", "latent_image is empty"
    with pytest.raises(ValueError, match=words):
        braid(inputs, empty(64), **settings)
    assert calls == []
