"""A VIDEO as a GIF or an animated WebP that repeats, one frame at a time."""

import os
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from fractions import Fraction
from itertools import pairwise
from math import ceil
from pathlib import Path
from typing import Any

import av
import av.filter
import comfy.utils

from ...ops.geometry import Size
from .pictures import poll
from .stills import Notes, exif_of

PALETTE_FRAMES, PALETTE_SIDE = 24, 192  # the sample that a GIF's colours are chosen from
WEBP_FLAGS, HAS_EXIF = 20, 0x08  # the header's byte that says which chunks follow, and one of its bits


@dataclass
class Clip:
    path: Path
    size: Size  # of the file to be written
    count: int
    seconds: Fraction

    def frames(self, count: int, size: Size, interpolation: str) -> Iterator[Any]:
        """`count` RGB frames, evenly spread."""
        wanted = {index * self.count // count for index in range(count)}
        with av.open(self.path) as container:
            for index, frame in enumerate(container.decode(video=0)):
                poll()
                if index in wanted:
                    # FFmpeg's short cut from 4:2:0 to RGB rounds down, and would darken the loop.
                    whole = frame.reformat(size[1], size[0], "yuv444p", interpolation=interpolation)
                    # Older PyAV heeds a frame's colour space only when it is asked for another.
                    yield whole.reformat(format="bgra", dst_colorspace="ITU601")

    def ticks(self, per_second: int, fastest: int) -> list[int]:
        """When each frame starts, and when the last ends. Times are rounded, not delays, so no error adds up.

        Browsers slow down what has more than `fastest` frames a second, so such a clip keeps every second or third.
        """
        count = max(1, self.count // ceil(round(self.count / self.seconds) / fastest or 1))
        return [round(self.seconds * per_second * index / count) for index in range(count + 1)]


@contextmanager
def opened(video: Any, width: int) -> Iterator[Clip]:
    """The host writes the video out itself, which applies any trim. A `width` of 0 keeps its size."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "loop.mp4"
        video.save_to(str(path))
        with av.open(path) as container:
            stream: Any = container.streams.video[0]
            times = [p.pts for p in container.demux(stream) if p.pts is not None and not p.is_discard]
            if len(times) < 2:
                raise ValueError(
                    "video has a single frame. Connect a loop, or save the picture with Escher Save Print."
                )
            seconds = (max(times) - min(times)) * Fraction(stream.time_base) * len(times) / (len(times) - 1)
            codec = stream.codec_context
            width = width or codec.width
            size = max(1, round(codec.height * width / codec.width)), width
        yield Clip(path, size, len(times), seconds)


def _source(graph: Any, size: Size) -> Any:
    return graph.add_buffer(width=size[1], height=size[0], format="bgra", time_base=Fraction(1, 100))


def _palette(clip: Clip) -> Any:
    """One for the whole loop, so that no colour flickers."""
    graph, size = av.filter.Graph(), (PALETTE_SIDE, PALETTE_SIDE)
    graph.link_nodes(_source(graph, size), graph.add("palettegen"), graph.add("buffersink")).configure()
    for frame in clip.frames(min(clip.count, PALETTE_FRAMES), size, "POINT"):
        graph.push(frame)
    graph.push(None)
    return graph.pull()


def _dithered(frames: Iterable[Any], size: Size, palette: Any) -> Iterator[Any]:
    """An ordered dither stands still, where a diffused one would crawl."""
    graph = av.filter.Graph()
    pictures, colours, use = _source(graph, size), _source(graph, (16, 16)), graph.add("paletteuse", "bayer:4")
    graph.link_nodes(pictures, use, graph.add("buffersink"))
    colours.link_to(use, 0, 1)
    graph.configure()
    palette.pts = 0
    colours.push(palette)
    colours.push(None)
    for index, frame in enumerate(frames):
        frame.pts = index
        pictures.push(frame)
        yield graph.pull()


def _encode(container: Any, stream: Any, frames: Iterable[Any], ticks: list[int], per_second: int) -> None:
    """Both encoders give a packet for each frame at once."""
    stream.codec_context.time_base = tick = Fraction(1, per_second)
    progress = comfy.utils.ProgressBar(len(ticks) - 1)
    for frame, (start, end) in zip(frames, pairwise(ticks), strict=True):
        frame.pts, frame.time_base = start, tick
        (packet,) = stream.encode(frame)
        packet.duration = end - start
        container.mux(packet)
        progress.update(1)


def write_gif(clip: Clip, notes: Notes, path: Path) -> None:
    ticks = clip.ticks(100, 50)
    frames = _dithered(clip.frames(len(ticks) - 1, clip.size, "AREA"), clip.size, _palette(clip))
    with av.open(path, "w", "gif", container_options={"loop": "0", "final_delay": str(ticks[-1] - ticks[-2])}) as file:
        stream: Any = file.add_stream("gif", height=clip.size[0], width=clip.size[1], pix_fmt="pal8")
        _encode(file, stream, frames, ticks, 100)


def _append_exif(path: Path, exif: bytes) -> None:
    """FFmpeg writes none."""
    with path.open("rb+") as file:
        flags = file.read(WEBP_FLAGS + 1)[-1]
        file.seek(WEBP_FLAGS)
        file.write(bytes([flags | HAS_EXIF]))
        file.seek(0, os.SEEK_END)
        file.write(b"EXIF" + len(exif).to_bytes(4, "little") + exif + bytes(len(exif) % 2))
        length = file.tell() - 8
        file.seek(4)
        file.write(length.to_bytes(4, "little"))


def write_webp(clip: Clip, notes: Notes, path: Path) -> None:
    ticks = clip.ticks(1000, 60)
    with av.open(path, "w", "webp", container_options={"loop": "0"}) as file:
        # Not libwebp_anim, which keeps the whole file in memory.
        options = {"quality": "85", "compression_level": "2"}
        stream: Any = file.add_stream("libwebp", None, options, height=clip.size[0], width=clip.size[1], pix_fmt="bgra")
        _encode(file, stream, clip.frames(len(ticks) - 1, clip.size, "AREA"), ticks, 1000)
    if notes:
        _append_exif(path, exif_of(notes).tobytes().removeprefix(b"Exif\0\0"))


WRITERS: dict[str, Callable[[Clip, Notes, Path], None]] = {"gif": write_gif, "webp": write_webp}
