"""Every stock sampler and model family, and what else artists put between the loader and the sampler."""

import comfy.controlnet
import comfy.samplers
import nodes
import pytest
import torch
from comfy_extras import nodes_easycache
from comfy_extras.nodes_model_advanced import ModelSamplingDiscrete

from escher.nodes.host.sampling import sigma_at
from support.hosting import run
from support.measures import decoded, plain
from support.models import CONFIGS, empty, load_upscaler, taef2, tiny_inputs, tiny_upscaler, with_lora
from support.pictures import error

SPIRAL, TILING = run("EscherConformal"), run("EscherTiling")
LAYOUT = run("EscherDiscLayout", radius=0.65, window_size=64)[0]
SPREAD = 0.4


def latent_for(inputs, side=64):
    return {"samples": torch.zeros_like(inputs["vae"].encode(torch.zeros(1, side, side, 3)))}


def braid(inputs, geometry=SPIRAL, **settings):
    return run(
        "EscherKSampler", **inputs, geometry=geometry, **{"latent_image": latent_for(inputs), "steps": 10} | settings
    )


def field(inputs, **settings):
    first = run("EscherFieldSampler", **inputs, layout=LAYOUT, **{"steps": 3} | settings)
    repaired = run("EscherFieldRepair", **inputs, field=first, **{"steps": 2} | settings)
    assert len(repaired.windows) > len(first.windows)
    return run("EscherFieldRender", field=repaired, width=64, zoom=3)[0]


def is_picture(image):
    return image.dtype == torch.float32 and 0 <= image.min() < image.max() <= 1


def gaussian(family):
    """A pixel-space model whose ideal denoiser is known: its data are N(0, SPREAD²)."""
    inputs = tiny_inputs(family) | {"vae": tiny_inputs("ChromaRadiance")["vae"]}
    model = inputs["model"]
    model.model.latent_format = comfy.latent_formats.ChromaRadiance()

    def denoise(_, arguments):
        x, sigma = arguments["input"], arguments["timestep"][:, None, None, None]
        signal = 1 - sigma if family == "Flux" else 1
        return x * signal * SPREAD**2 / (signal**2 * SPREAD**2 + sigma**2)

    model.set_model_unet_function_wrapper(denoise)
    return inputs


@pytest.mark.parametrize("family", ["Flux", "SD15"])
@pytest.mark.parametrize("sampler", comfy.samplers.KSampler.SAMPLERS)
def test_every_stock_sampler_braids_and_fuses_to_the_right_spread(sampler, family):
    inputs, settings = gaussian(family), {"sampler_name": sampler, "steps": 32}
    stock = plain(inputs, latent_for(inputs), steps=32, sampler=sampler)["samples"].std()
    # Operators blur the prediction, and so lower the spread; repeated or mis-scaled noise would raise it.
    spread = braid(inputs, **settings)[0]["samples"].std()
    assert 0.5 * min(stock, SPREAD) < spread < 1.1 * max(stock, SPREAD)
    window = run("EscherFieldSampler", **inputs, layout=LAYOUT, **settings).windows[0]
    pixels = window.levels[0][:, window.weight[::2, ::2] > 127]  # what shows of it; the rest is resampled
    assert 0.88 * min(stock, SPREAD) < (pixels / 127.5).std() < 1.1 * max(stock, SPREAD)


@pytest.mark.parametrize("family", CONFIGS)
def test_a_braid_a_tiling_and_a_repaired_field_run_on(family):
    inputs = tiny_inputs(family)
    two = {"samples": torch.cat([latent_for(inputs)["samples"]] * 2)}
    latent, stages, _ = braid(inputs, latent_image=two, cfg=2, steps=12)
    assert latent["samples"].shape == two["samples"].shape
    assert latent["samples"].isfinite().all()
    assert len(stages) == 8
    assert is_picture(stages)
    masked = {"samples": latent["samples"], "noise_mask": torch.rand(1, 1, 64, 64).round()}
    assert is_picture(braid(inputs, TILING, latent_image=masked, denoise=0.7)[1])
    assert is_picture(field(inputs, cfg=2))


