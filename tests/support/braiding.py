"""The braid through its nodes, simple and custom."""

import comfy.samplers
import torch
from comfy_extras import nodes_custom_sampler as custom

from support.hosting import run

SPIRAL = run("EscherConformal")


def braid(inputs, latent, geometry=SPIRAL, **settings):
    return run("EscherKSampler", **inputs, latent_image=latent, geometry=geometry, **settings)


def warp(image, operator, geometry=SPIRAL, **settings):
    return run("EscherWarp", image=image, geometry=geometry, operator=operator, **settings)


def advanced(inputs, latent, sampler, sigmas, seed=0, guider=None):
    guider = guider or custom.BasicGuider().get_guider(inputs["model"], inputs["positive"])[0]
    noise = custom.Noise_EmptyNoise() if seed is None else custom.Noise_RandomNoise(seed)
    with torch.inference_mode():
        return custom.SamplerCustomAdvanced().sample(noise, guider, sampler, sigmas, latent)[0]


def escher_sampler(inputs, name="euler", **settings):
    return run(
        "EscherSampler", sampler=comfy.samplers.sampler_object(name), vae=inputs["vae"], geometry=SPIRAL, **settings
    )
