"""The memory that the host has free."""

import comfy.model_management
import torch


def free_memory() -> int:
    return comfy.model_management.get_free_memory(torch.device("cpu"))


def require_memory(needed: int, remedy: str) -> None:
    if needed > free_memory():
        raise ValueError(
            f"This needs {needed / 1e9:.1f} GB of memory, and {free_memory() / 1e9:.1f} GB is free. {remedy}."
        )
