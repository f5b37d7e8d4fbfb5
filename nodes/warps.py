"""Warps and zoom loops of finished pictures."""

from typing import Any

import torch
from comfy_api.latest import io
from torch import Tensor

from ..ops.geometry import Geometry, Size
from ..ops.resample import premultiply
from ..ops.spirals.zoom import zoom_frames
from ..ops.warps import Warp, size_of
from . import sockets
from .host.pictures import is_blank, poll, to_image, to_masks, to_pictures, upscale
from .host.video import encode_video, even, frame_count
from .spirals import require_spiral

OPERATORS = ["twist", "untwist", "droste", "project", "unroll"]


def _size(image: Tensor, width: int, height: int) -> Size:
    return height or image.shape[1], width or image.shape[2]


class EscherWarp(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        operator = (
            "twist: an ordinary picture becomes a spiral or tiling. droste: it nests, untwisted. untwist: a spiral is straightened. "
            "project: a spiral is redrawn from its sharpest copy, for posters. unroll: a spiral becomes a strip that tiles both ways."
        )
        inputs = [
            io.Image.Input(
                "image", tooltip="Any picture. For untwist, project and unroll, one made with this same geometry."
            ),
            sockets.Geometry.Input("geometry", tooltip="A spiral or a tiling."),
            io.Combo.Input("operator", options=OPERATORS, tooltip=operator),
            *sockets.sides(0, 0, sockets.LARGEST_SIDE, "0 keeps the input's."),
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
        geometry: Geometry,
        operator: str,
        width: int,
        height: int,
        feather: float,
        upscale_model: Any = None,
        mask: Tensor | None = None,
    ) -> io.NodeOutput:
        size = _size(image, width, height)
        sockets.require_pixels(len(image), size)
        pictures = to_pictures(image)
        warp = Warp(geometry, operator, size_of(pictures), feather, poll)
        if mask is None or is_blank(mask):
            masks = torch.zeros(len(image), 1, *size)
        else:
            masks = warp(to_masks(mask, len(image), size_of(pictures)), size, pictures)
        large = pictures if upscale_model is None else upscale(upscale_model, pictures)
        return io.NodeOutput(to_image(warp(large, size, pictures)), to_image(masks)[..., 0])


class EscherZoomLoop(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        inputs = [
            io.Image.Input("image", tooltip="A twisted picture, from Escher KSampler or from Escher Warp's twist."),
            sockets.Geometry.Input("geometry", tooltip="The spiral that the picture was made with."),
            *sockets.timing(4),
            *sockets.sides(0, 0, sockets.LARGEST_VIDEO_SIDE, "0 keeps the input's. Odd sizes grow by one."),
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
        size, count = even(_size(image, width, height)), frame_count(seconds, fps)
        if max(size) > sockets.LARGEST_VIDEO_SIDE:
            raise ValueError(
                f"image is {size[1]} x {size[0]}. Set width and height to at most {sockets.LARGEST_VIDEO_SIDE}."
            )
        pictures = to_pictures(image)
        if upscale_model is not None:
            pictures = upscale(upscale_model, pictures)
        frames = zoom_frames(premultiply(pictures)[0, :3], spiral, size, count, direction == "in", feather, poll)
        return io.NodeOutput(encode_video(frames, count, size, fps))


NODES = [EscherWarp, EscherZoomLoop]
