"""Pictures at the sockets, and the host's VAE and upscaler as functions of (B, C, H, W) pictures."""

from typing import Any

import comfy.model_management as management
import comfy.utils
import torch
import torch.nn.functional as F
from torch import Tensor

from ...ops.geometry import Size
from ...ops.memory import halving
from ...ops.resample import premultiply, unpremultiply_

poll = management.throw_exception_if_processing_interrupted

UPSCALE_TILE, SMALLEST_TILE, TILE_OVERLAP = 512, 128, 32
UPSCALE_BYTES_PER_PIXEL = 4608  # the host's own estimate, per unit of scale


def compute_device() -> torch.device:
    """Where warps run. Apple's and DirectML's grid_sample lack bicubic, so those use the CPU."""
    device = management.get_torch_device()
    return device if device.type in ("cuda", "xpu") else torch.device("cpu")


def to_pictures(image: Tensor) -> Tensor:
    """An IMAGE as (B, 3 or 4, H, W) float32 in [0, 1]. Every picture enters here."""
    if image.ndim != 4 or image.shape[3] > 4 or not image.numel():
        raise ValueError(f"image has shape {tuple(image.shape)}. Connect pictures with grey, RGB or RGBA pixels.")
    if image.shape[3] < 3:
        image = image[..., [0, 0, 0, 1][: image.shape[3] + 2]]
    return image.movedim(-1, 1).to(compute_device(), torch.float32).contiguous().nan_to_num().clamp_(0, 1)


def to_image(pictures: Tensor) -> Tensor:
    return pictures.to(management.intermediate_device()).movedim(1, -1)


def to_planes(mask: Tensor) -> Tensor:
    """A MASK as (N, H, W) float32 in [0, 1], on the CPU. Every mask enters here."""
    if mask.ndim == 4 and mask.shape[3] == 1:  # some packs give masks the shape of pictures
        mask = mask[..., 0]
    if mask.ndim < 2 or not mask.numel():
        raise ValueError(f"mask has shape {tuple(mask.shape)}. Connect a mask with rows and columns.")
    return mask.reshape(-1, *mask.shape[-2:]).to("cpu", torch.float32).nan_to_num().clamp_(0, 1)


def to_masks(mask: Tensor, count: int, size: Size) -> Tensor:
    """A MASK as (count, 1, *size), resized and repeated as stock nodes do."""
    masks = to_planes(mask)[:, None].to(compute_device())
    return comfy.utils.repeat_to_batch_size(F.interpolate(masks, size, mode="bilinear"), count)


class Codec:
    """A VAE between pictures and latents in the model's own scale, one item at a time: video VAEs take a batch for frames."""

    def __init__(self, vae: Any, model: Any) -> None:
        self.vae, self.model = vae, model
        if vae.latent_channels != model.latent_format.latent_channels:
            raise ValueError(
                f"vae has {vae.latent_channels} latent channels, but the model has "
                f"{model.latent_format.latent_channels}. Connect the VAE that belongs to this model."
            )

    def decode(self, latents: Tensor) -> Tensor:
        images = []
        for latent in self.model.process_latent_out(latents.float()).split(1):
            poll()
            image = self.vae.decode(latent)
            images.append(image.reshape(1, *image.shape[-3:]))
        return to_pictures(_finite(torch.cat(images)))

    def encode(self, pictures: Tensor) -> Tensor:
        latents = []
        for picture in pictures.split(1):
            poll()
            latents.append(self.vae.encode(to_image(picture)).float())
        return self.model.process_latent_in(_finite(torch.cat(latents)))


def _finite(values: Tensor) -> Tensor:
    if not values.isfinite().all():
        raise ValueError("vae returned NaN. Start ComfyUI with --fp32-vae, or connect a VAE that is fixed for fp16.")
    return values


def upscale(model: Any, pictures: Tensor) -> Tensor:
    """Pictures through a spandrel model. Unlike the stock node, this leaves the progress bar alone."""
    if (model.input_channels, model.output_channels) != (3, 3):
        raise ValueError(f"upscale_model takes {model.input_channels} channels. Choose one for RGB pictures.")
    device = management.get_torch_device()
    memory = min(pictures[0, 0].numel(), UPSCALE_TILE**2) * UPSCALE_BYTES_PER_PIXEL * model.scale
    managed = hasattr(model, "patcher")  # newer hosts load upscalers themselves

    def tile(pixels: Tensor) -> Tensor:
        poll()
        return model(pixels.to(device))

    def tiled(side: int) -> Tensor:
        colour = premultiply(pictures)[:, :3]
        return comfy.utils.tiled_scale(colour, tile, side, side, TILE_OVERLAP, model.scale, 3, pictures.device)

    try:
        if managed:
            management.load_models_gpu([model.patcher], memory_required=memory, force_full_load=True)
        else:
            management.free_memory(memory + management.module_size(model.model), device)
            model.to(device)
        large = halving(tiled, UPSCALE_TILE, SMALLEST_TILE)[0]
    finally:
        if not managed:
            model.to("cpu")
    if pictures.shape[1] == 4:
        large = _with_alpha(large, pictures)
    return large.clamp(0, 1)


def _with_alpha(large: Tensor, pictures: Tensor) -> Tensor:
    """Upscaled colour where the picture is solid, and interpolated colour at the edges that the model sharpened."""
    smooth = unpremultiply_(F.interpolate(premultiply(pictures), large.shape[2:], mode="bilinear"))
    solid = F.interpolate(-F.max_pool2d(-pictures[:, 3:], 7, 1, 3), large.shape[2:], mode="bilinear") ** 8
    return torch.cat([smooth[:, :3].lerp(large / smooth[:, 3:].clamp(min=0.5), solid), smooth[:, 3:]], 1)
