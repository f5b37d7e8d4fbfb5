"""A stock sampler that can be stopped and started at any step."""

import math
from collections.abc import Callable
from itertools import count
from typing import Any

import torch
from comfy.extra_samplers import uni_pc
from comfy.k_diffusion.sampling import sample_euler, sample_sa_solver, sample_sa_solver_pece
from comfy.samplers import KSamplerX0Inpaint
from torch import Tensor

from ...ops.braid import coarse_level, pooled
from ...ops.geometry import Size
from ...ops.noise import Noise, Purpose
from .sampling import drawing, levels_of, sigma_at

POST_CFG = "sampler_post_cfg_function"
NEED_TWO_STEPS = (uni_pc.sample_unipc, uni_pc.sample_unipc_bh2)
# Older hosts' SA-Solver drops its last step unless that ends at zero. So it is sent there, and stopped on the way.
NEED_ZERO = (sample_sa_solver, sample_sa_solver_pece)


class _Arrived(Exception):
    """Carries the state at the sigma where a sampler was to stop."""


class _Unmasked:
    """The guider behind a denoiser, called through whatever another pack has wrapped around it."""

    def __init__(self, denoiser: Any) -> None:
        self.denoiser = denoiser

    def __getattr__(self, name: str) -> Any:
        return getattr(self.denoiser.inner_model, name)

    def __call__(self, x: Tensor, sigma: Tensor, **arguments: Any) -> Tensor:
        return self.denoiser(x, sigma, denoise_mask=None, **arguments)


class StockModel(KSamplerX0Inpaint):
    """A denoiser of the host's kind, whose protected picture and `extra_args` are the braid's to change.

    It is told the sigmas of the full size, and gives a coarse latent its own.
    """

    def __init__(
        self,
        sampler: Any,
        denoiser: Any,
        x: Tensor,
        sigmas: Tensor,
        extra_args: dict[str, Any],
        fresh: Noise,
        report: Callable[[int, dict[str, Any]], None],
    ) -> None:
        super().__init__(_Unmasked(denoiser), sigmas)
        self.sampler, self.fresh, self.report = sampler, fresh, report
        self.extra_args, self.model_sampling = dict(extra_args), denoiser.inner_model.inner_model.model_sampling
        self.draws, self.step, self.last = count(), 0, x
        self.shape, self.lowest = x.shape, math.inf
        self.on_rise: Callable[[Tensor], None] = lambda sigmas: None  # told the next sigmas when the noise has risen
        self.given: Tensor | None = None
        self.stop: Tensor | None = None
        if hasattr(denoiser, "latent_image"):
            self.latent_image, self.noise = denoiser.latent_image, denoiser.noise
        else:
            # Another pack's wrapper hides the starting picture, but gives it back when all of it is protected.
            self.latent_image, self.noise = torch.zeros_like(x), fresh.like(x, Purpose.SAMPLER)
            if extra_args.get("denoise_mask") is not None:
                protected = extra_args | {"denoise_mask": torch.zeros_like(x)}
                self.latent_image = denoiser(x, sigmas[0] * x.new_ones(len(x)), **protected)

    def __call__(self, x: Tensor, sigma: Tensor, model_options: dict[str, Any], **arguments: Any) -> Tensor:
        if self.stop is not None and sigma[0] <= self.stop:
            raise _Arrived(x)
        if self.given is None:
            self.last = super().__call__(x, sigma, model_options=model_options, **arguments)
            if not self.last.isfinite().all():
                raise ValueError(
                    f"model returned NaN at step {self.step + 1}. "
                    "Lower cfg or a LoRA's strength, or load the model at a higher precision."
                )
            return self.last
        self.last, self.given = self.given, None
        # CFG++ samplers add a function of their own, to be told the unconditional prediction.
        told = {"denoised": self.last, "uncond_denoised": self.last, "uncond": None, "input": x, "sigma": sigma}
        for function in model_options.get(POST_CFG, [])[len(self.extra_args["model_options"].get(POST_CFG, [])) :]:
            function(told)
        return self.last

    def coarse_sigmas(self, sigmas: Tensor) -> Tensor:
        levels = levels_of(self.model_sampling, sigmas.flatten())
        return sigmas.new_tensor([sigma_at(self.model_sampling, coarse_level(v)) for v in levels]).view_as(sigmas)

    def _sigmas_for(self, x: Tensor, sigmas: Tensor) -> Tensor:
        return sigmas if x.shape == self.shape else self.coarse_sigmas(sigmas)

    def coarsened(self, x: Tensor, sigma: Tensor, cells: Size) -> Tensor:
        """A state at half the side."""
        return pooled(x, cells) * (2 * self.coarse_sigmas(sigma) / sigma)

    def run(self, x: Tensor, sigmas: Tensor, step: int, clean: Tensor | None = None) -> tuple[Tensor, Tensor]:
        sigmas = self._sigmas_for(x, sigmas)
        if sigmas[0] > self.lowest:
            self.on_rise(sigmas)
        self.lowest = float(sigmas[-1])
        function, options = self.sampler.sampler_function, self.sampler.extra_options
        # A single step to zero is the prediction itself, though not every sampler takes it.
        if len(sigmas) == 2 and (sigmas[1] == 0 or function in NEED_TWO_STEPS):
            function, options = sample_euler, {}
        options = drawing(function, options, lambda: self.fresh.like(x, Purpose.SAMPLER, next(self.draws)))

        def callback(state: dict[str, Any]) -> None:
            # Adaptive samplers count their own steps.
            done = step + min(state["i"], len(sigmas) - 2)
            self.report(done, state)
            self.step = done + 1

        self.given, extra_args = clean, self.extra_args | {"seed": self.fresh.derive(step)}
        # uni_pc writes into its sigmas.
        path = sigmas.clone()
        if function in NEED_ZERO and sigmas[-1] > 0:
            path, self.stop = torch.cat([path, path.new_zeros(1)]), sigmas[-1]
        try:
            x = function(self, x, path, extra_args=extra_args, callback=callback, disable=True, **options)
        except _Arrived as arrived:
            (x,), self.stop = arrived.args, None
        return x, self.last

    def predict(self, x: Tensor, sigma: Tensor) -> Tensor:
        return self(x, self._sigmas_for(x, sigma) * x.new_ones(len(x)), **self.extra_args)

    def renoise(self, clean: Tensor, sigma: Tensor, noise: Tensor) -> Tensor:
        return self.model_sampling.noise_scaling(self._sigmas_for(clean, sigma), noise, clean, False)
