"""The braid, through its nodes, on the toy model."""

import statistics

import comfy.sample
import comfy.samplers
import pytest
import torch
from comfy_extras.nodes_upscale_model import ImageUpscaleWithModel

from escher.ops.noise import Noise, Purpose
from support.braiding import SPIRAL, advanced, braid, escher_sampler, warp
from support.hosting import run
from support.measures import decoded, edge_jump, plain, self_similarity
from support.models import empty, tiny_inputs, tiny_upscaler
from support.pictures import FAMILIES, centres, error, gradient, photo, psnr

NO_OPERATORS = run("EscherSchedule", warm_up=0, first_twist=0, untwist=0, last_twist=0)


@torch.inference_mode()
def appendix_b(toy, seed, upscaler, travel):
    """The paper's sampler as a plain loop, on the bare networks."""
    network, vae = toy["model"].model.diffusion_model, toy["vae"]
    sigmas = comfy.samplers.calculate_sigmas(toy["model"].model.model_sampling, "simple", 128)
    table_3 = {step: ("droste", 43 - step) for step in range(19, 41)} | {
        41: ("twist", 0),
        50: ("untwist", 1),
        97: ("twist", 2),
    }

    def velocity(x, sigma):
        return network(x, sigma[None], toy["positive"][0][0])

    x = torch.randn(1, 16, 16, 24, generator=torch.Generator().manual_seed(seed))
    for step, (sigma, following) in enumerate(zip(sigmas, sigmas[1:], strict=False)):
        if step in table_3:
            operator, key = table_3[step]
            pixels = vae.decode(x - sigma * velocity(x, sigma))
            if operator != "droste":
                pixels = ImageUpscaleWithModel.execute(upscaler, pixels).args[0]
            pixels = warp(pixels, operator, width=192, height=128)[0]
            x = (1 - following) * vae.encode(pixels) + following * Noise(seed).like(x, Purpose.OPERATOR, key)
        else:
            x = x + (following - sigma) * velocity(x, sigma)
    if travel:
        tail = torch.cat([torch.tensor([travel]), sigmas[sigmas < 0.995 * travel]])
        x = (1 - travel) * x + travel * Noise(seed).like(x, Purpose.TIME_TRAVEL)
        for sigma, following in zip(tail, tail[1:], strict=False):
            x = x + (following - sigma) * velocity(x, sigma)
    return x


@pytest.mark.parametrize("travel", [0, 0.75])
def test_128_steps_equal_a_plain_loop_of_appendix_b(toy, travel, tmp_path, figure):
    upscaler, schedule = tiny_upscaler(tmp_path), run("EscherSchedule", spacing="scheduler", time_travel=travel)
    ours = braid(toy, empty(192, 128), seed=5, steps=128, schedule=schedule, upscale_model=upscaler)[0]["samples"]
    difference = float((ours - appendix_b(toy, 5, upscaler, travel)).abs().max())
    figure(f"largest latent difference {difference:.1e}")
    assert difference < 1e-3


@pytest.mark.parametrize("family", ["Flux", "SD15"])
@pytest.mark.parametrize("denoise", [1, 0.6])
def test_without_operators_euler_is_the_stock_ksampler(family, denoise):
    inputs = tiny_inputs(family)
    latent = {"samples": torch.rand(2, inputs["vae"].latent_channels, 8, 8)}
    ours, stages, _ = braid(inputs, latent, seed=3, steps=9, cfg=2, denoise=denoise, schedule=NO_OPERATORS)
    assert torch.equal(ours["samples"], plain(inputs, latent, 3, 9, denoise=denoise, cfg=2)["samples"])
    assert stages.shape == (2, 64, 64, 3)


@pytest.fixture(scope="module")
def stock(toy):
    return torch.cat([decoded(toy, plain(toy, empty(384), seed)) for seed in range(8)])


def test_48_fast_steps_draw_the_picture_of_128(toy, stock, figure):
    def pictures(**settings):
        return decoded(toy, braid(toy, empty(384, count=8), **settings)[0])

    fast = pictures(schedule=run("EscherSchedule", exact="off"))
    full = pictures(steps=128, schedule=run("EscherSchedule", spacing="scheduler"))
    agreement = [psnr(a, b) for a, b in zip(fast, full, strict=True)]
    scores = [statistics.mean(self_similarity(images, SPIRAL)) for images in (fast, full, stock)]
    figure(f"median {statistics.median(agreement):.1f} dB, worst {min(agreement):.1f} dB")
    figure("self-similarity: fast {:.2f}, 128 steps {:.2f}, plain {:.2f}".format(*scores))
    assert statistics.median(agreement) >= 22
    assert min(scores[:2]) > scores[2] + 0.3


def test_braided_tilings_join_across_their_edges(toy, stock, figure):
    tiling = run("EscherTiling")
    braided = torch.cat([decoded(toy, braid(toy, empty(384), tiling, seed=seed)[0]) for seed in range(8)])
    jumps = edge_jump(braided, tiling), edge_jump(stock, tiling)
    detail = float(
        gradient(warp(braided, "droste", tiling)[0]).mean() / gradient(warp(stock, "droste", tiling)[0]).mean()
    )
    figure(
        f"jump {jumps[0]:.3f} braided, {jumps[1]:.3f} folded afterwards; detail {detail:.2f} of the folded picture's"
    )
    assert jumps[0] <= jumps[1] / 2
    assert detail > 0.7  # an empty picture would have no jumps either


