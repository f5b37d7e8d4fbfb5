"""The artist's model, sampler and VAE as a painter of many windows that share one latent field."""

from collections.abc import Callable
from typing import Any

import comfy.latent_formats
import comfy.model_management as management
import comfy.samplers
import comfy.utils
import latent_preview
import torch
import torch.nn.functional as F
from torch import Tensor

from ...hyperbolic.painting.lattice import Lattice
from ...ops.memory import halving
from ...ops.noise import Noise, Purpose
from .pictures import Codec, compute_device, poll
from .sampling import levels_of, positional_conditioning, refuse_caches

LARGEST_BATCH = 16
HORIZON = 0.5  # windows centred beyond this sine of latitude (30°) take the sky's or the ground's prompt
POST_CFG = "sampler_post_cfg_function"


class _Guider(comfy.samplers.CFGGuider):
    """CFG with a choice of positive prompt."""

    prompt = "positive"

    def predict_noise(self, x: Tensor, timestep: Tensor, model_options: Any = None, seed: int | None = None) -> Tensor:
        return comfy.samplers.sampling_function(
            self.inner_model,
            x,
            timestep,
            self.conds["negative"],
            self.conds[self.prompt],
            self.cfg,
            model_options,
            seed,
        )


class _Fused:
    """Stands in for the guider: to a stock sampler, the whole field is one (1, C, IDs, 1) latent."""

    def __init__(
        self, painter: "HostPainter", lattice: Lattice, prompts: dict[str, Tensor], options: dict[str, Any], batch: int
    ) -> None:
        self.painter, self.lattice, self.prompts, self.batch = painter, lattice, prompts, batch
        self.per_window = list(options.get(POST_CFG, []))
        self.step = 0

    def __getattr__(self, name: str) -> Any:
        return getattr(self.painter.guider, name)

    def __call__(self, x: Tensor, sigma: Tensor, model_options: dict[str, Any], seed: int | None = None) -> Tensor:
        painter, field = self.painter, x[0, :, :, 0]
        # CFG++ samplers append a function that wants the unconditional prediction of the whole field.
        whole = model_options.get(POST_CFG, [])[len(self.per_window) :]
        seen = {}

        def note(arguments: dict[str, Any]) -> Tensor:
            seen["uncond_denoised"] = arguments["uncond_denoised"]
            return arguments["denoised"]

        options = model_options | {POST_CFG: [*self.per_window, note]}
        fused = {name: torch.zeros_like(field) for name in ("denoised", "uncond_denoised")[: 1 + bool(whole)]}
        finished = 0
        for painter.guider.prompt, waiting in self.prompts.items():
            while len(waiting):

                def predict(count: int, waiting: Tensor = waiting) -> Tensor:
                    poll()
                    latents = painter.pack(self.lattice.gather(field, waiting[:count]))
                    return painter.guider(latents, sigma.expand(len(latents)), model_options=options, seed=seed)

                seen["denoised"], self.batch = halving(predict, self.batch)
                windows, waiting = waiting[: self.batch], waiting[self.batch :]
                for name, total in fused.items():
                    self.lattice.fuse_(total, windows, painter.unpack(seen[name]))
                finished += len(windows)
                painter.show(self.step * len(self.lattice.index) + finished)
        arguments = {name: total[None, :, :, None] for name, total in fused.items()}
        for function in whole:
            arguments["denoised"] = function(arguments | {"uncond": self.conds["negative"], "input": x, "sigma": sigma})
        return arguments["denoised"]


class _Run(comfy.samplers.Sampler):
    def __init__(self, function: Callable[[Tensor, dict[str, Any]], None]) -> None:
        self.function = function

    def sample(
        self, guider: Any, sigmas: Tensor, extra_args: dict[str, Any], callback: Any, noise: Tensor, *_: Any
    ) -> Tensor:
        self.function(sigmas, extra_args)
        return noise


