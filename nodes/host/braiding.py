"""The braid as one of the host's samplers."""

from collections.abc import Callable, Sequence
from typing import Any

import comfy.sampler_helpers
import comfy.samplers
import torch
from torch import Tensor

from ...ops.braid import Warps, braid, travel_sigmas
from ...ops.geometry import Geometry, Size
from ...ops.noise import Noise
from ...ops.schedule import REFERENCE_STEPS, Schedule
from .pictures import Codec, compute_device, poll, upscale
from .sampling import StockModel, levels_of, positional_conditioning, refuse_caches, sigma_at, stock_sigmas


def braid_sigmas(
    model: Any, schedule: Schedule, sampler_name: str, scheduler: str, steps: int, denoise: float
) -> Tensor:
    if schedule.spacing == "fast" and denoise > 0:
        reference = stock_sigmas(model, sampler_name, scheduler, REFERENCE_STEPS)
        reference = reference[-round((len(reference) - 1) * denoise) - 1 :]
        kept = schedule.thin(levels_of(model.get_model_object("model_sampling"), reference), steps)
        if kept:
            return reference[kept]
    return stock_sigmas(model, sampler_name, scheduler, steps, denoise)


class _Operators:
    """Applies operators to clean latents during one run, and moves a noise mask and its picture along."""

    def __init__(self, model: StockModel, vae: Any, geometry: Geometry, upscale_model: Any) -> None:
        self.model, self.guider, self.upscale_model = model, model.denoiser.inner_model, upscale_model
        self.codec, self.warps = Codec(vae, self.guider.inner_model), Warps(geometry, poll)
        self.start, self.mask = model.denoiser.latent_image, model.extra_args["denoise_mask"]
        self.kept: dict[str, tuple[Tensor, Tensor]] = {}
        self.stages: list[Tensor] = []
        self.previous = ""

    def __call__(self, name: str, clean: Tensor) -> Tensor:
        pictures = self.codec.decode(clean)
        size = (pictures.shape[2], pictures.shape[3])
        # Enhancing every noisy warm-up picture would darken it (Appendix B).
        if name != "droste" and self.upscale_model is not None:
            pictures = upscale(self.upscale_model, pictures)
        pictures = self.warps(name, pictures, size)
        if self.previous == name == "droste":
            self.stages.pop()
        self.stages.append(pictures.cpu())
        self.previous = name
        clean = self.codec.encode(pictures).to(clean)
        if self.mask is not None:
            latent, mask = self._kept("twist" if name == "twist" else "droste", size)
            self.model.denoiser.latent_image, self.model.extra_args["denoise_mask"] = latent, mask
            clean = latent.lerp(clean, mask)
        # The VAE or the upscaler may have evicted the model, and its LoRAs with it.
        comfy.sampler_helpers.prepare_sampling(
            self.guider.model_patcher, clean.shape, self.guider.conds, self.guider.model_options
        )
        return clean

    def _kept(self, name: str, size: Size) -> tuple[Tensor, Tensor]:
        """The starting latent and its mask under an operator; always from the originals, so no blur builds up."""
        if name not in self.kept:
            latent = self.codec.encode(self.warps(name, self.codec.decode(self.start), size)).to(self.start)
            mask = self.warps.mask(name, self.mask[:, 0].reshape(-1, 1, *latent.shape[-2:]).to(compute_device()), size)
            self.kept[name] = latent, mask.view_as(latent[:, :1]).expand_as(latent).to(latent)
        return self.kept[name]


class BraidSampler(comfy.samplers.Sampler):
    """Wraps a stock sampler. `items` numbers the batch for noise; `on_stages` receives the stage pictures."""

    def __init__(
        self,
        sampler: Any,
        vae: Any,
        geometry: Geometry,
        schedule: Schedule,
        upscale_model: Any = None,
        items: Sequence[int] | None = None,
        on_stages: Callable[[list[Tensor]], None] = lambda stages: None,
    ) -> None:
        if not hasattr(sampler, "sampler_function"):
            raise ValueError("sampler cannot be stopped between steps. Connect one from KSamplerSelect.")
        self.sampler, self.vae, self.geometry, self.schedule = sampler, vae, geometry, schedule
        self.upscale_model, self.items, self.on_stages = upscale_model, items, on_stages

    def sample(
        self,
        guider: Any,
        sigmas: Tensor,
        extra_args: dict[str, Any],
        callback: Callable[..., None] | None,
        noise: Tensor,
        latent_image: Tensor | None = None,
        denoise_mask: Tensor | None = None,
        disable_pbar: bool = False,
    ) -> Tensor:
        model_sampling = guider.inner_model.model_sampling
        levels = levels_of(model_sampling, sigmas)
        self._check(guider, levels, noise)
        travel = None
        if self.schedule.time_travel:
            # Travelling above the start would repaint more of a starting picture than denoise allows.
            travel = travel_sigmas(sigmas, min(sigma_at(model_sampling, self.schedule.time_travel), float(sigmas[0])))
        total = len(sigmas) - 1 + (0 if travel is None else len(travel) - 1)
        fresh = Noise(extra_args["seed"] or 0, self.items or range(len(noise)))

        def report(step: int, clean: Tensor, x: Tensor) -> None:
            poll()
            if callback:
                callback(step, clean, x, total)

        def run(denoiser: Any, x: Tensor, sigmas: Tensor, extra_args: dict[str, Any], **_: Any) -> Tensor:
            model = StockModel(self.sampler, denoiser, extra_args, fresh, report)
            operators = _Operators(model, self.vae, self.geometry, self.upscale_model)
            x = braid(model, x, sigmas, self.schedule.place(levels), operators, fresh, travel)
            self.on_stages(operators.stages)
            return x

        wrapper = comfy.samplers.KSAMPLER(run, inpaint_options=self.sampler.inpaint_options)
        return wrapper.sample(guider, sigmas, extra_args, None, noise, latent_image, denoise_mask, disable_pbar)

    def _check(self, guider: Any, levels: list[float], noise: Tensor) -> None:
        if noise.ndim < 4 or noise.shape[2:-2].numel() > 1:
            raise ValueError(
                f"latent_image has shape {tuple(noise.shape)}: a video or sound. Use a still picture (length 1)."
            )
        if self.schedule.time_travel and levels[-1] > 0:
            raise ValueError("time_travel needs sigmas that end at 0. Connect the whole schedule, or set it to 0.")
        if not self.schedule.final_twist:
            return
        if levels[0] <= self.schedule.final_twist and not torch.any(noise):
            raise ValueError(
                f"sigmas resume at noise level {levels[0]:.2f}, after the last twist at {self.schedule.final_twist:g}. "
                "Use the Escher sampler for the first part of the sigmas, and a stock sampler for this one."
            )
        refuse_caches(guider.model_options, "would reuse predictions from before a warp")
        if not self.geometry.in_place and (found := positional_conditioning(guider)):
            raise ValueError(
                f"The conditioning includes {found}, which would stay in place while the picture twists. Remove it, or "
                "make a picture with it first and start from that, with denoise below 1 and a noise mask if you like."
            )
