"""Braided sampling (Section 3.2 and Appendix B) around any sampler."""

from collections.abc import Callable, Mapping
from itertools import pairwise
from typing import Protocol

import torch
import torch.nn.functional as F
from torch import Tensor

from .noise import Noise, Purpose
from .resample import smoothstep
from .schedule import Operator

AGREEING, DIFFERING = 0.02, 0.05  # mean differences of colour in a latent cell


class Model(Protocol):
    """A frozen model under a sampler. Latents are in the model's own scale."""

    def run(self, x: Tensor, sigmas: Tensor, step: int, clean: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Sample along `sigmas`, the first of which is step number `step`; `clean` stands in for the first prediction.

        Returns the state at the end, and the last prediction.
        """

    def predict(self, x: Tensor, sigma: Tensor) -> Tensor:
        """The predicted clean latent."""

    def renoise(self, clean: Tensor, sigma: Tensor, noise: Tensor) -> Tensor:
        """Equation 9."""


def travel_sigmas(sigmas: Tensor, start: float) -> Tensor:
    """The second pass of time travel: from `start`, down the run's own sigmas."""
    return torch.cat([sigmas.new_tensor([start]), sigmas[sigmas < start * 0.995]])


def coarse_level(level: float) -> float:
    """At half the side, the level with the same signal for each area: a mean of four cells has half their noise."""
    return level / (2 - level)


def pooled(values: Tensor, cells: tuple[int, int]) -> Tensor:
    """(..., h, w) values as the means of blocks of four. Spare lines are dropped evenly, so that noise stays white."""
    planes = F.interpolate(values.flatten(0, -3)[None], (2 * cells[0], 2 * cells[1]), mode="nearest-exact")
    return F.avg_pool2d(planes, 2).view(*values.shape[:-2], *cells)


def changed_cells(before: Tensor, after: Tensor, cells: tuple[int, int]) -> Tensor:
    """(B, 1, *cells): 1 in and beside the latent cells where two batches of pictures differ, and 0 where they agree."""
    difference = F.adaptive_avg_pool2d((after - before).abs().amax(1, keepdim=True), cells)
    return smoothstep((F.max_pool2d(difference, 3, 1, 1) - AGREEING) / (DIFFERING - AGREEING))


def braid(
    model: Model,
    x: Tensor,
    sigmas: Tensor,
    operators: Mapping[int, Operator],
    apply: Callable[[Operator, Tensor], Tensor],
    noise: Noise,
    first: int = 0,
) -> Tensor:
    """One pass from noisy `x`, with steps numbered from `first`. `apply` edits a prediction, and may resize it."""
    own = {step - first: operator for step, operator in operators.items() if 0 <= step - first < len(sigmas) - 1}
    warps = {step for step, operator in own.items() if operator.name != "project"}
    # A sampler's history is void once the picture has changed, so it starts again after each operator.
    for start, end in pairwise(sorted({0, *warps, *(step + 1 for step in own), len(sigmas) - 1})):
        clean = None
        if start in warps:
            # The sampler takes this step from the warped picture under fresh noise. For Euler that is Equation 9.
            clean = apply(own[start], model.predict(x, sigmas[start]))
            x = model.renoise(clean, sigmas[start], noise.like(clean, Purpose.OPERATOR, own[start].key))
        x, clean = model.run(x, sigmas[start : end + 1], first + start, clean)
        if end - 1 in own.keys() - warps:
            # A projection keeps the run's own noise, so where it changes nothing the run goes on undisturbed.
            x = x + model.renoise(apply(own[end - 1], clean) - clean, sigmas[end], torch.zeros_like(x))
    return x
