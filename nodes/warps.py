"""Warps and zoom loops of finished pictures."""

import math
from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import cycle, starmap
from typing import Any

import torch
from comfy.utils import repeat_to_batch_size
from comfy_api.latest import io
from torch import Tensor

from ..ops.enlarging import BLOCK, Upscaler
from ..ops.geometry import Geometry, Size
from ..ops.spirals.checking import require_repeating
from ..ops.spirals.spiral import Spiral, Tracked
from ..ops.spirals.zoom import MOST_TEXELS, zoom_frames
from ..ops.warps import Warp, each, silhouette, with_alpha
from . import sockets
from .host.memory import reserved_device
from .host.pictures import empty_masks, picture_size, poll, to_image, to_masks, to_pictures, to_planes
from .host.reporting import used, with_settings
from .host.upscaling import upscaler
from .host.video import encode_video, even, frame_count
from .spirals import require_spiral

OPERATORS = ["twist", "untwist", "droste", "project", "unroll"]
RUN_PIXELS = 1 << 23  # of sources and results together; the pictures of a run share one plan


def _size(source: Size, width: int, height: int) -> Size:
    """A side left at 0 keeps the picture's shape."""
    rows, columns = source
    scale = width / columns or height / rows or 1
    size = height or max(1, round(rows * scale)), width or max(1, round(columns * scale))
    if max(size) > sockets.LARGEST_SIDE and (width or height):
        raise ValueError(f"The result would be {size[1]} x {size[0]}. Lower width or height, or set both.")
    return size


def _runs(geometry: Geometry | Tracked, count: int, pixels: int) -> list[tuple[Geometry, slice]]:
    """A batch in runs that share a geometry, and are small enough to work on at once."""
    geometries = each(geometry, count)
    step = max(1, RUN_PIXELS // pixels) if len(geometries) == 1 else 1
    return [(own, slice(start, start + step)) for own, start in zip(cycle(geometries), range(0, count, step))]


def _joined(parts: Iterator[Tensor], count: int) -> Tensor:
    """Runs of pictures as an IMAGE, with no more than one of them held beside it."""
    part = to_image(next(parts))
    if len(part) == count:
        return part
    whole = part.new_empty(count, *part.shape[1:])
    first, *rest = whole.split(len(part))
    first.copy_(part)
    del part
    for rows in rest:
        rows.copy_(to_image(next(parts)))
    return whole


def _device(pixels: int, enlarging: Upscaler | None) -> torch.device:
    return reserved_device(pixels + (BLOCK**2 if enlarging else 0))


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
            sockets.upscale_model(
                "Enlarges the parts of the picture that are magnified, which keeps them and large prints sharp."
            ),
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
    @with_settings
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
        if isinstance(geometry, Tracked) and len(image) == 1:
            image = image.expand(len(geometry.spirals), *image.shape[1:])
        count, source, enlarging = len(image), picture_size(image), upscaler(upscale_model)
        size = _size(source, width, height)
        sockets.require_pixels(count, size)
        pixels = math.prod(source) + math.prod(size)
        runs, device = _runs(geometry, count, pixels), _device(max(pixels, RUN_PIXELS), enlarging)
        # If one picture of a batch is a cut-out, all need an alpha.
        opaque = torch.ones(1, 1) if any(silhouette(own, operator) is not None for own, _ in runs) else None
        warp_of: Callable[..., Warp] = lru_cache(1)(lambda own: Warp(own, operator, source, feather, poll))

        def given(own: Geometry, run: slice) -> Tensor:
            return with_alpha(with_alpha(to_pictures(image[run], device), silhouette(own, operator)), opaque)

        def warped(own: Geometry, run: slice) -> Tensor:
            pictures, warp = given(own, run), warp_of(own)
            if operator == "project" and isinstance(own, Spiral):
                for picture in pictures.split(1):
                    poll()
                    require_repeating(picture, own, warp.copies)
            return warp(pictures, size, upscaler=enlarging)

        result = _joined(starmap(warped, runs), count)
        plain = {"twist": image, "droste": image, "untwist": result}.get(operator)
        report = used(geometry, plain, image if operator == "untwist" else result)
        if mask is None or not mask.any():
            return io.NodeOutput(result, empty_masks(count, size), ui=report)
        planes = repeat_to_batch_size(to_planes(mask), count)

        def moved(own: Geometry, run: slice) -> Tensor:
            pictures = given(own, run)
            return warp_of(own)(to_masks(planes[run], len(pictures), source, device), size, pictures)

        return io.NodeOutput(result, _joined(starmap(moved, runs), count)[..., 0], ui=report)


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
            sockets.upscale_model("Enlarges the parts that are magnified, so that they stay sharp as they grow."),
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
    @with_settings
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
        source, enlarging = picture_size(image), upscaler(upscale_model)
        size, count = even(_size(source, width, height)), frame_count(seconds, fps)
        if max(size) > sockets.LARGEST_VIDEO_SIDE:
            raise ValueError(
                f"image is {size[1]} x {size[0]}. Set width and height to at most {sockets.LARGEST_VIDEO_SIDE}."
            )
        device = _device(math.prod(source) + math.prod(size) + MOST_TEXELS, enlarging)
        picture = with_alpha(to_pictures(image, device), silhouette(spiral, "unroll"))[0]
        frames = zoom_frames(picture, spiral, size, count, direction == "in", feather, poll, enlarging)
        return io.NodeOutput(encode_video(frames, count, size, fps), ui=used(spiral, None, image))


NODES = [EscherWarp, EscherZoomLoop]
