"""Tilings: their geometry, an artist's motif in them, and their endless field."""

import math
from typing import Any

import torch
from comfy_api.latest import io, ui
from torch import Tensor

from ..hyperbolic.covers.layout import LARGEST_WINDOW, SIZE_STEP
from ..hyperbolic.field import tiling_field
from ..hyperbolic.motif import Placement, placed, with_region
from ..hyperbolic.space.colours import MOST_COLOURS
from ..hyperbolic.tiling import MOST_SIDES, SYMMETRIES, Tiling
from ..ops.warps import Warp, size_of
from . import sockets
from .host.memory import reserved_device
from .host.pictures import picture_size, poll, to_image, to_masks, to_pictures
from .host.reporting import used, with_settings
from .sockets import number, whole


def _geometry() -> Any:
    return sockets.Geometry.Input("geometry", tooltip="From Escher Tiling.")


def _mask() -> Any:
    return io.Mask.Input("mask", optional=True, tooltip="Load Image's mask, for a cut-out: 1 is transparent.")


def _require_tiling(geometry: Any) -> Tiling:
    if not isinstance(geometry, Tiling):
        raise ValueError("geometry is a spiral, and this node needs a tiling. Connect Escher Tiling.")
    return geometry


def cut_out(image: Tensor, mask: Tensor | None) -> Tensor:
    """One (1, C, H, W) picture, which has a fourth channel only if some of it is transparent."""
    sockets.require_one(image)
    picture = to_pictures(image, reserved_device(2 * math.prod(picture_size(image))))
    alpha = picture[:, 3:] if picture.shape[1] == 4 else torch.ones_like(picture[:, :1])
    if mask is not None:
        alpha = torch.minimum(alpha, 1 - to_masks(mask, 1, size_of(picture), picture.device))
    if not alpha.any():
        raise ValueError("image is wholly transparent. Disconnect mask, or invert it: 1 marks what is left out.")
    colour = picture[:, :3]
    return colour if alpha.min() > 0.998 else torch.cat([colour, alpha], 1)


class EscherTiling(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        symmetry = "rotation: motifs interlock, as in Escher's prints. mirror: a kaleidoscope. tile: one motif fills each whole polygon."
        corner = "How many tiles meet at each corner. With p = 4: 3 makes a ball, 4 flat wallpaper, and 5 or more a Circle Limit."
        colours = "Copies take this many hues in turn, as in Escher's prints. 1 keeps the picture's own colours."
        inputs = [
            whole("p", 4, 3, MOST_SIDES, "The number of sides of each tile."),
            whole("q", 5, 3, MOST_SIDES, corner),
            io.Combo.Input("symmetry", options=list(SYMMETRIES), tooltip=symmetry),
            number(
                "tile_size",
                Tiling.tile_size,
                0.3,
                1,
                0.05,
                "How much of the picture the central tile spans. Larger fits more in each tile.",
            ),
            io.Int.Input("colours", default=1, min=1, max=MOST_COLOURS, optional=True, tooltip=colours),
        ]
        return io.Schema(
            "EscherTiling",
            "Escher Tiling (Circle Limit)",
            "Escher/geometry",
            inputs,
            [sockets.Geometry.Output(display_name="geometry")],
            description="A repeating pattern: a Circle Limit disc, flat wallpaper or a patterned ball.",
        )

    @classmethod
    @with_settings
    def execute(cls, p: int, q: int, symmetry: str, tile_size: float, colours: int = 1) -> io.NodeOutput:
        return io.NodeOutput(Tiling(p, q, symmetry, tile_size, colours))


class EscherTilingMotif(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        inputs = [
            io.Image.Input("image", tooltip="A photo, a drawing or a cut-out."),
            _geometry(),
            number("x", 0, -4, 4, 0.05, "Moves the motif right. 1 is half the region's size."),
            number("y", 0, -4, 4, 0.05, "Moves it down."),
            number("rotation", 0, -360, 360, 1, "Turns it clockwise, in degrees."),
            number(
                "scale", 1, 0.1, 10, 0.05, "At 1 a cut-out just fits inside the region, and a photo just covers it."
            ),
            _mask(),
        ]
        outputs = [
            io.Image.Output(tooltip="The placed motif, for Escher Tiling Field or Escher Warp."),
            io.Image.Output(display_name="preview", tooltip="The same, with the region that repeats outlined."),
        ]
        return io.Schema(
            "EscherTilingMotif",
            "Escher Tiling Motif",
            "Escher/field",
            inputs,
            outputs,
            description="Places your picture in the part of a tiling that repeats, and shows that part.",
            is_output_node=True,
        )

    @classmethod
    def execute(
        cls, image: Tensor, geometry: Any, x: float, y: float, rotation: float, scale: float, mask: Tensor | None = None
    ) -> io.NodeOutput:
        tiling = _require_tiling(geometry)
        picture = placed(cut_out(image, mask)[0], tiling, Placement(x, y, math.radians(rotation), scale), poll)
        shown = to_image(with_region(picture, tiling)[None])
        image = to_image(picture[None])
        reports = ui.PreviewImage(shown, cls=cls).as_dict() | used(tiling, image)
        return io.NodeOutput(image, shown, ui=reports)


class EscherTilingField(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        image = "The result of Escher KSampler or Escher Tiling Motif with this tiling, or any picture."
        return io.Schema(
            "EscherTilingField",
            "Escher Tiling Field",
            "Escher/field",
            [io.Image.Input("image", tooltip=image), _geometry(), sockets.feather(0.02), _mask()],
            [sockets.Field.Output(display_name="field")],
            description="Repeats a picture over a whole disc, plane or sphere, to render, fly through or save.",
        )

    @classmethod
    def execute(cls, image: Tensor, geometry: Any, feather: float, mask: Tensor | None = None) -> io.NodeOutput:
        tiling = _require_tiling(geometry)
        side = min(math.ceil(min(image.shape[1:3]) / SIZE_STEP) * SIZE_STEP, LARGEST_WINDOW)
        motif = cut_out(image, mask)
        picture = Warp(tiling, "droste", size_of(motif), feather, poll)(motif, (side, side))
        return io.NodeOutput(tiling_field(picture[0], tiling), ui=used(tiling, motif.movedim(1, -1)))


NODES = [EscherTiling, EscherTilingMotif, EscherTilingField]
