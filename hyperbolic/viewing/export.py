"""A field as the web viewer reads it: a manifest and small files, in a folder or inside one HTML page."""

import base64
import hashlib
import html
import json
import math
from collections.abc import Callable, Iterator
from dataclasses import asdict
from io import BytesIO
from pathlib import Path
from typing import Any

from PIL import Image
from torch import Tensor

from ...ops.resample import unpremultiply_
from ..field import Field, Window, to_bytes
from .cameras import Camera

VIEWER = Path(__file__).resolve().parents[2] / "js" / "viewer"
SMALL_LEVEL = 3  # distant windows load this halving, and not the whole picture
MANIFEST = "field.json"


def _encode(pixels: Tensor, **options: Any) -> bytes:
    buffer = BytesIO()
    if len(pixels) == 4:
        pixels = to_bytes(unpremultiply_(pixels[None] / 255)[0])
    Image.fromarray(pixels.movedim(0, -1).squeeze(-1).contiguous().numpy()).save(buffer, **options)
    return buffer.getvalue()


def _format(window: Window) -> tuple[str, dict[str, Any]]:
    if len(window.levels[0]) == 4:
        return ".png", {"format": "PNG", "compress_level": 1}
    return ".jpg", {"format": "JPEG", "quality": 95, "subsampling": 0}


def manifest(field: Field) -> dict[str, Any]:
    space, group = field.space, field.space.group
    return {
        "curvature": field.surface.curvature,
        "radius": space.radius if math.isfinite(space.radius) else None,
        "rectangle": space.rectangle,
        "bounds": [bound if math.isfinite(bound) else 0 for bound in space.bounds],
        "normals": group.ranked_normals.tolist(),
        "pairings": group.pairings.flatten(1).tolist(),
        "shades": group.shades.tolist(),
        "undoing": group.undoing.flatten(1).tolist(),
        "slack": group.slack,
        "meanColour": (field.mean_colour[:3] / 255).tolist(),
        "hasAlpha": field.channels == 4,
        "smallLevel": SMALL_LEVEL,
        "windows": [
            {
                "frames": w.placements.flatten(1).tolist(),
                "suffix": _format(w)[0],
                "halfWidth": w.half_width,
                "reach": w.reach,
                "size": w.size,
                "isRepair": w.is_repair,
            }
            for w in field.windows
        ],
    }


def files(field: Field, poll: Callable[[], None]) -> Iterator[tuple[str, bytes]]:
    """The manifest comes last, so that a folder which has one is complete."""
    for i, window in enumerate(field.windows):
        poll()
        suffix, options = _format(window)
        yield f"{i}{suffix}", _encode(window.levels[0], **options)
        yield f"{i}-small.png", _encode(window.levels[SMALL_LEVEL], format="PNG", compress_level=1)
        yield f"{i}-weight.png", _encode(window.weight[None], format="PNG")
    yield MANIFEST, json.dumps(manifest(field)).encode()


def write_folder(field: Field, parent: Path, poll: Callable[[], None]) -> Path:
    """A folder named after the field's content, so that moving the camera never writes it again."""
    digest = hashlib.sha256(json.dumps(manifest(field)).encode())
    for window in field.windows:
        digest.update(window.levels[2].numpy().tobytes() + window.weight.numpy().tobytes())
    folder = parent / digest.hexdigest()[:24]
    if not (folder / MANIFEST).exists():
        folder.mkdir(parents=True, exist_ok=True)
        for name, content in files(field, poll):
            (folder / name).write_bytes(content)
    return folder


def _data_url(kind: str, content: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"


def write_page(field: Field, title: str, camera: Camera, poll: Callable[[], None], path: Path) -> None:
    """One HTML file that needs no server and no network."""
    # A data URL has no folder for "./" to mean, so the modules find each other through an import map.
    modules = {
        f"escher/{file.name}": _data_url("text/javascript", file.read_bytes().replace(b'from "./', b'from "escher/'))
        for file in sorted(VIEWER.glob("*.mjs"))
    }

    with path.open("w", encoding="utf-8", errors="replace") as page:
        page.write(
            '<!doctype html>\n<meta charset="utf-8">\n<meta name="viewport" content="width=device-width, initial-scale=1">\n'
            f'<title>{html.escape(title)}</title>\n<link rel="icon" href="data:,">\n'
            f'<script type="importmap">{json.dumps({"imports": modules})}</script>\n'
            f'<body data-camera="{html.escape(json.dumps(asdict(camera)))}">\n'
        )
        for file, content in files(field, poll):
            page.write(
                f'<script type="text/plain" id="{file}">{_data_url("application/octet-stream", content)}</script>\n'
            )
        page.write('<script type="module">import "escher/page.mjs";</script>\n')
