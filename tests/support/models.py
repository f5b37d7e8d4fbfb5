"""Small models made from the host's own classes, with random weights."""

import dataclasses

import comfy.sd
import comfy.supported_models as supported
import pytest
import torch
from comfy.ldm.chroma_radiance.model import ChromaRadianceParams
from comfy.ldm.flux.model import FluxParams
from comfy.taesd.taesd import TAESD
from comfy_extras.nodes_upscale_model import UpscaleModelLoader
from safetensors.torch import save_file

from escher_toy.loading import MODELS, load_model, load_vae, patcher, prompt

TEXT = 32
DIT = {
    "context_in_dim": TEXT, "hidden_size": 64, "mlp_ratio": 2.0, "num_heads": 2, "depth": 1, "depth_single_blocks": 1,
    "axes_dim": [8, 12, 12], "theta": 10000, "qkv_bias": True, "txt_ids_dims": [], "vec_in_dim": TEXT,
}  # fmt: skip
FLUX = DIT | {"in_channels": 16, "out_channels": 16, "patch_size": 2, "guidance_embed": True}
FLUX2 = FLUX | {
    "in_channels": 128, "out_channels": 128, "patch_size": 1, "axes_dim": [8] * 4, "vec_in_dim": None, "txt_ids_dims": [3],
    "global_modulation": True, "mlp_silu_act": True, "qkv_bias": False, "ops_bias": False, "default_ref_method": "index",
}  # fmt: skip
RADIANCE = DIT | {
    "in_channels": 3, "out_channels": 3, "patch_size": 16, "in_dim": 64, "out_dim": 64, "hidden_dim": 64, "n_layers": 1,
    "nerf_hidden_size": 8, "nerf_mlp_ratio": 1, "nerf_depth": 1, "nerf_max_freqs": 2, "nerf_tile_size": 0, "use_x0": False,
    "nerf_final_head_type": "linear", "nerf_embedder_dtype": None, "use_sequential_txt_ids": False,
}  # fmt: skip
UNET = {
    "image_size": 32, "in_channels": 4, "out_channels": 4, "model_channels": 32, "num_res_blocks": [1, 1],
    "channel_mult": [1, 2], "transformer_depth": [0, 1], "transformer_depth_output": [0, 0, 1, 1],
    "transformer_depth_middle": 1, "context_dim": TEXT, "use_spatial_transformer": True, "legacy": False,
}  # fmt: skip
QWEN = {
    "num_layers": 1,
    "attention_head_dim": 32,
    "num_attention_heads": 2,
    "joint_attention_dim": TEXT,
    "axes_dims_rope": (8, 12, 12),
}
PIXELDIT = {
    "num_groups": 2, "hidden_size": 64, "pixel_hidden_size": 4, "pixel_attn_hidden_size": 32, "pixel_num_groups": 2,
    "patch_depth": 1, "pixel_depth": 1, "txt_embed_dim": TEXT, "txt_max_length": 8,
}  # fmt: skip


def known(config, parameters):
    """The settings that this host's version of a model knows."""
    return {field.name: config[field.name] for field in dataclasses.fields(parameters) if field.name in config}


CONFIGS = {
    "Flux": known(FLUX, FluxParams),
    "Flux2": known(FLUX2, FluxParams),
    "SD15": UNET,
    "SDXL": UNET | {"adm_in_channels": TEXT + 1536, "num_classes": "sequential", "use_linear_in_transformer": True},
    "QwenImage": QWEN,
    "ChromaRadiance": known(RADIANCE, ChromaRadianceParams),
    "PixelDiTT2I": PIXELDIT,
}


def randomised(module):
    generator = torch.Generator().manual_seed(0)
    for name, weight in module.requires_grad_(False).named_parameters():
        noise = torch.randn(weight.shape, generator=generator)
        if weight.ndim > 1:
            weight.copy_(0.7 * noise / weight[0].numel() ** 0.5)
        else:
            weight.copy_(0.02 * noise + (not name.endswith(("bias", "shift"))))
    return module


def tiny_model(family, dtype=torch.float32, **changes):
    if not hasattr(supported, family):
        pytest.skip(f"this ComfyUI is older than {family}")
    config = getattr(supported, family)(CONFIGS[family] | changes)
    config.set_inference_dtype(dtype, None)
    return patcher(randomised(config.get_model({})))


