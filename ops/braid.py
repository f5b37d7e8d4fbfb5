"""Braided sampling (Section 3.2 and Appendix B) around any sampler."""

from collections.abc import Callable, Mapping
from typing import Protocol

import torch
import torch.nn.functional as F
from torch import Tensor

from .geometry import Geometry, Size, watched
from .noise import Noise, Purpose
from .resample import Taps, plan, resample
from .schedule import Operator


class Model(Protocol):
    """A frozen model under a sampler. Latents are in the model's own scale."""

    def run(self, x: Tensor, sigmas: Tensor, step: int) -> Tensor:
        """Sample along `sigmas`, the first of which is step number `step`."""

    def predict(self, x: Tensor, sigma: Tensor) -> Tensor:
        """The predicted clean latent."""

    def report(self, step: int, clean: Tensor, x: Tensor) -> None:
        """Show progress."""

    def renoise(self, clean: Tensor, sigma: Tensor, noise: Tensor) -> Tensor:
        """Equation 9."""


class Warps:
    """A geometry's operators at one working size. Each is planned once, however often it is applied."""

    def __init__(self, geometry: Geometry, poll: Callable[[], None]) -> None:
        self.geometry, self.poll = geometry, poll
        self.plans: dict[tuple[str, Size], list[Taps]] = {}

    def __call__(self, name: str, pictures: Tensor, size: Size) -> Tensor:
        source = (pictures.shape[2], pictures.shape[3])
        if (name, source) not in self.plans:
            taps = plan(self.geometry.braid_mapping(name, source, size), source, size, pictures.device)
            self.plans[name, source] = list(watched(taps, self.poll))
        return resample(pictures, self.plans[name, source], size)

    def mask(self, name: str, mask: Tensor, size: Size) -> Tensor:
        """A (B, 1, h, w) noise mask, moved with the picture."""
        moved = self(name, F.interpolate(mask, size, mode="nearest-exact"), size)
        moved = F.adaptive_avg_pool2d(moved, (mask.shape[2], mask.shape[3]))
        # Rounding must not turn "kept" into "almost kept".
        return moved.mul_(256).round_().div_(256)


def travel_sigmas(sigmas: Tensor, start: float) -> Tensor:
    """The second pass of time travel: from `start`, down the run's own sigmas."""
    return torch.cat([sigmas.new_tensor([start]), sigmas[sigmas < start * 0.995]])


def braid(
    model: Model,
    x: Tensor,
    sigmas: Tensor,
    operators: Mapping[int, Operator],
    apply: Callable[[str, Tensor], Tensor],
    noise: Noise,
    travel: Tensor | None = None,
) -> Tensor:
    """Sample from noisy `x`. On an operator's step, `apply(name, clean)` edits the prediction."""
    done, steps = 0, len(sigmas) - 1
    for step in sorted(operators):
        if step > done:
            x = model.run(x, sigmas[done : step + 1], done)
        name, key = operators[step]
        clean = apply(name, model.predict(x, sigmas[step]))
        model.report(step, clean, x)
        x = model.renoise(clean, sigmas[step + 1], noise.like(clean, Purpose.OPERATOR, key))
        done = step + 1
    if done < steps:
        x = model.run(x, sigmas[done:], done)
    if travel is not None:
        x = model.run(model.renoise(x, travel[0], noise.like(x, Purpose.TIME_TRAVEL)), travel, steps)
    return x
