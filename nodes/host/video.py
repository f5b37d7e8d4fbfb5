"""Frames to a VIDEO, one at a time."""

from collections.abc import Iterable
from fractions import Fraction
from io import BytesIO
from typing import Any

import av
import comfy.utils
from comfy_api.latest import InputImpl
from torch import Tensor

from ...ops.geometry import Size


def even(size: Size) -> Size:
    """H.264 players need even sides."""
    return size[0] + size[0] % 2, size[1] + size[1] % 2


def frame_count(seconds: float, fps: float) -> int:
    return max(2, round(seconds * fps))


def encode_video(frames: Iterable[Tensor], count: int, size: Size, fps: float) -> Any:
    """(3, *size) frames as H.264. Only the compressed stream is kept, and SaveVideo copies it."""
    buffer, progress = BytesIO(), comfy.utils.ProgressBar(count)
    with av.open(buffer, "w", format="mp4") as container:
        # Equal quality for all frame types, or the first frame of a loop would look sharper than the last.
        options = {"crf": "17", "preset": "veryfast", "x264-params": "ipratio=1:pbratio=1:mbtree=0"}
        stream = container.add_stream("h264", Fraction(fps).limit_denominator(1001), options)
        codec = stream.codec_context
        codec.height, codec.width, codec.pix_fmt = *size, "yuv420p"
        codec.colorspace = codec.color_primaries = codec.color_trc = 1  # BT.709
        for frame in frames:
            pixels = frame.mul(255).add_(0.5).byte().movedim(0, -1).contiguous().cpu().numpy()
            picture = av.VideoFrame.from_ndarray(pixels, "rgb24").reformat(format="yuv420p", dst_colorspace="ITU709")
            container.mux(stream.encode(picture))
            progress.update(1)
        container.mux(stream.encode(None))
    return InputImpl.VideoFromFile(buffer)
