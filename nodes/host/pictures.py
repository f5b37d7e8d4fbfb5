"""Pictures at the sockets, and the host's VAE as functions of (B, C, H, W) pictures."""

from typing import Any

import comfy.model_management as management
import comfy.utils
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ...ops.geometry import Size

poll = management.throw_exception_if_processing_interrupted


def compute_device() -> torch.device:
    """Where warps run. Apple's and DirectML's grid_sample lack bicubic, so those use the CPU."""
    device = management.get_torch_device()
    return device if device.type in ("cuda", "xpu") else torch.device("cpu")


def picture_size(image: Tensor) -> Size:
    if image.ndim != 4 or image.shape[3] > 4 or not image.numel():
        raise ValueError(f"image has shape {tuple(image.shape)}. Connect pictures with grey, RGB or RGBA pixels.")
    return image.shape[1], image.shape[2]


def to_pictures(image: Tensor, device: torch.device | None = None) -> Tensor:
    """An IMAGE as (B, 3 or 4, H, W) float32 in [0, 1]. Every picture enters here."""
    picture_size(image)
    if image.shape[3] < 3:
        image = image[..., [0, 0, 0, 1][: image.shape[3] + 2]]
    pictures = image.movedim(-1, 1).to(
        device or compute_device(), torch.float32, copy=True, memory_format=torch.contiguous_format
    )
    return pictures.nan_to_num_().clamp_(0, 1)


def to_image(pictures: Tensor) -> Tensor:
    return pictures.to(management.intermediate_device()).movedim(1, -1)


def to_planes(mask: Tensor) -> Tensor:
    """A MASK as (N, H, W) float32 in [0, 1], on the CPU. Every mask enters here."""
    if mask.ndim == 4 and mask.shape[3] == 1:  # some packs give masks the shape of pictures
        mask = mask[..., 0]
    if mask.ndim < 2 or not mask.numel():
        raise ValueError(f"mask has shape {tuple(mask.shape)}. Connect a mask with rows and columns.")
    return mask.reshape(-1, *mask.shape[-2:]).to("cpu", torch.float32).nan_to_num().clamp_(0, 1)


def to_masks(mask: Tensor, count: int, size: Size, device: torch.device | None = None) -> Tensor:
    """A MASK as (count, 1, *size), resized and repeated as stock nodes do."""
    masks = to_planes(mask)[:, None].to(device or compute_device())
    return comfy.utils.repeat_to_batch_size(F.interpolate(masks, size, mode="bilinear"), count)


def empty_masks(count: int, size: Size) -> Tensor:
    """NumPy's zeros take no memory until they are written."""
    return torch.from_numpy(np.zeros((count, *size), np.float32))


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