@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_braids_and_shows_its_stages(toy, family):
    geometry = run(family)
    latent, stages, _ = braid(toy, empty(192, 128), geometry, steps=16)
    assert stages.shape == (1 if family == "EscherRimrings" else 4, 128, 192, 3)
    assert error(warp(stages[-1:], "project", geometry)[0], stages[-1:]) < 0.02
    assert error(decoded(toy, latent), stages[-1:]) < 0.15


def test_seeds_repeat_and_differ(toy):
    a, b, again = (
        braid(toy, empty(64), seed=seed, steps=12, sampler_name="euler_ancestral")[0]["samples"]
        for seed in (1, 2**64 - 1, 1)
    )
    assert torch.equal(a, again)
    assert error(a, b) > 0.05


@pytest.mark.parametrize("sampler", ["euler", "dpmpp_2m_sde"])
def test_each_latent_of_a_batch_equals_its_single_run(toy, sampler):
    latents = toy["vae"].encode(torch.cat([photo(name, (96, 96)) for name in ("coffee", "rocket")]))
    before, settings = latents.clone(), {"steps": 14, "denoise": 0.8, "sampler_name": sampler}
    both, stages, _ = braid(toy, {"samples": latents}, **settings)
    for item in (0, 1):
        single, own, _ = braid(toy, {"samples": latents[item : item + 1], "batch_index": [item]}, **settings)
        assert torch.allclose(both["samples"][item], single["samples"][0], atol=2e-3)
        assert torch.allclose(stages.chunk(2)[item], own, atol=2e-3)
    assert torch.equal(latents, before)


@pytest.mark.parametrize("steps", [1, 4, 8, 20])
@pytest.mark.parametrize("spacing", ["fast", "scheduler"])
def test_few_steps_still_end_in_the_geometry(toy, steps, spacing):
    latent, stages, _ = braid(toy, empty(256), steps=steps, schedule=run("EscherSchedule", spacing=spacing))
    assert error(warp(stages[-1:], "project")[0], stages[-1:]) < 0.01
    assert self_similarity(decoded(toy, latent), SPIRAL)[0] > 0.3


@pytest.mark.parametrize("denoise", [0.6, 0.3, 0.05])
def test_a_starting_picture_comes_out_twisted(toy, denoise):
    image = decoded(toy, plain(toy, empty(256)))
    result = decoded(toy, braid(toy, {"samples": toy["vae"].encode(image)}, steps=20, denoise=denoise, seed=1)[0])
    assert error(result, warp(image, "twist")[0]) < 0.8 * error(result, image)


@pytest.mark.parametrize(("steps", "travel"), [(1, 0), (24, 0), (24, 0.75)])
def test_a_protected_region_keeps_its_pixels_and_recurs(toy, steps, travel):
    image, (x, y) = photo(size=(384, 384)), centres(384, 384)
    face = (torch.hypot(x - 168, y - 88) < 56).float()[None]
    latent = {"samples": toy["vae"].encode(image), "noise_mask": 1 - face[None]}
    result = braid(toy, latent, steps=steps, denoise=0.8, schedule=run("EscherSchedule", time_travel=travel))[0][
        "samples"
    ]
    twisted, faces = warp(decoded(toy, latent), "twist", mask=face)
    kept = -torch.nn.functional.max_pool2d(-faces, 24, 8, 8)[0] > 0.999
    difference = (result - toy["vae"].encode(twisted)).abs().amax(1)[0]
    assert kept[16:32, 16:32].any()  # the second copy
    assert difference[kept].max() < 1e-3
    assert difference[~kept].mean() > 0.1


def test_the_custom_sampler_nodes_equal_the_simple_one(toy):
    schedule = run("EscherSchedule", time_travel=0.75)
    sigmas = run("EscherSigmas", model=toy["model"], steps=20, schedule=schedule)
    ours = advanced(toy, empty(96), escher_sampler(toy, schedule=schedule), sigmas, seed=4)
    assert torch.equal(ours["samples"], braid(toy, empty(96), seed=4, steps=20, schedule=schedule)[0]["samples"])


def test_split_sigmas_keep_the_geometry_or_say_what_to_change(toy):
    sigmas, sampler = run("EscherSigmas", model=toy["model"]), escher_sampler(toy)
    whole, euler = advanced(toy, empty(64), sampler, sigmas)["samples"], comfy.samplers.sampler_object("euler")
    for step, second in ((47, euler), (42, escher_sampler(toy, start="twisted"))):
        first = advanced(toy, empty(64), sampler, sigmas[: step + 1])
        assert torch.allclose(advanced(toy, first, second, sigmas[step:], seed=None)["samples"], whole, atol=2e-3)
    with pytest.raises(ValueError, match="Split them below"):
        advanced(toy, empty(64), sampler, sigmas[:28])
    with pytest.raises(ValueError, match="Set start to twisted"):
        advanced(toy, first, sampler, sigmas[42:], seed=None)


def test_unusable_inputs_are_refused(toy):
    with pytest.raises(ValueError, match="denoise is 0"):
        braid(toy, empty(64), denoise=0)
    with pytest.raises(ValueError, match="VAE that belongs"):
        braid(toy | {"vae": tiny_inputs("SD15")["vae"]}, empty(64))
    with pytest.raises(ValueError, match="still picture"):
        braid(tiny_inputs("QwenImage"), {"samples": torch.zeros(1, 16, 3, 8, 8)})
