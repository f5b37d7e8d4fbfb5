"""Braided sampling: the simple node, and its parts for SamplerCustomAdvanced."""

from typing import Any

import comfy.sample
import comfy.samplers
import latent_preview
import torch
from comfy_api.latest import io

from ..ops.geometry import Geometry
from ..ops.schedule import Schedule
from ..ops.warps import each
from . import sockets
from .host.braiding import BraidSampler, braid_sigmas
from .host.codec import Codec
from .host.operators import Operators
from .host.pictures import to_image
from .host.reporting import used
from .sockets import number

CATEGORY = "Escher/sampling"
STEPS = "The steps really taken, time travel aside. 48 gives the full recipe, and 12 a quick, rough picture."


def _denoise() -> Any:
    return number(
        "denoise", 1, 0, 1, 0.01, "1 invents a new picture. Lower values start from your picture and keep more of it."
    )


def _start() -> Any:
    tooltip = "What the starting picture is. untwisted: an ordinary one, or none. twisted: a finished spiral, to refine or enlarge."
    return _choice("start", ["untwisted", "twisted"], tooltip)


def _choice(name: str, options: list[str], tooltip: str) -> Any:
    return io.Combo.Input(name, options=options, default=options[0], optional=True, tooltip=tooltip)


def _resolved(schedule: Schedule | None, geometry: Geometry | None, start: str) -> Schedule:
    return (schedule or Schedule()).under(geometry.schedule if geometry else Schedule(), start)


def _geometry() -> Any:
    return sockets.Geometry.Input("geometry", tooltip="The spiral or tiling that the picture grows into.")


def _schedule() -> Any:
    return sockets.Schedule.Input(
        "schedule", optional=True, tooltip="When the warps happen. Without it, the geometry's own recipe is used."
    )


def _upscale_model() -> Any:
    return sockets.upscale_model("Sharpens the picture before each twist. Real-ESRGAN x4plus is a good choice.")


