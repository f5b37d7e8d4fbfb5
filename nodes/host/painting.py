"""The artist's model, sampler and VAE as a painter of many windows that share one latent field."""

import copy
import inspect
import math
import sys
from collections.abc import Callable
from dataclasses import dataclass
from itertools import count
from typing import Any

import comfy.latent_formats
import comfy.model_management as management
import comfy.samplers
import comfy.utils
import latent_preview
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ...hyperbolic.covers.cover import Cover
from ...hyperbolic.painting.lattice import Lattice
from ...hyperbolic.painting.regions import beyond_horizon
from ...hyperbolic.painting.repaint import released
from ...hyperbolic.space.space import Space
from ...hyperbolic.space.surface import SPHERE
from ...hyperbolic.viewing.projections import resolve, usual_size
from ...ops.noise import Noise, Purpose
from .codec import Codec
from .fusing import Fused, WindowGuider
from .guiding import Guide, in_region, with_places_set_aside
from .pictures import compute_device, poll
from .sampling import drawing, levels_of, refuse_caches, stock_sigmas

LARGEST_BATCH = 16
BATCH_PIXELS = 1024**2  # a model is busy enough with this many, so larger batches only take memory
HORIZON = 30.0
FLUX_SHIFT = math.exp(1.15)
FINE_STEPS = 1000
VIEW_WIDTH = 2048  # of the default view of a curved field, in which areas are measured


@dataclass(frozen=True)
class Sampling:
    """The inputs that every node which paints a field has."""

    model: Any
    vae: Any
    positive: Any
    negative: Any
    seed: int
    steps: int
    cfg: float
    sampler_name: str
    scheduler: str
    sky: Any = None
    ground: Any = None
    horizon: float = HORIZON
    windows_at_once: int = 0
    sampler: Any = None
    sigmas: Tensor | None = None

    def level_of(self, denoise: float) -> float:
        """The noise level at which KSampler starts FLUX.1 with this denoise. Every model then starts there."""
        share = self.steps / int(self.steps / denoise)
        return FLUX_SHIFT * share / (1 + (FLUX_SHIFT - 1) * share)

    def sigmas_from(self, level: float) -> Tensor:
        """`steps` steps along the scheduler's own curve, from a noise level."""
        if self.sigmas is not None:
            if len(self.sigmas) < 2 or self.sigmas[-1] > 1e-3:
                raise ValueError("sigmas must take at least one step, and end at 0. Connect the whole schedule.")
            return self.sigmas
        if level >= 1:
            return stock_sigmas(self.model, self.sampler_name, self.scheduler, self.steps)
        fine = stock_sigmas(self.model, self.sampler_name, self.scheduler, FINE_STEPS).cpu()
        levels, places = np.array(levels_of(self.model.get_model_object("model_sampling"), fine)), np.arange(len(fine))
        stops = np.linspace(np.interp(-level, -levels, places), places[-1], self.steps + 1)
        return torch.from_numpy(np.interp(stops, places, fine.numpy())).float()

    def prompts(self, space: Space, window_size: int) -> dict[str, Any]:
        if space.surface != SPHERE and (self.sky or self.ground):
            raise ValueError("sky and ground are for spheres; this field has neither. Disconnect them.")
        positive = list(self.positive)
        for side, zone in ((-1, self.sky), (1, self.ground)):
            positive += in_region(zone or [], beyond_horizon(side, self.horizon))
        width = round(space.rectangle[0] * window_size) if space.rectangle else VIEW_WIDTH
        view = usual_size(space, resolve(space.surface, "auto"), width)
        return {
            "positive": with_places_set_aside(positive, view),
            "negative": with_places_set_aside(self.negative, view),
        }

    def painter(self, space: Space, window_size: int, level: float = 1.0) -> "HostPainter":
        return HostPainter(self, space, self.prompts(space, window_size), self.sigmas_from(level))


def _refuse_momentum(options: dict[str, Any], cfg: float) -> None:
    for function in options.get("sampler_pre_cfg_function", []):
        stock = inspect.isfunction(function) and function.__qualname__.startswith("APG.")
        if stock and cfg != 1 and inspect.getclosurevars(function).nonlocals.get("momentum"):
            raise ValueError(
                "model has Adaptive Projected Guidance (APG) with momentum, so one window would steer the next. "
                "Set its momentum to 0."
            )


class _Run(comfy.samplers.Sampler):
    def __init__(self, function: Callable[[Tensor, dict[str, Any]], None]) -> None:
        self.function = function

    def sample(
        self, guider: Any, sigmas: Tensor, extra_args: dict[str, Any], callback: Any, noise: Tensor, *_: Any
    ) -> Tensor:
        self.function(sigmas, extra_args)
        return noise


