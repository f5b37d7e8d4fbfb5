"""The braid as one of the host's samplers."""

from collections.abc import Callable, Sequence
from typing import Any

import comfy.model_patcher
import comfy.sampler_helpers
import comfy.samplers
import torch
import torch.nn.functional as F
from torch import Tensor

from ...ops.braid import braid, travel_sigmas
from ...ops.geometry import Geometry
from ...ops.noise import Noise, Purpose
from ...ops.schedule import HEALING, REFERENCE_STEPS, Operator, Schedule
from ...ops.warps import size_of
from .operators import Operators
from .pictures import poll
from .sampling import levels_of, refuse_caches, sigma_at, stock_sigmas
from .stepping import StockModel

LAST_BATCH_INDEX = 127  # Latent From Batch reaches no further


def _for_model(schedule: Schedule, model_sampling: Any) -> Schedule:
    return schedule.below(levels_of(model_sampling, model_sampling.sigma_max[None])[0])


def _healed(schedule: Schedule, model_sampling: Any, sigmas: Tensor) -> Tensor:
    step = schedule.traded(levels_of(model_sampling, sigmas))
    if step is None:
        return sigmas
    return torch.cat([sigmas[:step], sigmas[step + 1 : -1], sigmas.new_tensor([sigma_at(model_sampling, HEALING), 0])])


def braid_sigmas(
    model: Any, schedule: Schedule, sampler_name: str, scheduler: str, steps: int, denoise: float
) -> Tensor:
    model_sampling = model.get_model_object("model_sampling")
    sigmas = stock_sigmas(model, sampler_name, scheduler, steps, denoise)
    if schedule.spacing == "fast" and denoise > 0:
        reference = stock_sigmas(model, sampler_name, scheduler, REFERENCE_STEPS)
        reference = reference[-round((len(reference) - 1) * denoise) - 1 :]
        if kept := _for_model(schedule, model_sampling).thin(levels_of(model_sampling, reference), steps):
            sigmas = reference[kept]
    return _healed(schedule, model_sampling, sigmas)


def _batch_indices(x: Tensor, seed: int) -> list[int]:
    """Samplers are not told a latent's batch_index, but can tell which of the seed's noises each item began with."""
    generator, items = torch.Generator().manual_seed(seed), x.flatten(1).float().cpu()
    items = F.normalize(items - items.mean(1, keepdim=True))
    # In standard deviations of what an unrelated noise would give.
    likeness, found = torch.full((len(x),), 6.0), torch.arange(len(x))
    for index in range(max(len(x), LAST_BATCH_INDEX + 1)):
        deviations = items @ torch.randn(items.shape[1], generator=generator)
        found[deviations > likeness], likeness = index, torch.maximum(likeness, deviations)
        if index + 1 >= len(x) and likeness.min() > 6:
            break
    return found.tolist()


class BraidSampler(comfy.samplers.KSAMPLER):
    """Wraps a stock sampler. `items` numbers the batch for noise; `on_done` receives the run's operators."""

    def __init__(
        self,
        sampler: Any,
        vae: Any,
        geometry: Geometry,
        schedule: Schedule,
        upscale_model: Any = None,
        items: Sequence[int] | None = None,
        on_done: Callable[[Operators], None] = lambda operators: None,
    ) -> None:
        if not hasattr(sampler, "sampler_function"):
            raise ValueError("sampler cannot be stopped between steps. Connect one from KSamplerSelect.")
        super().__init__(self._sample, {}, sampler.inpaint_options)
        self.sampler, self.vae, self.geometry, self.schedule = sampler, vae, geometry, schedule
        self.upscale_model, self.items, self.on_done = upscale_model, items, on_done

    def _sample(
        self,
        denoiser: Any,
        x: Tensor,
        sigmas: Tensor,
        extra_args: dict[str, Any],
        callback: Callable[[dict[str, Any]], None] | None = None,
        **_: Any,
    ) -> Tensor:
        model_sampling = denoiser.inner_model.inner_model.model_sampling
        schedule = _for_model(self.schedule, model_sampling)
        self._check(denoiser, x, levels_of(model_sampling, sigmas), extra_args["model_options"])
        sigmas, travel = _healed(schedule, model_sampling, sigmas), sigmas[:0]
        if schedule.time_travel:
            # Travelling above the start would repaint more of a starting picture than denoise allows.
            travel = travel_sigmas(sigmas, min(sigma_at(model_sampling, schedule.time_travel), float(sigmas[0])))
        levels = levels_of(model_sampling, sigmas)
        placed, growth = schedule.place(levels, levels_of(model_sampling, travel)), schedule.growth(levels)
        steps, seed = len(sigmas) - 1, extra_args["seed"] or 0
        total = steps + len(travel[1:])

        def report(step: int, state: dict[str, Any]) -> None:
            poll()
            if callback:
                callback(state | {"i": step * steps // total})

        options = comfy.model_patcher.create_model_options_clone(extra_args["model_options"])
        fresh = Noise(seed, self.items or _batch_indices(x, seed))
        model = StockModel(self.sampler, denoiser, x, sigmas, extra_args | {"model_options": options}, fresh, report)
        # What looks its sigma up in the run's own must find the healing step, coarse steps and time travel's start.
        known = torch.cat([sigmas, travel[:1], model.coarse_sigmas(sigmas[: growth and growth + 1])])
        options.setdefault("transformer_options", {})["sample_sigmas"] = known.unique().flip(0)
        applied = [placed[step] for step in sorted(placed)] + [Operator("project")] * schedule.projects
        operators = Operators(model, self.vae, self.geometry, self.upscale_model, applied, growth > 0)
        model.on_rise = operators.places.rewind
        try:
            operators.places.enter(operators.first)
            if growth:
                x = model.coarsened(x, sigmas[0], size_of(model.latent_image))
            x = braid(model, x, sigmas, placed, operators, fresh)
            if len(travel):
                x = model.renoise(x, travel[0], fresh.like(x, Purpose.TIME_TRAVEL))
                x = braid(model, x, travel, placed, operators, fresh, steps)
        finally:
            operators.places.enter(operators.places.given)
        self.on_done(operators)
        return x

    def _check(self, denoiser: Any, x: Tensor, levels: list[float], model_options: dict[str, Any]) -> None:
        if x.ndim < 4 or x.shape[2:-2].numel() > 1:
            raise ValueError(
                f"latent_image has shape {tuple(x.shape)}: a video or sound. Use a still picture (length 1)."
            )
        if self.schedule.time_travel and levels[-1] > 0:
            raise ValueError("time_travel needs sigmas that end at 0. Connect the whole schedule, or set it to 0.")
        if levels[0] <= self.schedule.final_twist and not getattr(denoiser, "noise", x).any():
            raise ValueError(
                f"sigmas resume at noise level {levels[0]:.2f}, after the last twist at {self.schedule.final_twist:g}. "
                "Set start to twisted, or use a stock sampler for this one."
            )
        if self.schedule.start == "twisted" and not getattr(denoiser, "latent_image", x).any():
            raise ValueError("start is twisted, but latent_image is empty. Encode a finished spiral, or use untwisted.")
        if self.schedule.warps:
            refuse_caches(model_options, "would reuse predictions from before a warp")