def test_v_prediction_levels_are_translated():
    inputs = tiny_inputs("SD15")
    inputs["model"] = ModelSamplingDiscrete().patch(inputs["model"], "v_prediction", False)[0]
    assert sigma_at(inputs["model"].get_model_object("model_sampling"), 0.75) == 3
    assert len(braid(inputs, steps=24)[1]) == 4


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_models_and_vaes(dtype):
    inputs = tiny_inputs("Flux", dtype=dtype)
    inputs["vae"].first_stage_model.to(dtype)
    inputs["vae"].vae_dtype = dtype
    assert is_picture(braid(inputs)[1])
    assert is_picture(field(inputs))


@pytest.mark.parametrize("scale", [1, 2])
def test_a_vae_that_decodes_to_rgba(scale, tmp_path):
    inputs = gaussian("Flux")
    inputs["model"].model.latent_format.latent_channels = inputs["vae"].latent_channels = inputs[
        "vae"
    ].output_channels = 4
    stages = braid(
        inputs, latent_image={"samples": torch.zeros(1, 4, 64, 64)}, upscale_model=tiny_upscaler(tmp_path, scale)
    )[1]
    assert stages.shape[1:] == (64, 64, 4)
    assert is_picture(stages[..., 3])


def test_real_esrgan_runs_in_the_loop(toy, weights):
    esrgan = load_upscaler(weights / "realesr-animevideov3.safetensors")
    sharp, soft = (
        decoded(toy, braid(toy, latent_image=empty(192), steps=24, upscale_model=u)[0]) for u in (esrgan, None)
    )
    assert 0 < error(sharp, soft) < 0.1


def test_real_taef2_runs_in_the_loop(weights):
    inputs = tiny_inputs("Flux2") | {"vae": taef2(weights)}
    stages = braid(inputs, upscale_model=load_upscaler(weights / "realesr-animevideov3.safetensors"))[1]
    assert stages.shape[1:] == (64, 64, 3)
    assert is_picture(stages)
    assert is_picture(field(inputs))


def with_values(inputs, **values):
    return inputs | {"positive": [[text, extra | values] for text, extra in inputs["positive"]]}


def test_loras_guidance_and_reference_pictures_take_effect():
    inputs = tiny_inputs("Flux")
    changed = [
        inputs | {"model": with_lora(inputs["model"])},
        with_values(inputs, guidance=9.0),
        with_values(inputs, reference_latents=[torch.full((1, 16, 8, 8), 3.0)]),
    ]
    for make in (lambda i: braid(i)[0]["samples"], field):
        before = make(inputs)
        assert all(not torch.equal(make(other), before) for other in changed)


class Control(comfy.controlnet.ControlBase):
    def __init__(self):
        super().__init__()
        self.calls = []  # shared with its copies

    def get_control(self, *_):
        self.calls.append(1)


def positional(kind):
    if kind == "inpainting":
        return tiny_inputs("Flux", in_channels=96)
    inputs = tiny_inputs("Flux")
    if kind == "ControlNet":
        return with_values(inputs, control=Control())
    if kind == "area":
        return inputs | {"positive": nodes.ConditioningSetArea().append(inputs["positive"], 32, 32, 0, 0, 1.0)[0]}
    return with_values(inputs, mask=torch.ones(1, 64, 64), mask_strength=1.0)


@pytest.mark.parametrize("kind", ["ControlNet", "area", "mask", "inpainting"])
def test_conditioning_tied_to_places_runs_but_for_inpainting_on_a_field(kind):
    inputs = positional(kind)
    if kind == "inpainting":
        with pytest.raises(ValueError, match="inpainting.*every window"):
            field(inputs)
    else:
        assert is_picture(field(inputs))
    calls = inputs["positive"][0][1].get("control", Control()).calls
    calls.clear()
    for geometry in (SPIRAL, TILING, run("EscherConformal", periods=0)):
        assert is_picture(braid(inputs, geometry)[1])
    assert len(calls) == 30 * (kind == "ControlNet")


@pytest.mark.parametrize("cache", ["EasyCacheNode", "LazyCacheNode"])
def test_caches_are_refused(toy, cache):
    cached = toy | {"model": getattr(nodes_easycache, cache).execute(toy["model"], 0.2, 0.15, 0.95, False).args[0]}
    for make in (braid, field):
        with pytest.raises(ValueError, match="Bypass that node"):
            make(cached)
