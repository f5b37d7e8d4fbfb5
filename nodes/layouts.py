"""Layouts: where the windows of a disc, an endless world, a sphere or a flat field lie."""

import json
import math
from typing import Any

from comfy_api.latest import io, ui

from ..hyperbolic.covers.closed import SURFACES
from ..hyperbolic.covers.flat import CELL, WRAPS
from ..hyperbolic.covers.layout import (
    LARGEST_WINDOW,
    SIZE_STEP,
    Layout,
    disc_layout,
    endless_layout,
    flat_layout,
    sphere_layout,
)
from ..hyperbolic.covers.preview import preview
from . import sockets, tilings
from .host.pictures import to_image
from .sockets import number


def _window_size() -> Any:
    tooltip = "Pixels across one window: your model's usual size, such as 1024 for FLUX and SDXL."
    return io.Int.Input("window_size", default=1024, min=SIZE_STEP, max=LARGEST_WINDOW, step=SIZE_STEP, tooltip=tooltip)


def _outputs() -> list[Any]:
    return [
        sockets.Layout.Output(display_name="layout"),
        io.Image.Output(display_name="preview"),
        io.Int.Output(display_name="windows"),
    ]


def _shown(node: type[io.ComfyNode], layout: Layout, *more: str) -> io.NodeOutput:
    image = to_image(preview(layout)[None])
    return io.NodeOutput(layout, image, layout.count, *more, ui=ui.PreviewImage(image, cls=node))


class EscherDiscLayout(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        inputs = [
            number(
                "radius",
                1.4,
                0.1,
                12,
                0.1,
                "How far the world extends. Each 0.7 more doubles the windows, and the time.",
            ),
            number(
                "half_width",
                0.8,
                0.15,
                2.5,
                0.05,
                "How much of the world one window shows. Smaller is flatter and sharper, with smaller motifs.",
            ),
            number(
                "trusted_radius",
                0.6,
                0.15,
                2,
                0.05,
                "How much of each window is relied on; about three quarters of half_width. Smaller needs more windows.",
            ),
            _window_size(),
        ]
        return io.Schema(
            "EscherDiscLayout",
            "Escher Disc Layout",
            "Escher/field",
            inputs,
            [*_outputs(), io.String.Output(display_name="rings")],
            description="Plans the windows of a hyperbolic world, and shows what it will cost.",
            is_output_node=True,
        )

    @classmethod
    def execute(cls, radius: float, half_width: float, trusted_radius: float, window_size: int) -> io.NodeOutput:
        layout = disc_layout(radius, half_width, trusted_radius, window_size)
        return _shown(cls, layout, json.dumps(layout.rings))


class EscherSphereLayout(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        inputs = [
            number(
                "field_of_view",
                80,
                30,
                120,
                1,
                "Degrees across one window. Narrower gives a larger panorama from more windows.",
            ),
            _window_size(),
            number(
                "trusted",
                0.75,
                0.6,
                1,
                0.01,
                "The share of each window that is relied on. Lower overlaps more, and needs more windows.",
            ),
        ]
        return io.Schema(
            "EscherSphereLayout",
            "Escher Sphere Layout",
            "Escher/field",
            inputs,
            _outputs(),
            description="Plans the windows of a 360° panorama, and shows what it will cost.",
            is_output_node=True,
        )

    @classmethod
    def execute(cls, field_of_view: float, window_size: int, trusted: float) -> io.NodeOutput:
        return _shown(cls, sphere_layout(math.radians(field_of_view), trusted, window_size))


class EscherEndlessLayout(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        tooltip = "How many different windows the world has before it repeats. 24 are flatter and more varied, and take four times as long."
        windows = io.Combo.Input("windows", options=list(SURFACES), default=6, tooltip=tooltip)
        return io.Schema(
            "EscherEndlessLayout",
            "Escher Endless Layout",
            "Escher/field",
            [windows, _window_size()],
            _outputs(),
            description="Plans a hyperbolic world with no rim, from a few windows, and shows what it will cost.",
            is_output_node=True,
        )

    @classmethod
    def validate_inputs(cls, windows: int | str | None) -> bool | str:
        """A number and its text are both accepted. A linked input is not known yet."""
        return windows is None or str(windows) in map(str, SURFACES) or f"windows is {windows}. Choose 6 or 24."

    @classmethod
    def execute(cls, windows: int | str, window_size: int) -> io.NodeOutput:
        if (verdict := cls.validate_inputs(windows)) is not True:
            raise ValueError(verdict)
        return _shown(cls, endless_layout(int(windows), window_size))


class EscherFlatLayout(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        wrap = "both: a seamless tile. horizontal or vertical: a frieze that repeats that way. none: a mural."
        inputs = [
            *sockets.sides(
                1024, SIZE_STEP, sockets.LARGEST_SIDE, f"A side that wraps is rounded to a multiple of {CELL}."
            ),
            io.Combo.Input("wrap", options=list(WRAPS), default="both", tooltip=wrap),
            _window_size(),
        ]
        return io.Schema(
            "EscherFlatLayout",
            "Escher Flat Layout",
            "Escher/field",
            inputs,
            _outputs(),
            description="Plans a seamless tile, a frieze or a mural of any size, and shows what it will cost.",
            is_output_node=True,
        )

    @classmethod
    def execute(cls, width: int, height: int, wrap: str, window_size: int) -> io.NodeOutput:
        return _shown(cls, flat_layout(width, height, wrap, window_size))


NODES = [*tilings.NODES, EscherDiscLayout, EscherEndlessLayout, EscherSphereLayout, EscherFlatLayout]
