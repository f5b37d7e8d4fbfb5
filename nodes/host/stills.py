"""Pictures as PNG, TIFF and JPEG files. They arrive in strips, so only the encoder ever holds a whole one."""

import json
import logging
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import av
import numpy as np
import torch
from comfy.cli_args import args
from PIL import ExifTags, Image, ImageCms, PngImagePlugin
from torch import Tensor

from ...ops.geometry import Size
from ...ops.resample import unpremultiply_
from .pictures import poll, to_pictures

STRIP_PIXELS = 1 << 18
PNG_LEVEL = 4  # as Save Image
PNG_HEAD = 33  # bytes: the signature and IHDR
JPEG_SEGMENT = 65_533  # bytes
JPEG_SIDE = 65_500

Notes = dict[str, str]


def workflow_notes(hidden: Any) -> Notes:
    """What Save Image would store, the workflow first."""
    if args.disable_metadata:
        return {}
    notes = {**(hidden.extra_pnginfo or {}), "prompt": hidden.prompt}
    return {key: json.dumps(value) for key, value in notes.items() if value is not None}


def exif_of(notes: Notes) -> Image.Exif:
    """In the tags that the host uses for WebP: Model for the prompt, and from Make downward for the rest."""
    exif = Image.Exif()
    for index, (key, text) in enumerate(notes.items()):
        exif[ExifTags.Base.Model if key == "prompt" else ExifTags.Base.Make - index] = f"{key}:{text}"
    return exif


@dataclass
class Still:
    size: Size
    transparent: bool
    strips: Iterable[Tensor]  # (3 or 4, rows, W) in [0, 1], from the top down
    notes: Notes
    dpi: int = 72
    xmp: str = ""

    def rows(self, white: int, transparent: bool) -> Iterator[tuple[int, np.ndarray]]:
        """Each strip's top, and its (rows, W, C) levels from 0 to `white`. What cannot be clear lies on white paper."""
        top = 0
        for strip in self.strips:
            poll()
            if self.transparent and not transparent:
                strip = 1 - (1 - strip[:3]) * strip[3:]
            yield top, strip.mul(white).round_().movedim(0, -1).cpu().numpy()
            top += strip.shape[1]

    def image(self, transparent: bool) -> Image.Image:
        image = Image.new("RGBA" if transparent else "RGB", self.size[::-1])
        for top, levels in self.rows(255, transparent):
            image.paste(Image.fromarray(levels.astype(np.uint8, order="C")), (0, top))
        return image


