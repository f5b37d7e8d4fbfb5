"""The host's VAE, as functions of (B, C, H, W) pictures."""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from .memory import halving
from .pictures import poll, to_image, to_pictures

SMALLEST_TILE = 16  # in latent cells


class Codec:
    """A VAE between pictures and latents in the model's own scale, one item at a time: video VAEs take a batch for frames."""

    def __init__(self, vae: Any, model: Any) -> None:
        self.vae, self.model = vae, model
        if vae.latent_channels != model.latent_format.latent_channels:
            raise ValueError(
                f"vae has {vae.latent_channels} latent channels, but the model has "
                f"{model.latent_format.latent_channels}. Connect the VAE that belongs to this model."
            )

    def _decoded(self, latent: Tensor, tile: int) -> Tensor:
        """The host tries tiles of one size by itself, and not on a Mac. A long run must not end there."""
        poll()
        if tile == max(latent.shape[-2:]):
            return self.vae.decode(latent)
        return self.vae.decode_tiled(latent, tile_x=tile, tile_y=tile, overlap=tile // 4)

    def decode(self, latents: Tensor) -> Tensor:
        images = []
        for latent in self.model.process_latent_out(latents.float()).split(1):
            image = halving(partial(self._decoded, latent), max(latent.shape[-2:]), SMALLEST_TILE)[0]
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
