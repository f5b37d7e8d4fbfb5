"""One step of a field: its windows go through the model in batches, on every GPU, and their predictions are fused."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import comfy.samplers
import torch
from torch import Tensor

from ...hyperbolic.painting.lattice import Lattice
from .guiding import Guide
from .memory import halving
from .pictures import poll

if TYPE_CHECKING:
    from .painting import HostPainter

POST_CFG, CONDS = "sampler_post_cfg_function", "escher_conds"
CLONES, POOL = "multigpu_clones", "multigpu_thread_pool"
Prediction = dict[str, Tensor]


class WindowGuider(comfy.samplers.CFGGuider):
    """CFG with the conds that come with each call."""

    def predict_noise(self, x: Tensor, timestep: Tensor, model_options: Any = None, seed: int | None = None) -> Tensor:
        conds = model_options[CONDS]
        return comfy.samplers.sampling_function(
            self.inner_model, x, timestep, conds["negative"], conds["positive"], self.cfg, model_options, seed
        )


class Fused:
    """Stands in for the guider: to a stock sampler, the whole field is one (1, C, IDs, 1) latent."""

    def __init__(
        self, painter: "HostPainter", lattice: Lattice, guide: Guide, options: dict[str, Any], batch: int, earlier: int
    ) -> None:
        self.painter, self.lattice, self.guide, self.groups = painter, lattice, guide, guide.groups()
        self.last: tuple[Tensor, Tensor, Tensor]  # the latest state, its sigma and its prediction
        self.per_window = list(options.get(POST_CFG, []))
        self.devices = list(options[CLONES]) if POOL in options else [None]
        self.batch, self.earlier, self.step = batch, earlier, 0  # `step` counts on from the run's earlier ones

    def __getattr__(self, name: str) -> Any:
        return getattr(self.painter.guider, name)

    def _job(
        self, field: Tensor, windows: Sequence[int], sigma: Tensor, seed: int | None
    ) -> Callable[[Any], Prediction]:
        """A batch's prediction, as a function of the model options that any thread may call."""
        latents = self.painter.pack(self.lattice.gather(field, torch.tensor(windows)))
        conds = self.guide.conditioning(windows, field.device)

        @torch.inference_mode()
        def predict(options: dict[str, Any]) -> Prediction:
            seen = {}

            def note(arguments: dict[str, Any]) -> Tensor:
                seen["uncond_denoised"] = arguments["uncond_denoised"]
                return arguments["denoised"]

            options = options | {POST_CFG: [*self.per_window, note], CONDS: conds}
            seen["denoised"] = self.painter.guider(
                latents, sigma.expand(len(latents)), model_options=options, seed=seed
            )
            return seen

        return predict

    def _run(self, jobs: list[Callable[[Any], Prediction]], options: dict[str, Any]) -> list[Prediction]:
        """A job for each of the host's GPU workers. A lone one is left to the host, which splits its prompts."""
        if len(jobs) == 1:
            return [jobs[0](options)]
        self.devices.append(self.devices.pop(0))  # the short batch of an odd count goes to each in turn
        devices = self.devices[: len(jobs)]
        for device, job in zip(devices, jobs, strict=True):
            options[POOL].submit(device, job, options | {CLONES: {device: options[CLONES][device]}, POOL: None})
        results = [options[POOL].get_result(device) for device in devices]
        for _, error in results:
            if error is not None:
                raise error
        return [result for result, _ in results]

    def _next(self, waiting: list[list[int]], most: int) -> list[list[int]]:
        """A batch for each device, from the front of the groups that wait."""
        size = min(most, -(-sum(map(len, waiting)) // len(self.devices)))
        batches = [group[i : i + size] for group in waiting for i in range(0, len(group), size)]
        return batches[: len(self.devices)]

    def __call__(self, x: Tensor, sigma: Tensor, model_options: dict[str, Any], seed: int | None = None) -> Tensor:
        painter, field, waiting, finished = self.painter, x[0, :, :, 0], self.groups, 0
        # CFG++ samplers append a function that wants the unconditional prediction of the whole field.
        whole = model_options.get(POST_CFG, [])[len(self.per_window) :]
        fused = {name: torch.zeros_like(field) for name in ("denoised", "uncond_denoised")[: 1 + bool(whole)]}

        def predict(most: int) -> list[tuple[list[int], Prediction]]:
            poll()
            batches = self._next(waiting, most)
            jobs = [self._job(field, windows, sigma, seed) for windows in batches]
            return list(zip(batches, self._run(jobs, model_options), strict=True))

        while waiting:
            results, self.batch = halving(predict, self.batch)
            for windows, prediction in results:
                for name, total in fused.items():
                    self.lattice.fuse_(total, torch.tensor(windows), painter.unpack(prediction[name]))
                waiting = [group for group in (waiting[0][len(windows) :], *waiting[1:]) if group]
                finished += len(windows)
            painter.show(self.step * len(self.lattice.index) + finished)
        if not fused["denoised"].isfinite().all():
            raise ValueError(
                f"model returned NaN or infinity at step {self.earlier + self.step + 1}. Load it in bf16 or fp32, or lower cfg."
            )
        arguments = {name: total[None, :, :, None] for name, total in fused.items()}
        for function in whole:
            arguments["denoised"] = function(arguments | {"uncond": self.conds["negative"], "input": x, "sigma": sigma})
        self.last = x, sigma, arguments["denoised"]
        return arguments["denoised"]
