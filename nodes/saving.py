"""Files: what is saved to hand over or to open again."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from comfy_api.latest import io
from torch import Tensor

from ..hyperbolic.field import Field
from ..hyperbolic.files import publish
from ..hyperbolic.space.surface import SPHERE
from ..hyperbolic.storage import SUFFIX, load_field, save_field
from ..hyperbolic.viewing.bands import BAND_PIXELS, bands
from ..hyperbolic.viewing.cameras import Camera
from ..hyperbolic.viewing.export import write_page
from ..hyperbolic.viewing.projections import CUBE_FACES, sphere_camera, view_of
from ..hyperbolic.viewing.render import draw_band
from ..ops.canvas import Canvas
from ..ops.geometry import Size
from ..ops.resample import unpremultiply_
from . import sockets
from .field_sockets import field_output
from .host import folders, loops, stills
from .host.memory import free_memory, reserved_device
from .host.pictures import poll, to_masks, to_pictures

CATEGORY = "Escher/field"
PANORAMA, CUBE = "360 jpeg", "cube faces"
FACE_NAMES = "front", "right", "back", "left", "up", "down"


def _saving(node_id: str, name: str, category: str, inputs: list[Any], description: str) -> io.Schema:
    # not_idempotent keeps two such nodes apart in the host's cache, as they are in `folders.losses`.
    return io.Schema(
        node_id, name, category, inputs, [], description=description, is_output_node=True, not_idempotent=True
    )


class _Saver(io.ComfyNode):
    """A node that writes files. A bad name stops the run before it starts, and a deleted file is written again."""

    @classmethod
    def validate_inputs(cls, filename_prefix: str | None) -> bool | str:
        try:
            folders.check_prefix(filename_prefix or "")  # a linked one is None until the run
        except ValueError as error:
            return str(error)
        return True

    @classmethod
    def fingerprint_inputs(cls, **_: Any) -> int:
        return folders.losses()


class EscherSavePrint(_Saver):
    @classmethod
    def define_schema(cls) -> io.Schema:
        formats = "png and tiff lose nothing, and keep transparency. png 16-bit keeps gradients smooth for later editing. jpeg is smallest, and lays what is clear on white."
        coverage = "From Escher Field Render: makes the picture clear where the field ends. Any mask works that is 1 where the picture stays."
        inputs = [
            io.Image.Input("images", tooltip="The pictures to save, one file each."),
            io.Combo.Input("format", options=list(stills.FORMATS), tooltip=formats),
            sockets.whole(
                "dpi", 300, 1, 9600, "Pixels to the inch on paper. It sets the print's size, and changes no pixel."
            ),
            sockets.filename_prefix("escher/print"),
            io.Mask.Input("coverage", optional=True, tooltip=coverage),
        ]
        return _saving(
            "EscherSavePrint",
            "Escher Save Print",
            "Escher",
            inputs,
            "Saves files for a printer, with their dpi and an sRGB tag.",
        )

    @classmethod
    def execute(
        cls, images: Tensor, format: str, dpi: int, filename_prefix: str, coverage: Tensor | None = None
    ) -> io.NodeOutput:
        channels, size = to_pictures(images[:1, :1]).shape[1], (images.shape[1], images.shape[2])
        if coverage is None or not coverage.any():
            coverage = None
        elif coverage.shape != images.shape[:3]:
            coverage = to_masks(coverage, len(images), size)[:, 0]
        transparent, notes = channels == 4 or coverage is not None, stills.workflow_notes(cls.hidden)
        (folder, name, first), kind, paths = folders.output_place(filename_prefix, size), stills.FORMATS[format], []
        for index, image in enumerate(images):
            strips = stills.picture_strips(image, None if coverage is None else coverage[index])
            write = partial(kind.write, stills.Still(size, transparent, strips, notes, dpi))
            paths += publish(folder, name.replace("%batch_num%", str(index)), first + index, {f"_{kind.suffix}": write})
        return io.NodeOutput(ui=folders.report(paths, kind.shown))


def _view_strips(field: Field, projection: str, size: Size, camera: Tensor) -> Iterator[Tensor]:
    for band in bands(field.surface, view_of(field.space, projection, Canvas(*size), 1), reserved_device(BAND_PIXELS)):
        yield unpremultiply_(draw_band(field, band, camera, poll)[0][None])[0].clamp_(0, 1)


class EscherSavePanorama(_Saver):
    @classmethod
    def define_schema(cls) -> io.Schema:
        formats = f"{PANORAMA}: one picture that 360° players and photo sites recognise. {CUBE}: six square PNGs for a skybox."
        width = "Each file's width in pixels. A cube face is as sharp as a 360° picture four times as wide."
        inputs = [
            sockets.Field.Input("field", tooltip="A sphere."),
            io.Combo.Input("format", options=[PANORAMA, CUBE], tooltip=formats),
            sockets.whole("width", 4096, 16, sockets.LARGEST_SIDE, width),
            sockets.filename_prefix("escher/panorama"),
        ]
        return _saving(
            "EscherSavePanorama",
            "Escher Save Panorama",
            CATEGORY,
            inputs,
            "Saves a whole sphere for a 360° player or a game engine.",
        )

    @classmethod
    def execute(cls, field: Field, format: str, width: int, filename_prefix: str) -> io.NodeOutput:
        if field.surface != SPHERE:
            raise ValueError(
                "field is not a sphere, so it has no panorama. Make it with Escher Sphere Layout, "
                "or save a view with Escher Field Render and Escher Save Print."
            )
        notes, writers = stills.workflow_notes(cls.hidden), {}
        size = (width, width) if format == CUBE else ((width + 1) // 2, width + width % 2)

        def view(projection: str, camera: Tensor, xmp: str = "") -> stills.Still:
            return stills.Still(
                size, field.channels == 4, _view_strips(field, projection, size, camera), notes, xmp=xmp
            )

        if format == CUBE:
            for name, face in zip(FACE_NAMES, CUBE_FACES, strict=True):
                writers[f"_{name}.png"] = partial(stills.write_png, view("cube", sphere_camera(*face)))
        else:
            whole = view("equirectangular", sphere_camera(0, 0), stills.panorama_xmp(size))
            writers["_.jpg"] = partial(stills.write_jpeg, whole)
        return io.NodeOutput(ui=folders.report(publish(*folders.output_place(filename_prefix, size), writers), True))


class EscherSaveLoop(_Saver):
    @classmethod
    def define_schema(cls) -> io.Schema:
        formats = (
            "gif plays everywhere, in 256 colours. webp has all colours in a far smaller file, and holds the workflow."
        )
        inputs = [
            io.Video.Input("video", tooltip="From Escher Zoom Loop or Escher Field Flight, or any other video."),
            io.Combo.Input("format", options=list(loops.WRITERS), tooltip=formats),
            sockets.whole(
                "width",
                0,
                0,
                sockets.LARGEST_VIDEO_SIDE,
                "A smaller width makes a much smaller file. 0 keeps the video's.",
            ),
            sockets.filename_prefix("escher/loop"),
        ]
        return _saving(
            "EscherSaveLoop",
            "Escher Save Loop",
            "Escher",
            inputs,
            "Saves a video as a GIF or an animated WebP that repeats for ever.",
        )

    @classmethod
    def execute(cls, video: Any, format: str, width: int, filename_prefix: str) -> io.NodeOutput:
        with loops.opened(video, width) as clip:
            write = partial(loops.WRITERS[format], clip, stills.workflow_notes(cls.hidden))
            paths = publish(*folders.output_place(filename_prefix, clip.size), {f"_.{format}": write})
        # The frontend would take an "animated" GIF for a video, and show nothing.
        return io.NodeOutput(ui=folders.report(paths, True) | {"animated": [format == "webp"]})


class EscherSaveField(_Saver):
    @classmethod
    def define_schema(cls) -> io.Schema:
        inputs = [sockets.field(), sockets.filename_prefix("escher/field")]
        description = "Keeps a field in the output folder, to render or repair another day."
        return _saving("EscherSaveField", "Escher Save Field", CATEGORY, inputs, description)

    @classmethod
    def execute(cls, field: Field, filename_prefix: str) -> io.NodeOutput:
        paths = publish(*folders.output_place(filename_prefix), {SUFFIX: partial(save_field, field)})
        return io.NodeOutput(ui=folders.report(paths))


class EscherLoadField(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        tooltip = "A .escher file in ComfyUI's output or input folder. Drop one on the page to add it; press R to list new ones."
        return io.Schema(
            "EscherLoadField",
            "Escher Load Field",
            CATEGORY,
            [io.Combo.Input("file", options=folders.field_files(), tooltip=tooltip)],
            field_output(),
            description="Opens a field that Escher Save Field wrote.",
        )

    @classmethod
    def validate_inputs(cls, file: str) -> bool | str:
        try:
            folders.field_path(file)
        except ValueError as error:
            return str(error)
        return True

    @classmethod
    def fingerprint_inputs(cls, file: str) -> tuple[int, int]:
        status = folders.field_path(file).stat()
        return status.st_mtime_ns, status.st_size

    @classmethod
    def execute(cls, file: str) -> io.NodeOutput:
        return io.NodeOutput(load_field(folders.field_path(file), free_memory()))


class EscherExportViewer(_Saver):
    @classmethod
    def define_schema(cls) -> io.Schema:
        inputs = [
            sockets.field(),
            io.String.Input("title", default="A curved world", tooltip="The page's title."),
            sockets.filename_prefix("escher/viewer"),
            sockets.camera("The view that the page opens with, from Escher Field Viewer."),
        ]
        description = "Saves the viewer and a field as one web page that works offline."
        return _saving("EscherExportViewer", "Escher Export Viewer (HTML)", CATEGORY, inputs, description)

    @classmethod
    def execute(cls, field: Field, title: str, filename_prefix: str, camera: Camera | None = None) -> io.NodeOutput:
        page = partial(write_page, field, title, camera or Camera(), poll)
        return io.NodeOutput(ui=folders.report(publish(*folders.output_place(filename_prefix), {".html": page})))


NODES = [EscherSavePrint, EscherSavePanorama, EscherSaveLoop, EscherSaveField, EscherLoadField, EscherExportViewer]
