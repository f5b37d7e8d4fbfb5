"""The host's upscale models, as functions of (B, C, H, W) pictures."""

from functools import partial
from typing import Any

import comfy.model_management as management
import comfy.utils
import torch
import torch.nn.functional as F
from torch import Tensor

from ...ops.enlarging import Upscaler
from ...ops.resample import premultiply, unpremultiply_
from .memory import halving
from .pictures import poll

UPSCALE_TILE, SMALLEST_TILE, TILE_OVERLAP = 512, 128, 32
UPSCALE_BYTES_PER_PIXEL = 4608  # the host's own estimate, per unit of scale


def upscaler(model: Any) -> Upscaler | None:
    return None if model is None else Upscaler(_checked(model).scale, partial(upscale, model))


def _checked(model: Any) -> Any:
    if (model.input_channels, model.output_channels) != (3, 3):
        raise ValueError(f"upscale_model takes {model.input_channels} channels. Choose one for RGB pictures.")
    return model


def upscale(model: Any, pictures: Tensor) -> Tensor:
    """Pictures through a spandrel model, assembled on the CPU. Unlike the stock node, this leaves the progress bar alone."""
    managed = hasattr(_checked(model), "patcher")  # newer hosts load upscalers themselves, each on a GPU of its own
    device, pictures = model.patcher.load_device if managed else management.get_torch_device(), pictures.cpu()
    memory = min(pictures[0, 0].numel(), UPSCALE_TILE**2) * UPSCALE_BYTES_PER_PIXEL * model.scale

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
