"""The host's samplers, schedulers and conditioning, as the braid and the fields need them."""

import copy
import inspect
from collections.abc import Callable
from functools import cache
from typing import Any

import comfy.model_sampling
import comfy.samplers
from torch import Tensor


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


def with_hints(change: Callable[[Tensor], Tensor]) -> Callable[[Any], Any]:
    """What copies ControlNets, which keep their weights, with changed hints. Those that were shared stay shared."""

    @cache
    def copied(control: Any) -> Any:
        if control is None:
            return None
        own = copy.copy(control)
        own.cond_hint = own.control_input = None
        if control.cond_hint_original is not None:
            own.cond_hint_original = change(control.cond_hint_original)
        own.extra_concat_orig = [change(mask) for mask in control.extra_concat_orig]
        own.previous_controlnet = copied(control.previous_controlnet)
        own.multigpu_clones = {gpu: copied(clone) for gpu, clone in getattr(control, "multigpu_clones", {}).items()}
        return own

    return copied


def drawing(function: Callable[..., Tensor], options: dict[str, Any], draw: Callable[[], Tensor]) -> dict[str, Any]:
    """A sampler function's options, with our noise if it takes any. Its own may repeat, or keep dozens of latents."""
    takes_noise = "noise_sampler" in inspect.signature(function).parameters
    return {"noise_sampler": lambda *_: draw()} | options if takes_noise else options


def refuse_caches(model_options: dict[str, Any], reason: str) -> None:
    if "easycache" in model_options.get("transformer_options", {}):
        raise ValueError(f"model has EasyCache or LazyCache, which {reason}. Bypass that node.")
