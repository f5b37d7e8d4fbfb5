"""The host's memory: what is free, what our work reserves, and work that shrinks until it fits."""

from collections.abc import Callable
from typing import TypeVar

import comfy.model_management as management
import torch

from .pictures import compute_device

T = TypeVar("T")
CPU = torch.device("cpu")
WORKING_BYTES = 1 << 30  # the resampler's own, at a GPU's chunk size
BYTES_PER_PIXEL = 48  # RGBA in float32, a copy of it, and its pyramid


def free_memory() -> int:
    return management.get_free_memory(CPU)


def require_memory(needed: int, remedy: str) -> None:
    if needed > free_memory():
        raise ValueError(
            f"This needs {needed / 1e9:.1f} GB of memory, and {free_memory() / 1e9:.1f} GB is free. {remedy}."
        )


def reserved_device(pixels: int) -> torch.device:
    """Where to warp or draw this many pixels: a GPU on which the host has made room, or else the CPU.

    Models may be evicted, so this is for the start of a node, and never for the middle of a run.
    """
    device, needed = compute_device(), WORKING_BYTES + pixels * BYTES_PER_PIXEL
    if device != CPU:
        management.free_memory(needed, device)
    return device if management.get_free_memory(device) > needed else CPU


def halving(work: Callable[[int], T], size: int, smallest: int = 1) -> tuple[T, int]:
    """`work(size)` with the size halved while memory runs out, and the size that fitted."""
    while True:
        try:
            return work(size), size
        except RuntimeError as error:
            # Apple's GPU and CUDA's driver report it in words only.
            if size <= smallest or not (isinstance(error, torch.OutOfMemoryError) or "out of memory" in str(error)):
                raise
        # Only now has the error let go of its tensors. Newer hosts also clear what the driver has yet to report.
        getattr(management, "discard_cuda_async_error", lambda: None)()
        management.soft_empty_cache()
        size = max(size // 2, smallest)
