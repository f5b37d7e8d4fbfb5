"""The toy's networks as a real MODEL and VAE of the host."""

from pathlib import Path

import comfy.latent_formats
import comfy.model_base
import comfy.model_management as management
import comfy.model_patcher
import comfy.sd
import comfy.supported_models_base
import torch
from safetensors.torch import load_file

from .networks import CHANNELS, GALLERY, THEMES, Autoencoder, Denoiser

FOLDER = Path(__file__).parent
MODELS = {"patterns": FOLDER / "denoiser.safetensors", "gallery": FOLDER / "gallery.safetensors"}


class Format(comfy.latent_formats.LatentFormat):
    latent_channels = CHANNELS
    latent_rgb_factors = [[0.2 * (channel % 3 == colour) for colour in range(3)] for channel in range(CHANNELS)]


class Config(comfy.supported_models_base.BASE):
    latent_format = Format
    unet_extra_config = {}
    memory_usage_factor = 0.05


class Velocity(Denoiser):
    dtype = torch.float32

    def __init__(self, channels, packing, shape, **_):
        super().__init__(channels, **shape)
        self.packing = packing

    def forward(self, x, sigma, context, **_):
        cells = torch.pixel_shuffle(x, self.packing)
        clean = super().forward(cells, sigma, context[:, 0, : len(THEMES)])
        return (x - torch.pixel_unshuffle(clean, self.packing)) / sigma[:, None, None, None]


def patcher(module):
    return comfy.model_patcher.ModelPatcher(module, management.get_torch_device(), management.unet_offload_device())


def load_model(path=MODELS["patterns"]):
    weights = load_file(path)
    channels = weights["enter.weight"].shape[1]
    shape = GALLERY if "place.weight" in weights else {}
    config = Config({"channels": channels, "packing": 1 if channels == CHANNELS else 2, "shape": shape})
    if channels != CHANNELS:
        config.latent_format = comfy.latent_formats.Flux2()
    model = comfy.model_base.BaseModel(config, comfy.model_base.ModelType.FLUX, unet_model=Velocity)
    model.diffusion_model.load_state_dict(weights)
    return patcher(model.requires_grad_(False))


def load_vae():
    vae = comfy.sd.VAE({"pixel_space_vae": torch.tensor(1.0)}, dtype=torch.float32)
    vae.first_stage_model = Autoencoder().eval().requires_grad_(False)
    vae.first_stage_model.load_state_dict(load_file(FOLDER / "autoencoder.safetensors"))
    vae.latent_channels, vae.downscale_ratio, vae.upscale_ratio = CHANNELS, 8, 8
    vae.patcher, vae.size = patcher(vae.first_stage_model), None
    return vae


def prompt(theme="night"):
    return [[torch.tensor([[[float(theme == name) for name in THEMES]]]), {}]]


class EscherToy:
    RETURN_TYPES = ("MODEL", "VAE", "CONDITIONING", "CONDITIONING", "CONDITIONING")
    RETURN_NAMES = ("model", "vae", *THEMES, "empty")
    FUNCTION = "load"
    CATEGORY = "Escher/toy"

    @classmethod
    def INPUT_TYPES(cls):
        return {"required": {}, "optional": {"scenes": (list(MODELS),)}}

    def load(self, scenes="patterns"):
        return load_model(MODELS[scenes]), load_vae(), *map(prompt, THEMES), prompt(None)


NODE_CLASS_MAPPINGS = {"EscherToy": EscherToy}
