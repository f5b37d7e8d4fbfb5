"""Warps and zoom loops of finished pictures."""

from itertools import cycle
from typing import Any

import torch
from comfy_api.latest import io
from torch import Tensor

from ..ops.geometry import Geometry, Size
from ..ops.spirals.checking import better_geometry
from ..ops.spirals.spiral import Spiral, Tracked
from ..ops.spirals.zoom import zoom_frames
from ..ops.warps import Edit, Warp, each, size_of, with_transparency
from . import sockets
from .frames import settings_of
from .host.pictures import poll, to_image, to_masks, to_pictures, upscale
from .host.video import encode_video, even, frame_count
from .spirals import require_spiral

OPERATORS = ["twist", "untwist", "droste", "project", "unroll"]


def _size(pictures: Tensor, width: int, height: int) -> Size:
    """A side left at 0 keeps the picture's shape."""
    rows, columns = size_of(pictures)
    scale = width / columns or height / rows or 1
    size = height or max(1, round(rows * scale)), width or max(1, round(columns * scale))
    if max(size) > sockets.LARGEST_SIDE and (width or height):
        raise ValueError(f"The result would be {size[1]} x {size[0]}. Lower width or height, or set both.")
    return size


def _require_repeating(pictures: Tensor, geometry: Geometry | Tracked) -> None:
    for own, picture in zip(cycle(each(geometry, len(pictures))), pictures.split(1)):
        poll()
        if isinstance(own, Spiral) and (found := better_geometry(picture, own)):
            raise ValueError(
                f"image does not repeat under this geometry, and would be scrambled. It does with {settings_of(found)}. "
                "Set those, or connect Escher Find Spiral."
            )


def _enlarger(upscale_model: Any) -> Edit:
    return lambda pictures: pictures if upscale_model is None else upscale(upscale_model, pictures)


class EscherWarp(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        operator = (
            "twist: an ordinary picture becomes a spiral or tiling. droste: it nests, untwisted. untwist: a spiral is straightened. "
            "project: a spiral is redrawn from its sharpest copy, for posters. unroll: a spiral becomes a strip that tiles both ways, and wallpaper one repeat."
        )
        inputs = [
            io.Image.Input(
                "image", tooltip="Any picture. For untwist, project and unroll, one made with this same geometry."
            ),
            sockets.Geometry.Input("geometry", tooltip="A spiral or a tiling."),
            io.Combo.Input("operator", options=OPERATORS, tooltip=operator),
            *sockets.sides(0, 0, sockets.LARGEST_SIDE, "0 keeps the input's shape."),
            sockets.feather(0),
            sockets.upscale_model("Enlarges the picture first, which keeps magnified parts and large prints sharp."),
            io.Mask.Input("mask", optional=True, tooltip="A mask to warp along with the picture."),
        ]
        outputs = [io.Image.Output(), io.Mask.Output(tooltip="The warped mask; empty if none is connected.")]
        return io.Schema(
            "EscherWarp",
            "Escher Warp",
            "Escher",
            inputs,
            outputs,
            description="Twists, nests or tiles a picture. Needs no model.",
        )

    @classmethod
    def execute(
        cls,
        image: Tensor,
        geometry: Geometry | Tracked,
        operator: str,
        width: int,
        height: int,
        feather: float,
        upscale_model: Any = None,
        mask: Tensor | None = None,
    ) -> io.NodeOutput:
        pictures = to_pictures(image)
        if isinstance(geometry, Tracked) and len(pictures) == 1:
            pictures = pictures.expand(len(geometry.spirals), -1, -1, -1)
        size = _size(pictures, width, height)
        sockets.require_pixels(len(pictures), size)
        pictures = with_transparency(pictures, geometry, operator)
        warp = Warp(geometry, operator, size_of(pictures), feather, poll)
        if operator == "project":
            _require_repeating(pictures, geometry)
        if mask is None or not mask.any():
            masks = torch.zeros(len(pictures), 1, *size)
        else:
            masks = warp(to_masks(mask, len(pictures), size_of(pictures)), size, pictures)
        return io.NodeOutput(to_image(warp(pictures, size, enlarge=_enlarger(upscale_model))), to_image(masks)[..., 0])


class EscherZoomLoop(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        inputs = [
            io.Image.Input("image", tooltip="A twisted picture, from Escher KSampler or from Escher Warp's twist."),
            sockets.Geometry.Input("geometry", tooltip="The spiral that the picture was made with."),
            *sockets.timing(4),
            *sockets.sides(0, 0, sockets.LARGEST_VIDEO_SIDE, "0 keeps the input's shape. Odd sizes grow by one."),
            io.Combo.Input("direction", options=["in", "out"], tooltip="Fall into the picture, or back out of it."),
            sockets.feather(0.04),
            sockets.upscale_model("Enlarges the picture first, so that it stays sharp as it grows."),
        ]
        return io.Schema(
            "EscherZoomLoop",
            "Escher Zoom Loop",
            "Escher",
            inputs,
            [io.Video.Output()],
            description="An endless zoom into a spiral picture, for Save Video.",
        )

    @classmethod
    def execute(
        cls,
        image: Tensor,
        geometry: Geometry,
        seconds: float,
        fps: float,
        width: int,
        height: int,
        direction: str,
        feather: float,
        upscale_model: Any = None,
    ) -> io.NodeOutput:
        spiral = require_spiral(geometry, "To animate a tiling, use Escher Tiling Field and Escher Field Flight.")
        sockets.require_one(image)
        pictures = with_transparency(to_pictures(image), spiral, "unroll")
        size, count = even(_size(pictures, width, height)), frame_count(seconds, fps)
        if max(size) > sockets.LARGEST_VIDEO_SIDE:
            raise ValueError(
                f"image is {size[1]} x {size[0]}. Set width and height to at most {sockets.LARGEST_VIDEO_SIDE}."
            )
        _require_repeating(pictures, spiral)
        frames = zoom_frames(
            pictures[0], spiral, size, count, direction == "in", feather, poll, _enlarger(upscale_model)
        )
        return io.NodeOutput(encode_video(frames, count, size, fps))


NODES = [EscherWarp, EscherZoomLoop]