class HostPainter:
    """`prompts` holds positive, negative and optionally sky and ground conditioning."""

    def __init__(
        self, model: Any, vae: Any, prompts: dict[str, Any], cfg: float, sampler_name: str, sigmas: Tensor, seed: int
    ) -> None:
        refuse_caches(model.model_options, "would reuse one window's prediction for another")
        self.model, self.codec, self.sigmas, self.seed = model, Codec(vae, model.model), sigmas, seed
        self.sampler = comfy.samplers.sampler_object(sampler_name)
        self.guider = _Guider(model)
        self.guider.inner_set_conds({name: prompt for name, prompt in prompts.items() if prompt is not None})
        self.guider.set_cfg(cfg)
        self.device, self.poll = compute_device(), poll
        self.format = model.get_model_object("latent_format")
        # FLUX.2 packs 2 x 2 cells into a token. Sharing single cells between windows is sharper.
        self.packing = 2 if isinstance(self.format, comfy.latent_formats.Flux2) else 1
        self.channels = self.format.latent_channels // self.packing**2
        # Some VAEs misreport their stride.
        self.stride = self.decode(torch.zeros(1, self.channels, 8, 8)).shape[-1] // 8
        self.previewer = latent_preview.get_previewer(model.load_device, self.format)
        self.progress, self.done = comfy.utils.ProgressBar(1), 0

    def expect(self, windows: int) -> None:
        """Size the one progress bar for all the windows to come."""
        self.progress.total = windows * (len(self.sigmas) - 1)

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

    def _prompts(self, centres: Tensor) -> dict[str, Tensor]:
        zones = {"sky": centres[1] < -HORIZON, "ground": centres[1] > HORIZON}
        zones = {name: zone for name, zone in zones.items() if name in self.guider.original_conds}
        zones["positive"] = sum(zones.values(), torch.zeros(centres.shape[1])) == 0
        return {name: zone.nonzero().flatten().to(self.model.load_device) for name, zone in zones.items()}

    def _batch(self, shape: tuple[int, ...]) -> int:
        each = 1.5 * self.model.model.memory_required(shape)
        return max(1, min(int(management.get_free_memory(self.model.load_device) / each), LARGEST_BATCH))

    def sample(
        self, lattice: Lattice, centres: Tensor, noise: Tensor, start: Tensor | None = None, mask: Tensor | None = None
    ) -> Tensor:
        device, steps, windows = self.model.load_device, len(self.sigmas) - 1, len(lattice.index)
        window = self.pack(torch.zeros(1, self.channels, lattice.cells, lattice.cells))
        fields = (noise, torch.zeros_like(noise) if start is None else start, mask)
        result = []

        def run(sigmas: Tensor, extra_args: dict[str, Any]) -> None:
            if found := positional_conditioning(self.guider):
                raise ValueError(
                    f"The conditioning includes {found}, which would repeat in every window of the field. Remove it."
                )
            fused = _Fused(
                self, lattice.to(device), self._prompts(centres), extra_args["model_options"], self._batch(window.shape)
            )

            def callback(step: int, clean: Tensor, x: Tensor, total: int) -> None:
                fused.step = min(step + 1, steps - 1)
                first = self.pack(fused.lattice.gather(clean[0, :, :, 0], torch.tensor([0])))
                self.show(
                    fused.step * windows,
                    self.previewer and self.previewer.decode_latent_to_preview_image("JPEG", first),
                )

            # A cell joins in once the noise has fallen to its share of the starting level.
            def released(sigma: Tensor, freedom: Tensor, extra_options: Any) -> Tensor:
                first, now = levels_of(self.guider.inner_model.model_sampling, torch.stack([sigmas[0], sigma[0]]))
                return (freedom * first >= min(now, first) * 0.999).to(freedom)

            extra_args["model_options"]["denoise_mask_function"] = released
            tensors = (None if v is None else v.to(device)[None, :, :, None] for v in fields)
            result.append(
                self.sampler.sample(fused, sigmas.clone(), extra_args, callback, *tensors, True)[0, :, :, 0].cpu()
            )

        # The host loads and prepares the model for one window; the field itself goes around it.
        self.guider.sample(
            window, window, _Run(run), self.sigmas, seed=Noise(self.seed).derive(Purpose.SAMPLER, self.done)
        )
        self.done += steps * windows
        self.show(0)
        return result[0]
