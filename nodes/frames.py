"""Nodes that give a spiral its recursion: from a mask, from four corners, or from a finished picture."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from comfy_api.latest import io
from PIL import Image, ImageDraw
from torch import Tensor

from ..ops.spirals.finding import find_spiral
from ..ops.spirals.fitting import Fit, fit_frames
from ..ops.spirals.outlines import Hole, inside_distance
from ..ops.spirals.recursion import NoRecursion, Recursion, box
from ..ops.spirals.sharpest import MORE_VIEWS, VIEWS, sharpest_view
from ..ops.spirals.spiral import Spiral, Tracked
from . import sockets
from .host.pictures import poll, to_pictures, to_planes
from .host.reporting import report, tinted, with_settings
from .sockets import number
from .spirals import require_spiral

CATEGORY = "Escher/geometry"
CORNERS = {
    "top_left": (0.38, 0.38),
    "top_right": (0.62, 0.38),
    "bottom_right": (0.62, 0.62),
    "bottom_left": (0.38, 0.62),
}
SHOWN = {"left": 0, "top": 0, "right": 1, "bottom": 1}
PREVIEW_SIDE = 512


def _spiral_input() -> Any:
    return sockets.Geometry.Input("geometry", tooltip="Any spiral. The frame replaces its centre and inset_scale.")


def _preview(fit: Fit, behind: Tensor) -> Tensor:
    """On a (3, h, w) picture: the hole in orange, its corners in white, what it shows in blue, and the centre."""
    (height, width), spiral = behind.shape[1:], fit.spiral
    sheet = Image.fromarray(tinted(behind, spiral).mul(255).round().byte().movedim(0, -1).numpy())
    pen, sides = ImageDraw.Draw(sheet), np.array([width, height]) - 1
    for corners, colour in ((fit.shown, "#4da6ff"), (fit.corners, "white")):
        if corners is not None:
            pen.line((np.vstack([corners, corners[:1]]) * sides).ravel().tolist(), colour, 3)
    pen.ellipse([*(spiral.center * sides - 4), *(spiral.center * sides + 4)], "white", "black")
    return torch.from_numpy(np.array(sheet)) / 255


class EscherFrameFromMask(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        inputs = [
            _spiral_input(),
            io.Mask.Input(
                "mask",
                tooltip="Paint where the inner copy goes; what you leave unpainted stays in front. A cut-out's mask stacks its copies. A batch gives each picture its own frame.",
            ),
            io.Boolean.Input(
                "follow_tilt",
                default=True,
                tooltip="Tilts the inner copy with a tilted frame. Off keeps it upright and flat.",
            ),
            io.Boolean.Input(
                "perspective",
                default=True,
                optional=True,
                tooltip="Puts the copy in perspective in a frame that is seen at an angle.",
            ),
            io.Combo.Input(
                "shows",
                options=["auto", "whole"],
                default="auto",
                optional=True,
                tooltip="auto: as much of the picture as fits the frame's shape and gives a clean spiral. whole: all of it, stretched.",
            ),
            io.Image.Input("image", optional=True, tooltip="The picture, to draw the fit on. It changes nothing else."),
        ]
        outputs = [
            sockets.Geometry.Output(display_name="geometry"),
            io.Image.Output(
                display_name="fit",
                tooltip="Orange is replaced. White is the frame and the centre, and blue is what the copy shows.",
            ),
        ]
        description = "Puts the inner copy in the canvas, screen or box that you paint, or stacks a cut-out's copies."
        return io.Schema(
            "EscherFrameFromMask", "Escher Frame from Mask", CATEGORY, inputs, outputs, description=description
        )

    @classmethod
    def execute(
        cls,
        geometry: Any,
        mask: Tensor,
        follow_tilt: bool,
        perspective: bool = True,
        shows: str = "auto",
        image: Tensor | None = None,
    ) -> io.NodeOutput:
        spiral, masks = require_spiral(geometry, "Connect Escher Spiral."), to_planes(mask)
        if (masks == masks[0]).all():
            masks = masks[:1]
        fits = fit_frames(spiral, masks, follow_tilt, perspective, shows == "whole", poll)
        spirals = tuple(fit.spiral for fit in fits)
        behind = masks[:, None].expand(-1, 3, -1, -1) * 0.3 + 0.15 if image is None else to_pictures(image)[:, :3]
        size = [max(1, round(side * PREVIEW_SIDE / max(behind.shape[2:]))) for side in behind.shape[2:]]
        behind = F.interpolate(behind, size, mode="area").cpu()
        previews = [_preview(fit, behind[i % len(behind)]) for i, fit in enumerate(fits)]
        found = report("escher_frame", spirals[0] is not spiral)
        return io.NodeOutput(Tracked(spirals) if len(spirals) > 1 else spirals[0], torch.stack(previews), ui=found)


class EscherFrame(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        inputs = [
            _spiral_input(),
            *(
                number(
                    f"{name}_{axis}",
                    value,
                    0,
                    1,
                    0.005,
                    f"The frame's {name.replace('_', ' ')} corner, as a fraction of the picture's {side}.",
                )
                for name, place in CORNERS.items()
                for axis, value, side in zip("xy", place, ("width", "height"), strict=True)
            ),
            io.Combo.Input(
                "shape",
                options=["corners", "ellipse"],
                tooltip="ellipse rounds both the frame and what it shows, for a clock, a plate or a mirror.",
            ),
            *(
                number(
                    f"shows_{edge}",
                    value,
                    0,
                    1,
                    0.005,
                    f"The {edge} edge of the part of the picture that the copy shows.",
                )
                for edge, value in SHOWN.items()
            ),
        ]
        outputs = [sockets.Geometry.Output(display_name="geometry")]
        description = "Puts the inner copy between four corners, in perspective, or in an ellipse."
        return io.Schema("EscherFrame", "Escher Frame", CATEGORY, inputs, outputs, description=description)

    @classmethod
    @with_settings
    def execute(cls, geometry: Any, shape: str, **places: float) -> io.NodeOutput:
        spiral = require_spiral(geometry, "Connect Escher Spiral.")
        corners = np.array([[places[f"{name}_{axis}"] for axis in "xy"] for name in CORNERS])
        edges = [places[f"shows_{edge}"] for edge in SHOWN]
        names = ", ".join(f"{name}_x, {name}_y" for name in CORNERS)
        with np.errstate(invalid="ignore"):
            if not np.sort(inside_distance(corners, corners), 0)[2].min() > 0.002:
                raise ValueError(f"The corners ({names}) cross, or lie in a line. Put each where its name says.")
        try:
            if not (edges[0] < edges[2] and edges[1] < edges[3]):
                raise NoRecursion
            hole = Hole.drawn(corners, shape == "ellipse")
            spiral = replace(spiral, recursion=Recursion.between(box(*edges), corners), outline=hole)
            view = sharpest_view([spiral], VIEWS + MORE_VIEWS)[0]
        except NoRecursion:
            raise ValueError(
                f"The copies do not close in on a point. Keep the corners ({names}) the right way up, and well inside "
                "shows_left, shows_top, shows_right and shows_bottom."
            ) from None
        return io.NodeOutput(view.of(spiral))


class EscherFindSpiral(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        inputs = [io.Image.Input("image", tooltip="A finished Print Gallery or Droste spiral, whoever made it.")]
        outputs = [
            sockets.Geometry.Output(display_name="geometry"),
            io.String.Output(display_name="settings", tooltip="The values that were found, for Escher Spiral."),
        ]
        description = "Recovers a finished spiral's geometry, for posters and zooms."
        return io.Schema("EscherFindSpiral", "Escher Find Spiral", CATEGORY, inputs, outputs, description=description)

    @classmethod
    def execute(cls, image: Tensor) -> io.NodeOutput:
        spirals, lines = [], []
        for picture in to_pictures(image).split(1):
            poll()
            if not (found := find_spiral(picture)):
                raise ValueError(
                    "image does not repeat around any centre. Connect a finished spiral, at its full size; "
                    "to make one from an ordinary picture, use Escher Warp."
                )
            spirals.append(Spiral(found.family, found.recursion))
            lines.append(found.settings)
        return io.NodeOutput(Tracked(tuple(spirals)) if len(spirals) > 1 else spirals[0], "\n".join(lines))


NODES = [EscherFrameFromMask, EscherFrame, EscherFindSpiral]
