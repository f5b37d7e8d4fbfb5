"""The host's samplers, schedulers and conditioning, as the braid and the fields need them."""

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
