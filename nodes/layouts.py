"""The surfaces: disc and sphere layouts, and tilings."""

import json
import math
from typing import Any

from comfy_api.latest import io, ui
from torch import Tensor

from ..hyperbolic.covers.layout import SIZE_STEP, Layout, disc_layout, sphere_layout
from ..hyperbolic.covers.preview import preview
from ..hyperbolic.field import tiling_field
from ..hyperbolic.tiling import MOST_SIDES, SYMMETRIES, Tiling
from ..ops.geometry import warp
from ..ops.resample import premultiply
from . import sockets
from .host.pictures import poll, to_image, to_pictures
from .sockets import number, whole

LARGEST_WINDOW = 4096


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


class EscherTiling(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        symmetry = "rotation: motifs interlock, as in Escher's prints. mirror: a kaleidoscope. tile: one motif fills each whole polygon."
        inputs = [
            whole("p", 4, 3, MOST_SIDES, "The number of sides of each tile."),
            whole("q", 5, 3, MOST_SIDES, "How many tiles meet at each corner."),
            io.Combo.Input("symmetry", options=list(SYMMETRIES), tooltip=symmetry),
            number(
                "tile_size",
                Tiling.tile_size,
                0.3,
                1,
                0.05,
                "How much of the picture the central tile spans. Larger fits more in each tile.",
            ),
        ]
        return io.Schema(
            "EscherTiling",
            "Escher Tiling (Circle Limit)",
            "Escher/geometry",
            inputs,
            [sockets.Geometry.Output(display_name="geometry")],
            description="A pattern that repeats without end towards the rim of a disc.",
        )

    @classmethod
    def execute(cls, p: int, q: int, symmetry: str, tile_size: float) -> io.NodeOutput:
        return io.NodeOutput(Tiling(p, q, symmetry, tile_size))


class EscherTilingField(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        inputs = [
            io.Image.Input("image", tooltip="The decoded result of Escher KSampler with this tiling, or any picture."),
            sockets.Geometry.Input("geometry", tooltip="From Escher Tiling."),
            sockets.feather(0.02),
        ]
        return io.Schema(
            "EscherTilingField",
            "Escher Tiling Field",
            "Escher/field",
            inputs,
            [sockets.Field.Output(display_name="field")],
            description="Repeats a picture over the whole hyperbolic plane, to render, fly through or save.",
        )

    @classmethod
    def execute(cls, image: Tensor, geometry: Any, feather: float) -> io.NodeOutput:
        if not isinstance(geometry, Tiling):
            raise ValueError("geometry is a spiral, and this node needs a tiling. Connect Escher Tiling.")
        sockets.require_one(image)
        side = min(math.ceil(min(image.shape[1:3]) / SIZE_STEP) * SIZE_STEP, LARGEST_WINDOW)
        picture = warp(premultiply(to_pictures(image))[:, :3], geometry, "droste", (side, side), feather, poll)
        return io.NodeOutput(tiling_field(picture[0], geometry))


NODES = [EscherTiling, EscherDiscLayout, EscherSphereLayout, EscherTilingField]
