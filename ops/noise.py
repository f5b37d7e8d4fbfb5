"""Fresh noise that depends on the seed, the batch item and its purpose, and on nothing else."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
import torch
from torch import Tensor


class Purpose(IntEnum):
    OPERATOR = 1
    TIME_TRAVEL = 2
    SAMPLER = 3
    FIELD = 4
    REPAIR = 5


@dataclass(frozen=True)
class Noise:
    seed: int
    items: Sequence[int] = (0,)

    def derive(self, *key: int) -> int:
        """A 63-bit seed of its own for a key."""
        return int(np.random.SeedSequence(self.seed, spawn_key=key).generate_state(1, np.uint64)[0]) >> 1

    def like(self, latent: Tensor, *key: int) -> Tensor:
        """Unit Gaussian noise for a batch of len(items) latents; drawn on the CPU, so equal on any device."""
        draws = [
            torch.randn(latent.shape[1:], generator=torch.Generator().manual_seed(self.derive(item, *key)))
            for item in self.items
        ]
        return torch.stack(draws).to(latent)