def picture_strips(image: Tensor, coverage: Tensor | None) -> Iterator[Tensor]:
    """One (H, W, C) picture of an IMAGE, with an (H, W) coverage as its alpha."""
    rows = max(1, STRIP_PIXELS // image.shape[1])
    if coverage is None:
        yield from (to_pictures(part[None])[0] for part in image.split(rows))
        return
    parts = list(zip(image.split(rows), coverage.to(image.device)[..., None].split(rows), strict=True))
    # A render fades to black where the field ends. Left in, that would be a dark line around it.
    over_black = image.shape[2] == 3 and all((part <= alpha + 1e-3).all() for part, alpha in parts)
    for part, alpha in parts:
        colour, alpha = to_pictures(part[None]), to_pictures(alpha[None])[:, :1]
        strip = torch.cat([colour[:, :3], alpha.minimum(colour[:, 3:]) if colour.shape[1] == 4 else alpha], 1)
        yield (unpremultiply_(strip).clamp_(0, 1) if over_black else strip)[0]


def _png_chunks(still: Still) -> PngImagePlugin.PngInfo:
    chunks = PngImagePlugin.PngInfo()
    chunks.add(b"sRGB", b"\0")
    for key, text in still.notes.items():
        chunks.add_text(key, text)
    return chunks


def write_png(still: Still, path: Path) -> None:
    image = still.image(still.transparent)
    image.save(path, "PNG", pnginfo=_png_chunks(still), dpi=(still.dpi, still.dpi), compress_level=PNG_LEVEL)


def write_deep_png(still: Still, path: Path) -> None:
    """Pillow has no 16-bit colour, and FFmpeg writes no text: one makes the pixels, and the other the chunks."""
    (height, width), layout = still.size, "rgba64be" if still.transparent else "rgb48be"
    frame = av.VideoFrame(width, height, layout)
    pixels = np.frombuffer(memoryview(frame.planes[0]), ">u2").reshape(height, -1)
    for top, levels in still.rows(65535, still.transparent):
        pixels[top : top + len(levels), : levels[0].size] = levels.reshape(len(levels), -1)
    codec: Any = av.CodecContext.create("png", "w")
    codec.width, codec.height, codec.pix_fmt, codec.thread_count = width, height, layout, 1
    # FFmpeg rounds dpi down to dots per metre, which reads back as 299.97.
    codec.options = {"dpm": str(round(still.dpi / 0.0254)), "compression_level": str(PNG_LEVEL), "pred": "up"}
    (packet,) = codec.encode(frame) + codec.encode(None)
    with path.open("wb") as file:
        file.write(memoryview(packet)[:PNG_HEAD])
        for kind, content, *_ in _png_chunks(still).chunks:
            PngImagePlugin.putchunk(file, kind, content)
        file.write(memoryview(packet)[PNG_HEAD:])


def _srgb() -> bytes:
    return ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()


def write_tiff(still: Still, path: Path) -> None:
    tags = {**exif_of(still.notes), ExifTags.Base.Predictor: 2}  # differences along the row compress better
    still.image(still.transparent).save(
        path, "TIFF", compression="tiff_lzw", tiffinfo=tags, dpi=(still.dpi, still.dpi), icc_profile=_srgb()
    )


def _jpeg_exif(still: Still) -> bytes:
    """The dpi, which some programs read only here, and as many of the notes as fit."""
    notes: Notes = {}
    for key, text in still.notes.items():
        if len(exif_of(notes | {key: text}).tobytes()) < JPEG_SEGMENT - 100:
            notes[key] = text
        else:
            logging.warning("Escher: the %s is too large for a JPEG, and is left out. A PNG would keep it.", key)
    exif, tags = exif_of(notes), ExifTags.Base
    exif.update(
        {tags.XResolution: still.dpi, tags.YResolution: still.dpi, tags.ResolutionUnit: 2, tags.YCbCrPositioning: 1}
    )
    return exif.tobytes()


def write_jpeg(still: Still, path: Path) -> None:
    if max(still.size) > JPEG_SIDE:
        raise ValueError(f"format is jpeg, which holds at most {JPEG_SIDE} pixels a side. Choose png or tiff.")
    # As a raw segment, because Pillow before 11 ignores its `xmp` option without a word.
    xmp = b"http://ns.adobe.com/xap/1.0/\0" + still.xmp.encode()
    extra = b"\xff\xe1" + (len(xmp) + 2).to_bytes(2, "big") + xmp if still.xmp else b""
    tags = {"dpi": (still.dpi, still.dpi), "icc_profile": _srgb(), "exif": _jpeg_exif(still), "extra": extra}
    still.image(False).save(path, "JPEG", quality=95, subsampling=0, **tags)


def panorama_xmp(size: Size) -> str:
    """The GPano tags, by which a player knows a whole sphere."""
    height, width = size
    tags = {
        "ProjectionType": "equirectangular",
        "UsePanoramaViewer": "True",
        "FullPanoWidthPixels": width,
        "FullPanoHeightPixels": height,
        "CroppedAreaImageWidthPixels": width,
        "CroppedAreaImageHeightPixels": height,
        "CroppedAreaLeftPixels": 0,
        "CroppedAreaTopPixels": 0,
    }
    return (
        '<?xpacket begin="\ufeff" id="W5M0MpCehiHzreSzNTczkc9d"?>'
        '<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
        '<rdf:Description rdf:about="" xmlns:GPano="http://ns.google.com/photos/1.0/panorama/">'
        + "".join(f"<GPano:{name}>{value}</GPano:{name}>" for name, value in tags.items())
        + '</rdf:Description></rdf:RDF></x:xmpmeta><?xpacket end="w"?>'
    )


class Format(NamedTuple):
    suffix: str
    write: Callable[[Still, Path], None]
    shown: bool  # by a browser


FORMATS = {
    "png": Format(".png", write_png, True),
    "png 16-bit": Format(".png", write_deep_png, True),
    "tiff": Format(".tif", write_tiff, False),
    "jpeg": Format(".jpg", write_jpeg, True),
}
