"""Pictures and masks at the sockets. Inside the pack they are (B, C, H, W)."""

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
