"""Hints, areas, masks and an inpainting model's picture, as the model receives them at each step."""

import types

import nodes
import pytest
import torch
import torch.nn.functional as F
from comfy_extras.nodes_model_patch import DiffSynthCnetPatch

from support.braiding import SPIRAL, braid, controlled, warp
from support.hosting import run
from support.models import empty, tiny_inputs
from support.pictures import centres, error, photo

SIDE = 128
X, Y = centres(SIDE, SIDE)
MARK = (torch.hypot(X - 96, Y - 40) < 12).float()[None]
HINT = MARK[..., None].repeat(1, 1, 1, 3)
# What the picture has last been through, at each of 12 steps.
STAGES = [None, None, "droste", "droste", *["twist"] * 2, *["droste"] * 4, *["twist"] * 2]


def expected(image, geometry=SPIRAL):
    return [image if stage is None else warp(image, stage, geometry)[0] for stage in STAGES]


@pytest.mark.parametrize("geometry", [SPIRAL, run("EscherPoles", periods=-1)], ids=["spiral", "poles"])
def test_a_hints_mark_is_where_escher_warp_puts_it_at_every_step(toy, geometry, figure):
    inputs, first = controlled(toy, HINT)
    # A second hint is wider than the picture, and the host takes its middle.
    inputs, second = controlled(inputs, F.pad(HINT.flip(1), (0, 0, 32, 32), value=1))
    braid(inputs, empty(SIDE), geometry, steps=12)
    worst = max(
        float((seen - right).abs().max())
        for hints, image in ((first, HINT), (second, HINT.flip(1)))
        for seen, right in zip(hints, expected(image, geometry), strict=True)
    )
    figure(f"largest difference {worst:.4f}")
    assert worst < 0.002
    control = inputs["positive"][0][1]["control"].previous_controlnet
    assert torch.equal(control.cond_hint_original, HINT.movedim(-1, 1))
    assert control.cond_hint is None


def test_a_hint_for_a_finished_spiral_stays_as_it_is(toy):
    inputs, hints = controlled(toy, HINT)
    braid(inputs, {"samples": toy["vae"].encode(HINT)}, steps=6, denoise=0.5, start="twisted")
    assert [torch.equal(hint, HINT) for hint in hints] == [True] * 6


def test_a_controlnet_that_is_a_model_patch_moves_too():
    inputs, seen = tiny_inputs("QwenImage"), []
    network = types.SimpleNamespace(
        additional_in_dim=0,
        process_input_latent_image=lambda latent: latent.flatten(1)[:, None],
        control_block=lambda image, hint, index: seen.append(hint.view(1, 16, 1, 16, 16)) or 0,
    )
    patch = DiffSynthCnetPatch(types.SimpleNamespace(model=network), inputs["vae"], HINT, 1.0)
    patch.models = list
    inputs["model"].set_model_double_block_patch(patch)
    braid(inputs, empty(SIDE), steps=12)
    assert all(error(a, inputs["vae"].encode(b)) < 0.003 for a, b in zip(seen, expected(HINT), strict=True))


@pytest.mark.parametrize("kind", ["mask", "area"])
def test_a_prompt_for_one_place_follows_that_place(toy, kind):
    """A model that answers with its prompt shows where each prompt applies."""
    model, seen = toy["model"].clone(), []
    model.set_model_unet_function_wrapper(
        lambda _, given: given["c"]["c_crossattn"][:, 0, :1, None, None].expand_as(given["input"])
    )
    model.set_model_sampler_post_cfg_function(lambda given: seen.append(given["denoised"][:, 0]) or given["denoised"])
    if kind == "mask":
        local = nodes.ConditioningSetMask().append(toy["positive"], MARK, "mask bounds", 1.0)[0]
    else:
        local = nodes.ConditioningSetArea().append(toy["positive"], 48, 48, 72, 16, 1.0)[0]
    braid(toy | {"model": model, "positive": toy["negative"] + local}, empty(SIDE), steps=12)
    weights = [share / (1 - share) for share in seen]
    painted = F.interpolate(weights[0][None], scale_factor=8)[0, ..., None].repeat(1, 1, 1, 3)
    assert weights[0].max() > 0.9
    for weight, right in zip(weights, expected(painted), strict=True):
        assert (weight - F.avg_pool2d(right[..., 0], 8)).abs().max() < 0.01


def test_an_inpainting_models_picture_and_mask_move():
    inputs, seen, image = tiny_inputs("Flux", in_channels=96), [], photo(size=(SIDE, SIDE))
    vae, model = inputs["vae"], inputs["model"]
    model.set_model_unet_function_wrapper(lambda _, given: seen.append(given["c"]["c_concat"]) or given["input"])
    positive, negative, latent = nodes.InpaintModelConditioning().encode(
        inputs["positive"], inputs["negative"], image, vae, MARK, noise_mask=False
    )
    braid(inputs | {"positive": positive, "negative": negative}, latent, steps=12)
    pictures = [vae.decode(model.model.process_latent_out(given[:, :16])) for given in seen]
    for given, picture, mask, right in zip(seen, pictures, expected(HINT), expected(pictures[0]), strict=True):
        assert error(F.pixel_shuffle(given[:, 16:], 8)[:, 0], mask[..., 0]) < 1e-3
        assert error(picture, right) < 0.05
    assert error(pictures[-1], pictures[0]) > 0.1