class EscherSchedule(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        def level(name: str, tooltip: str) -> Any:
            return number(
                name,
                getattr(Schedule, name),
                0,
                0.999,
                0.01,
                f"{tooltip} A noise level: 1 is the start, and 0 turns this off.",
            )

        inputs = [
            level(
                "warm_up", "When small copies begin to be planted in the picture, on every step until the first twist."
            ),
            level("first_twist", "When the picture is first twisted."),
            level("untwist", "When it is straightened again, so that the model can develop the scene."),
            level("last_twist", "When it is twisted for good. Lower is more exact; higher heals more seams."),
            io.Combo.Input(
                "spacing",
                options=["fast", "scheduler", "distilled"],
                tooltip="fast spends steps where the warps are. scheduler takes the stock steps, and needs about 128. distilled keeps the steps that a few-step model was trained for.",
            ),
            level("time_travel", "Repaints the finished picture from this level, for a crisper result; try 0.75."),
            sockets.whole(
                "warm_up_limit",
                0,
                0,
                1000,
                "The most warm-up warps, each of which is a trip through the VAE. 0 is no limit.",
            ),
            _choice(
                "exact",
                ["auto", "on", "off"],
                "Makes the inner copies the same as the outermost. auto is on, except with scheduler spacing.",
            ),
            _choice(
                "levels",
                ["auto", "as set"],
                "auto takes the geometry's own levels until you change a level or the limit here.",
            ),
            io.Boolean.Input(
                "coarse_start",
                default=False,
                optional=True,
                tooltip="Samples at half the side until the first twist, for about 40% less work. Experimental: it gives another picture.",
            ),
        ]
        return io.Schema(
            "EscherSchedule",
            "Escher Schedule",
            CATEGORY,
            inputs,
            [sockets.Schedule.Output(display_name="schedule")],
            description="When the picture is warped while it is sampled.",
        )

    @classmethod
    def execute(cls, **settings: Any) -> io.NodeOutput:
        return io.NodeOutput(Schedule(**settings))


class EscherKSampler(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        inputs = [
            sockets.model(),
            *sockets.sampling(48, STEPS),
            *sockets.conditioning(),
            io.Latent.Input(
                "latent_image",
                tooltip="An empty latent, or a picture to start from. What a noise mask protects is kept, and recurs.",
            ),
            _denoise(),
            sockets.vae(),
            _geometry(),
            _schedule(),
            _upscale_model(),
            _start(),
        ]
        outputs = [
            io.Latent.Output(),
            io.Image.Output(
                display_name="stages", tooltip="The picture after the warm-up and after each twist or untwist."
            ),
            io.Image.Output(
                display_name="picture", tooltip="The finished picture: its inner copies are redrawn from the outermost."
            ),
        ]
        return io.Schema(
            "EscherKSampler",
            "Escher KSampler",
            CATEGORY,
            inputs,
            outputs,
            description="A KSampler whose picture grows into a spiral or a tiling.",
        )

    @classmethod
    def execute(
        cls,
        model: Any,
        seed: int,
        steps: int,
        cfg: float,
        sampler_name: str,
        scheduler: str,
        positive: Any,
        negative: Any,
        latent_image: dict[str, Any],
        denoise: float,
        vae: Any,
        geometry: Geometry,
        schedule: Schedule | None = None,
        upscale_model: Any = None,
        start: str = "untwisted",
    ) -> io.NodeOutput:
        schedule = _resolved(schedule, geometry, start)
        if denoise == 0 and schedule.warps:
            raise ValueError("denoise is 0, so nothing would be sampled or twisted. Raise it, or use Escher Warp.")
        # Newer hosts note an empty latent's scale beside it, and resize it to suit the model.
        out = dict(latent_image)
        ratios = {key: out.pop(key) for key in latent_image if key.startswith("downscale_ratio_")}
        latent = comfy.sample.fix_empty_latent_channels(model, out["samples"], **ratios)
        items, done = out.get("batch_index"), list[Operators]()
        sampler = BraidSampler(
            comfy.samplers.sampler_object(sampler_name),
            vae,
            geometry,
            schedule,
            upscale_model,
            items or range(len(latent)),
            done.append,
        )
        sigmas = braid_sigmas(model, schedule, sampler_name, scheduler, steps, denoise)
        out["samples"] = comfy.sample.sample_custom(
            model,
            comfy.sample.prepare_noise(latent, seed, items),
            cfg,
            sampler,
            sigmas,
            positive,
            negative,
            latent,
            out.get("noise_mask"),
            latent_preview.prepare_callback(model, steps),
            seed=seed,
        )
        if schedule.final_twist:
            out.pop("noise_mask", None)  # it fits the picture as it was
        decoded = Codec(vae, model.model).decode(model.model.process_latent_in(out["samples"]))
        stages = torch.stack(done[0].stages if schedule.final_twist else [decoded], 1).flatten(0, 1)
        picture = to_image(done[0].finished(decoded) if schedule.projects else decoded)
        # The stage before the last twist is untwisted.
        before = to_image(done[0].stages[-2]) if len(stages) > len(picture) else None
        plain = picture if each(geometry, len(picture))[0].in_place else before
        return io.NodeOutput(out, to_image(stages), picture, ui=used(geometry, plain, picture))


class EscherSampler(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        inputs = [
            io.Sampler.Input("sampler", tooltip="The sampler to wrap, from KSamplerSelect."),
            sockets.vae(),
            _geometry(),
            _schedule(),
            _upscale_model(),
            _start(),
        ]
        return io.Schema(
            "EscherSampler",
            "Escher Sampler",
            CATEGORY,
            inputs,
            [io.Sampler.Output()],
            description="The warping sampler for SamplerCustomAdvanced, with any guider.",
        )

    @classmethod
    def execute(
        cls,
        sampler: Any,
        vae: Any,
        geometry: Geometry,
        schedule: Schedule | None = None,
        upscale_model: Any = None,
        start: str = "untwisted",
    ) -> io.NodeOutput:
        return io.NodeOutput(BraidSampler(sampler, vae, geometry, _resolved(schedule, geometry, start), upscale_model))


class EscherSigmas(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        inputs = [
            sockets.model(),
            sockets.scheduler(),
            sockets.whole("steps", 48, 1, 1000, STEPS),
            _denoise(),
            _schedule(),
            sockets.Geometry.Input("geometry", optional=True, tooltip="The sampler's geometry, for its own levels."),
            _start(),
        ]
        return io.Schema(
            "EscherSigmas",
            "Escher Sigmas",
            CATEGORY,
            inputs,
            [io.Sigmas.Output()],
            description="Sigmas for Escher Sampler that spend their steps where the warps are.",
        )

    @classmethod
    def execute(
        cls,
        model: Any,
        scheduler: str,
        steps: int,
        denoise: float,
        schedule: Schedule | None = None,
        geometry: Geometry | None = None,
        start: str = "untwisted",
    ) -> io.NodeOutput:
        schedule = _resolved(schedule, geometry, start)
        return io.NodeOutput(braid_sigmas(model, schedule, "euler", scheduler, steps, denoise))


NODES = [EscherSchedule, EscherKSampler, EscherSampler, EscherSigmas]
