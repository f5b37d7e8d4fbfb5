"""The braid through its nodes, simple and custom."""

import comfy.controlnet
import comfy.samplers
import nodes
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


def watched(inputs, note):
    """The same inputs, with `note(arguments)` called at each evaluation of the model."""
    model = inputs["model"].clone()
    model.set_model_unet_function_wrapper(
        lambda apply, given: (note(given), apply(given["input"], given["timestep"], **given["c"]))[1]
    )
    return inputs | {"model": model}


class Network(torch.nn.Module):
    """In the place of a ControlNet's weights: it records its hints, and steers nothing."""

    dtype = torch.float32

    def __init__(self):
        super().__init__()
        self.hints = []

    def forward(self, hint, **_):
        self.hints.append(hint.movedim(1, -1))
        return {}


def controlled(inputs, image):
    network = Network()
    control = comfy.controlnet.ControlNet(network, load_device=torch.device("cpu"))
    positive, negative = nodes.ControlNetApplyAdvanced().apply_controlnet(
        inputs["positive"], inputs["negative"], control, image, 1.0, 0.0, 1.0
    )
    return inputs | {"positive": positive, "negative": negative}, network.hints
