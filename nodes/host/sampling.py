"""The host's samplers, schedulers and conditioning, as the braid and the fields need them."""

import inspect
from collections.abc import Callable
from itertools import count
from typing import Any

import comfy.model_sampling
import comfy.samplers
from comfy.k_diffusion.sampling import sample_euler
from torch import Tensor

from ...ops.noise import Noise, Purpose


def levels_of(model_sampling: Any, sigmas: Tensor) -> list[float]:
    """Flow levels. An eps or v model's sigma becomes the level of equal signal-to-noise ratio."""
    flow = isinstance(model_sampling, comfy.model_sampling.CONST)
    return (sigmas if flow else sigmas / (1 + sigmas)).tolist()


def sigma_at(model_sampling: Any, level: float) -> float:
    flow = isinstance(model_sampling, comfy.model_sampling.CONST)
    return min(level if flow else level / (1 - level), float(model_sampling.sigma_max))


def stock_sigmas(model: Any, sampler_name: str, scheduler: str, steps: int, denoise: float = 1.0) -> Tensor:
    """Exactly the sigmas that the stock KSampler would take."""
    return comfy.samplers.KSampler(model, steps, "cpu", sampler_name, scheduler, denoise).sigmas


def positional_conditioning(guider: Any) -> str | None:
    """The name of any conditioning that is tied to places in the picture, once the guider has prepared it."""
    for cond in (cond for conds in guider.conds.values() for cond in conds or ()):
        if cond.get("control") is not None:
            return "a ControlNet"
        if any(cond.get(key) is not None for key in ("area", "mask", "gligen")):
            return "an area or a mask"
        if "c_concat" in cond["model_conds"]:
            return "an inpainting or control model's picture"
    patches = guider.model_options.get("transformer_options", {}).get("patches", {})
    if any(hasattr(patch, "image") for group in patches.values() for patch in group):
        return "a ControlNet model patch"
    return None


def refuse_caches(model_options: dict[str, Any], reason: str) -> None:
    if "easycache" in model_options.get("transformer_options", {}):
        raise ValueError(f"model has EasyCache or LazyCache, which {reason}. Bypass that node.")


class StockModel:
    """A host denoiser under a stock sampler, which can be stopped and started at any step."""

    def __init__(
        self,
        sampler: Any,
        denoiser: Any,
        extra_args: dict[str, Any],
        noise: Noise,
        report: Callable[[int, Tensor, Tensor], None],
    ) -> None:
        self.sampler, self.denoiser, self.extra_args, self.noise, self.report = (
            sampler,
            denoiser,
            extra_args,
            noise,
            report,
        )
        self.model_sampling = denoiser.inner_model.inner_model.model_sampling

    def run(self, x: Tensor, sigmas: Tensor, step: int) -> Tensor:
        # Multistep samplers have no history in a single step, and uni_pc is wrong there.
        function, options = (
            (self.sampler.sampler_function, self.sampler.extra_options) if len(sigmas) > 2 else (sample_euler, {})
        )
        if "noise_sampler" in inspect.signature(function).parameters:
            draws = count()
            options = {"noise_sampler": lambda *_: self.noise.like(x, Purpose.SAMPLER, step, next(draws)), **options}
        extra_args = self.extra_args | {"seed": self.noise.derive(step)}

        def callback(state: dict[str, Any]) -> None:
            # Adaptive samplers count their own steps.
            self.report(step + min(state["i"], len(sigmas) - 2), state["denoised"], state["x"])

        # uni_pc writes into its sigmas.
        return function(
            self.denoiser, x, sigmas.clone(), extra_args=extra_args, callback=callback, disable=True, **options
        )

    def predict(self, x: Tensor, sigma: Tensor) -> Tensor:
        return self.denoiser(x, sigma * x.new_ones(len(x)), **self.extra_args)

    def renoise(self, clean: Tensor, sigma: Tensor, noise: Tensor) -> Tensor:
        return self.model_sampling.noise_scaling(sigma, noise, clean, False)