class HostPainter:
    def __init__(self, sampling: Sampling, space: Space, prompts: dict[str, Any], sigmas: Tensor) -> None:
        model = sampling.model
        refuse_caches(model.model_options, "would reuse one window's prediction for another")
        _refuse_momentum(model.model_options, sampling.cfg)
        self.model, self.codec, self.sigmas, self.seed = model, Codec(sampling.vae, model.model), sigmas, sampling.seed
        self.space, self.windows_at_once = space, sampling.windows_at_once
        self.sampler = sampling.sampler or comfy.samplers.sampler_object(sampling.sampler_name)
        self.guider = WindowGuider(model)
        self.guider.inner_set_conds(prompts)
        self.guider.set_cfg(sampling.cfg)
        self.device, self.poll = compute_device(), poll
        self.format = model.get_model_object("latent_format")
        # FLUX.2 packs 2 x 2 cells into a token. Sharing single cells between windows is sharper.
        self.packing = 2 if isinstance(self.format, comfy.latent_formats.Flux2) else 1
        self.channels = self.format.latent_channels // self.packing**2
        # Some VAEs misreport their stride.
        self.stride = self.decode(torch.zeros(1, self.channels, 8, 8)).shape[-1] // 8
        self.previewer = latent_preview.get_previewer(model.load_device, self.format)
        self.draws = count()
        self.fitted = sys.maxsize  # the batch that last fitted in memory
        self.progress, self.done = comfy.utils.ProgressBar(1), 0

    def expect(self, windows: int, later_steps: int = 0) -> None:
        """Size the one progress bar for all the windows to come."""
        self.progress.total = windows * (len(self.sigmas) - 1 + later_steps)

    def show(self, evaluations: int, preview: Any = None) -> None:
        self.progress.update_absolute(max(self.progress.current, self.done + evaluations), preview=preview)

    def pack(self, cells: Tensor) -> Tensor:
        latents = F.pixel_unshuffle(cells, self.packing)
        return latents[:, :, None] if self.format.latent_dimensions == 3 else latents

    def unpack(self, latents: Tensor) -> Tensor:
        return F.pixel_shuffle(latents.flatten(1, -3), self.packing)

    def decode(self, latents: Tensor) -> Tensor:
        return self.codec.decode(self.pack(latents))[:, :3]

    def encode(self, pictures: Tensor) -> Tensor:
        return self.unpack(self.codec.encode(pictures)).cpu()

    @property
    def levels(self) -> list[float]:
        return levels_of(self.model.get_model_object("model_sampling"), self.sigmas[:-1])

    def _batch(self, shape: tuple[int, ...], pixels: int) -> int:
        if self.windows_at_once:
            return self.windows_at_once
        # Apple's GPU shares the machine's memory, and Nunchaku takes one latent at a time.
        network = self.model.model.diffusion_model
        if self.model.load_device.type == "mps" or "nunchaku" in repr(type(getattr(network, "model", network))).lower():
            return 1
        fitting = management.get_free_memory(self.model.load_device) / (1.5 * self.model.model.memory_required(shape))
        return max(1, min(int(fitting), BATCH_PIXELS // pixels**2, LARGEST_BATCH))

    def _sampler(self, shape: tuple[int, ...], device: torch.device) -> Any:
        """The artist's sampler, with fresh noise for a (C, IDs) field."""
        if not hasattr(self.sampler, "sampler_function"):
            return self.sampler
        own, like = copy.copy(self.sampler), torch.empty((), device=device).expand(1, *shape, 1)
        own.extra_options = drawing(
            own.sampler_function,
            own.extra_options,
            lambda: Noise(self.seed).like(like, Purpose.SAMPLER, next(self.draws)),
        )
        return own

    def sample(
        self, lattice: Lattice, cover: Cover, steps: range, noise: Tensor, start: Tensor | None, mask: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        device, windows, first_level = self.model.load_device, len(lattice.index), self.levels[0]
        window = self.pack(torch.zeros(1, self.channels, lattice.cells, lattice.cells))
        fields = (noise, torch.zeros_like(noise) if start is None else start, mask)
        result: list[Tensor] = []

        def run(sigmas: Tensor, extra_args: dict[str, Any]) -> None:
            pixels, options = lattice.cells * self.stride, extra_args["model_options"]
            guide = Guide(self.guider, self.space, cover, window.shape[2:], pixels)
            batch = min(self._batch(window.shape, pixels), self.fitted)
            fused = Fused(self, lattice.to(device), guide, options, batch, steps.start)

            def callback(step: int, clean: Tensor, x: Tensor, total: int) -> None:
                fused.step = min(step + 1, len(steps) - 1)
                first = self.pack(fused.lattice.gather(clean[0, :, :, 0], torch.tensor([0])))
                self.show(
                    fused.step * windows,
                    self.previewer and self.previewer.decode_latent_to_preview_image("JPEG", first),
                )

            def free(sigma: Tensor, freedom: Tensor, extra_options: Any) -> Tensor:
                (now,) = levels_of(self.guider.inner_model.model_sampling, sigma[:1])
                return released(freedom, first_level, now).to(freedom)

            options["denoise_mask_function"] = free
            tensors = (None if v is None else v.to(device)[None, :, :, None] for v in fields)
            own = torch.cat([sigmas[steps.start : steps.stop], sigmas[-1:]])
            end = self._sampler(noise.shape, device).sample(fused, own, extra_args, callback, *tensors, True)
            # A stretch that stops early ends in a leap, over which a multistep sampler would extrapolate.
            (x, sigma, clean), self.fitted = fused.last, fused.batch
            signal = self.guider.inner_model.model_sampling.noise_scaling(sigma[0], torch.zeros_like(x), clean)
            result.extend(
                v[0, :, :, 0].cpu() for v in (end if steps.stop == len(self.levels) else clean, (x - signal) / sigma[0])
            )

        # The host loads and prepares the model for one window; the field itself goes around it.
        self.guider.sample(
            window, window, _Run(run), self.sigmas, seed=Noise(self.seed).derive(Purpose.SAMPLER, self.done)
        )
        self.done += len(steps) * windows
        self.show(0)
        return result[0], result[1]