class Packed(torch.nn.Module):
    """The toy's autoencoder with FLUX.2's shape: 128 channels at stride 16."""

    def __init__(self, inner):
        super().__init__()
        self.inner = inner

    def encode(self, pixels):
        return torch.pixel_unshuffle(self.inner.encode(pixels).repeat(1, 2, 1, 1), 2)

    def decode(self, latent):
        return self.inner.decode(torch.pixel_shuffle(latent, 2)[:, :16])


def wan_vae():
    """The host's video VAE, as Qwen-Image uses it, made narrow."""
    from comfy.ldm.wan.vae import WanVAE

    network = WanVAE(
        dim=8,
        z_dim=16,
        dim_mult=[1, 1, 1, 1],
        num_res_blocks=1,
        attn_scales=[],
        temperal_downsample=[False, True, True],
    )
    vae = comfy.sd.VAE({"pixel_space_vae": torch.tensor(1.0)})
    vae.first_stage_model, vae.patcher = randomised(network.eval()), patcher(network)
    vae.latent_channels, vae.latent_dim = 16, 3
    vae.upscale_ratio, vae.downscale_ratio = (lambda n: max(0, n * 4 - 3), 8, 8), (lambda n: max(0, (n + 3) // 4), 8, 8)
    return vae


def tiny_vae(family):
    if family in ("ChromaRadiance", "PixelDiTT2I"):
        return comfy.sd.VAE({"pixel_space_vae": torch.tensor(1.0)})
    if family == "QwenImage":
        return wan_vae()
    if family in ("SD15", "SDXL"):
        return comfy.sd.VAE(randomised(TAESD()).state_dict())
    vae = load_vae()
    if family == "Flux2":
        # It still reports a stride of 8, as the host's TAEF2 does.
        vae.first_stage_model, vae.latent_channels = Packed(vae.first_stage_model), 128
    return vae


def tiny_prompt(seed=0):
    generator = torch.Generator().manual_seed(seed)
    return [
        [torch.randn(1, 4, TEXT, generator=generator), {"pooled_output": torch.randn(1, TEXT, generator=generator)}]
    ]


def tiny_inputs(family, **settings):
    return {
        "model": tiny_model(family, **settings),
        "vae": tiny_vae(family),
        "positive": tiny_prompt(),
        "negative": tiny_prompt(1),
    }


def toy_inputs(scenes="patterns"):
    return {"model": load_model(MODELS[scenes]), "vae": load_vae(), "positive": prompt(), "negative": prompt(None)}


def empty(width, height=None, count=1):
    return {"samples": torch.zeros(count, 16, (height or width) // 8, width // 8)}


def with_lora(model):
    """A clone with a low-rank patch on its first matrix."""
    import comfy.lora

    key, weight = next((k, w) for k, w in model.model.named_parameters() if w.ndim == 4 or "img_in" in k)
    generator = torch.Generator().manual_seed(1)
    down, up = torch.randn(2, weight[0].numel(), generator=generator), torch.randn(len(weight), 2, generator=generator)
    patched = model.clone()
    assert patched.add_patches(
        comfy.lora.load_lora({"x.lora_down.weight": down, "x.lora_up.weight": up * 0.01}, {"x": key})
    )
    return patched


def shifted(model, shift):
    """A flow model with another shift of its sigmas: 0 for FLUX.1-schnell, and about 2.3 for FLUX.2."""
    from comfy_extras.nodes_model_advanced import ModelSamplingFlux

    return ModelSamplingFlux().patch(model, shift, shift, 1024, 1024)[0]


def load_upscaler(path):
    import folder_paths

    folder_paths.add_model_folder_path("upscale_models", str(path.parent))
    return UpscaleModelLoader.execute(path.name).args[0]


def tiny_upscaler(folder, scale=4, channels=3):
    """A Real-ESRGAN Compact that adds a little noise to a nearest-neighbour enlargement."""
    from spandrel.architectures.Compact import Compact

    weights = randomised(
        Compact(num_in_ch=channels, num_out_ch=channels, num_feat=8, num_conv=1, upscale=scale)
    ).state_dict()
    save_file({key: value * 0.2 for key, value in weights.items()}, folder / f"tiny_{scale}_{folder.name}.safetensors")
    return load_upscaler(folder / f"tiny_{scale}_{folder.name}.safetensors")


def taef2(folder):
    import folder_paths
    import nodes

    if "taef2" not in getattr(nodes.VAELoader, "image_taes", ()):
        pytest.skip("this ComfyUI is older than TAEF2")
    folder_paths.add_model_folder_path("vae_approx", str(folder))
    return nodes.VAELoader().load_vae("taef2")[0]
