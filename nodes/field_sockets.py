"""The sockets that the nodes which paint fields share."""

from typing import Any

from comfy_api.latest import io

from . import sockets
from .host.painting import HORIZON


def field_output() -> list[Any]:
    return [sockets.Field.Output(display_name="field")]


def zones() -> list[Any]:
    return [
        io.Conditioning.Input("sky", optional=True, tooltip="Spheres only: a prompt for what is overhead."),
        io.Conditioning.Input("ground", optional=True, tooltip="Spheres only: a prompt for what is underfoot."),
    ]


def horizon() -> Any:
    tooltip = (
        "Windows centred more than this many degrees above or below the horizon take the sky's or the ground's prompt."
    )
    return io.Float.Input("horizon", default=HORIZON, min=0, max=89, step=1, optional=True, tooltip=tooltip)


def custom_sampling() -> list[Any]:
    batch = "How many windows the model gets at once. 0 is safe: one at a time, unless they are small."
    return [
        io.Int.Input("windows_at_once", default=0, min=0, max=64, optional=True, tooltip=batch),
        io.Sampler.Input("sampler", optional=True, tooltip="A custom sampler, in place of sampler_name."),
        io.Sigmas.Input(
            "sigmas", optional=True, tooltip="Custom sigmas, in place of steps, scheduler and the starting level."
        ),
    ]
