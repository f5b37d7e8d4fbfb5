"""Pictures and videos of a field."""

import math
from dataclasses import replace
from typing import Any

import torch
from comfy_api.latest import io

from ..hyperbolic.field import Field
from ..hyperbolic.painting.junctions import THRESHOLD, junction_field
from ..hyperbolic.viewing.bands import BAND_PIXELS, bands
from ..hyperbolic.viewing.cameras import Camera, camera_at
from ..hyperbolic.viewing.flight import MOST_TEXELS, PATHS, flight_frames
from ..hyperbolic.viewing.projections import CUBE_FACES, PROJECTIONS, resolve, sphere_camera, usual_size, view_of
from ..hyperbolic.viewing.render import render
from ..ops.canvas import Canvas
from ..ops.resample import unpremultiply_
from . import sockets
from .host.memory import reserved_device
from .host.pictures import poll, to_image
from .host.reporting import with_settings
from .host.video import encode_video, even, frame_count
from .sockets import number

CATEGORY = "Escher/field"
NAMES = ["auto", *(name for names in PROJECTIONS.values() for name in names)]
FLAT_NAMES = [name for name in NAMES if name != "cube"]  # those that give one picture


def _projection(names: list[str]) -> Any:
    tooltip = "How the curved world is laid flat. poincare, klein, half_plane and band are for hyperbolic fields, flat is for flat ones, and the rest are for spheres."
    return io.Combo.Input("projection", options=names, tooltip=tooltip)


def _zoom() -> Any:
    return number(
        "zoom",
        1,
        0.1,
        20,
        0.05,
        "Magnifies the middle. 1 shows the whole disc, a flat field's own rectangle, or 90° of a perspective view.",
    )


def camera_inputs(projections: list[str]) -> list[Any]:
    return [
        _projection(projections),
        number(
            "camera_x", 0, -1000, 1000, 0.05, "Travel right. A window is about 2 wide; on a sphere 1 is a quarter turn."
        ),
        number("camera_y", 0, -1000, 1000, 0.05, "Travel down, or look down on a sphere."),
        number("rotation", 0, -360, 360, 1, "Rolls the camera, in degrees."),
        _zoom(),
    ]


def chosen_camera(
    projection: str, camera_x: float, camera_y: float, rotation: float, zoom: float, camera: Camera | None = None
) -> Camera:
    """A connected camera replaces a node's own. The node's projection stays if the camera names none, or if it is
    the cube, which no viewer shows."""
    camera = camera or Camera(projection, camera_x, camera_y, rotation, zoom)
    return replace(camera, projection=projection) if camera.projection == "auto" or projection == "cube" else camera


def _sides(width: int, largest: int) -> list[Any]:
    return [
        sockets.whole("width", width, 16, largest, "The result's width in pixels."),
        sockets.whole(
            "height",
            0,
            0,
            largest,
            "The result's height. 0 suits the projection: a square, half the width for panoramas and bands, or a flat field's own shape.",
        ),
    ]


def _size(field: Field, name: str, width: int, height: int, largest: int) -> tuple[int, int]:
    if name == "cube":
        return width, width
    height = height or usual_size(field.space, name, width)[0]
    if height > largest:
        raise ValueError(
            f"width is {width}, which makes this tall field {height} pixels high; the limit is {largest}. "
            "Lower width, or set height."
        )
    return height, width


class EscherFieldRender(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        inputs = [
            sockets.field(),
            *camera_inputs(NAMES),
            *_sides(2048, sockets.LARGEST_SIDE),
            io.Combo.Input(
                "show",
                options=["picture", "junctions"],
                tooltip="junctions shows in white where windows blend: the places that Escher Field Repair repaints most.",
            ),
            sockets.camera(
                "The view from Escher Field Viewer, which then frames this print. It replaces the camera, rotation and zoom here, and the projection unless the viewer's is auto."
            ),
        ]
        outputs = [
            io.Image.Output(),
            io.Mask.Output(
                display_name="coverage", tooltip="1 where the field has content, and 0 where it ends or is transparent."
            ),
        ]
        return io.Schema(
            "EscherFieldRender",
            "Escher Field Render",
            CATEGORY,
            inputs,
            outputs,
            description="A picture of a field from any place, at any size.",
        )

    @classmethod
    @with_settings
    def execute(
        cls,
        field: Field,
        projection: str,
        camera_x: float,
        camera_y: float,
        rotation: float,
        zoom: float,
        width: int,
        height: int,
        show: str,
        camera: Camera | None = None,
    ) -> io.NodeOutput:
        camera = chosen_camera(projection, camera_x, camera_y, rotation, zoom, camera)
        name, zoom = resolve(field.surface, camera.projection), camera.zoom
        size, cameras = (
            _size(field, name, width, height, sockets.LARGEST_SIDE),
            [camera_at(field.space, camera.x, camera.y, math.radians(camera.rotation))],
        )
        if name == "cube":
            cameras, zoom = [cameras[0] @ sphere_camera(*face) for face in CUBE_FACES], 1
        sockets.require_pixels(len(cameras), size)
        if show == "junctions":
            field = junction_field(field, THRESHOLD)
        view = view_of(field.space, name, Canvas(*size), zoom)
        pictures, device = torch.empty(len(cameras), 4, *size), reserved_device(BAND_PIXELS)
        for picture, frame in zip(pictures, cameras, strict=True):
            render(field, bands(field.surface, view, device), frame, picture, poll)
        image = unpremultiply_(pictures[:, : field.channels]).clamp_(0, 1)
        return io.NodeOutput(to_image(image), to_image(pictures[:, 3:])[..., 0])


class EscherFieldFlight(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        path = "glide flies straight on through a field that repeats, or turns around in a sphere. auto glides where it can, and circles a field that ends."
        inputs = [
            sockets.field(),
            io.Combo.Input("path", options=list(PATHS), tooltip=path),
            *sockets.timing(6),
            number(
                "distance",
                0.5,
                0,
                200,
                0.1,
                "The size of a circle or swing, or about how far one loop glides through a field that repeats.",
            ),
            _projection(FLAT_NAMES),
            _zoom(),
            *_sides(1024, sockets.LARGEST_VIDEO_SIDE),
            sockets.camera(
                "The view from Escher Field Viewer, where the flight starts. It replaces the zoom here, and the projection unless the viewer's is auto."
            ),
        ]
        return io.Schema(
            "EscherFieldFlight",
            "Escher Field Flight",
            CATEGORY,
            inputs,
            [io.Video.Output()],
            description="A looping journey through a field, for Save Video.",
        )

    @classmethod
    @with_settings
    def execute(
        cls,
        field: Field,
        path: str,
        seconds: float,
        fps: float,
        distance: float,
        projection: str,
        zoom: float,
        width: int,
        height: int,
        camera: Camera | None = None,
    ) -> io.NodeOutput:
        start = camera_at(field.space, camera.x, camera.y, math.radians(camera.rotation)) if camera else None
        camera = chosen_camera(projection, 0, 0, 0, zoom, camera)
        name = resolve(field.surface, camera.projection)
        size, count = even(_size(field, name, width, height, sockets.LARGEST_VIDEO_SIDE)), frame_count(seconds, fps)
        view = view_of(field.space, name, Canvas(*size), camera.zoom)
        device = reserved_device(2 * math.prod(size) + MOST_TEXELS // 3)  # a texel takes a third of what a pixel does
        frames = flight_frames(field, view, path, distance, count, device, poll, start)
        return io.NodeOutput(encode_video(frames, count, size, fps))


NODES = [EscherFieldRender, EscherFieldFlight]
