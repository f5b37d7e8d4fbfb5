"""Work that shrinks until it fits."""

from collections.abc import Callable
from typing import TypeVar

import torch

T = TypeVar("T")


def halving(work: Callable[[int], T], size: int, smallest: int = 1) -> tuple[T, int]:
    """`work(size)` with the size halved while memory runs out, and the size that fitted."""
    while True:
        try:
            return work(size), size
        except RuntimeError as error:
            # Apple's GPU and CUDA's driver report it in words only.
            if size <= smallest or not (isinstance(error, torch.OutOfMemoryError) or "out of memory" in str(error)):
                raise
        size = max(size // 2, smallest)
