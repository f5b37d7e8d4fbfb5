"""Our socket types, and the inputs that several nodes share."""

from typing import Any

import comfy.samplers
from comfy_api.latest import io
from torch import Tensor

Geometry = io.Custom("ESCHER_GEOMETRY")
Schedule = io.Custom("ESCHER_SCHEDULE")
Layout = io.Custom("ESCHER_LAYOUT")
Camera = io.Custom("ESCHER_CAMERA")
Field = io.Custom("ESCHER_FIELD")

LARGEST_SIDE = 16384
LARGEST_VIDEO_SIDE = 4096
MOST_PIXELS = 300_000_000  # in a whole batch


def require_pixels(count: int, size: tuple[int, int]) -> None:
    if count * size[0] * size[1] > MOST_PIXELS:
        raise ValueError(
            f"{count} pictures of {size[1]} x {size[0]} exceed {MOST_PIXELS // 10**6} megapixels. Lower width and height."
        )


def require_one(image: Tensor) -> None:
    if len(image) != 1:
        raise ValueError(
            f"image is a batch of {len(image)}, and this node takes one picture. Pick one with ImageFromBatch."
        )


def number(name: str, default: float, low: float, high: float, step: float, tooltip: str) -> Any:
    return io.Float.Input(name, default=default, min=low, max=high, step=step, round=False, tooltip=tooltip)


def whole(name: str, default: int, low: int, high: int, tooltip: str) -> Any:
    return io.Int.Input(name, default=default, min=low, max=high, tooltip=tooltip)


def sides(default: int, smallest: int, largest: int, note: str) -> list[Any]:
    return [
        whole(name, default, smallest, largest, f"The result's {name} in pixels. {note}")
        for name in ("width", "height")
    ]


def timing(seconds: float) -> list[Any]:
    return [
        number("seconds", seconds, 0.1, 600, 0.5, "The length of one loop. Longer is slower and calmer."),
        number("fps", 30, 1, 120, 1, "Frames per second."),
    ]


def feather(default: float) -> Any:
    return number(
        "feather", default, 0, 0.3, 0.01, "Softens the seam between copies; 0.04 is gentle. 0 is a hard, exact edge."
    )


def field() -> Any:
    return Field.Input("field", tooltip="Any field: sampled, repaired, loaded or made from a picture.")


def camera(tooltip: str) -> Any:
    return Camera.Input("camera", optional=True, tooltip=tooltip)


def filename_prefix(default: str) -> Any:
    return io.String.Input(
        "filename_prefix",
        default=default,
        tooltip="A name in ComfyUI's output folder, as in Save Image: %date:yyyy-MM-dd% and its kind work. A number is added; nothing is overwritten.",
    )


def model() -> Any:
    return io.Model.Input("model", tooltip="Your diffusion model, with any LoRAs.")


def vae() -> Any:
    return io.Vae.Input("vae", tooltip="The model's VAE. It is used during sampling, not only at the end.")


def conditioning() -> list[Any]:
    return [
        io.Conditioning.Input("positive", tooltip="What the picture should show."),
        io.Conditioning.Input("negative", tooltip="What it should avoid. Ignored at cfg 1."),
    ]


def scheduler() -> Any:
    tooltip = "How the noise falls from step to step. 'simple' suits FLUX."
    return io.Combo.Input("scheduler", options=comfy.samplers.KSampler.SCHEDULERS, default="simple", tooltip=tooltip)


def sampling(steps: int, steps_tooltip: str) -> list[Any]:
    """KSampler's widgets, by their stock names."""
    return [
        io.Int.Input(
            "seed",
            default=0,
            min=0,
            max=2**64 - 1,
            control_after_generate=True,
            tooltip="Another seed gives another picture.",
        ),
        whole("steps", steps, 1, 1000, steps_tooltip),
        number("cfg", 1, 0, 100, 0.1, "How strongly the prompt is followed. Keep 1 for FLUX; SDXL likes about 6."),
        io.Combo.Input(
            "sampler_name",
            options=comfy.samplers.KSampler.SAMPLERS,
            default="euler",
            tooltip="Any stock sampler. 'euler' suits FLUX.",
        ),
        scheduler(),
    ]


def upscale_model(tooltip: str) -> Any:
    return io.UpscaleModel.Input("upscale_model", optional=True, tooltip=tooltip)
