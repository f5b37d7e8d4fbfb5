"""Files: what is saved to hand over or to open again."""

from functools import partial

from comfy_api.latest import io

from ..hyperbolic.field import Field
from ..hyperbolic.files import publish
from ..hyperbolic.storage import load_field, save_field
from ..hyperbolic.viewing.cameras import Camera
from ..hyperbolic.viewing.export import write_page
from . import sockets
from .field_sockets import field_output
from .host import folders
from .host.memory import free_memory
from .host.pictures import poll

CATEGORY = "Escher/field"


class EscherSaveField(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            "EscherSaveField",
            "Escher Save Field",
            CATEGORY,
            [sockets.field(), sockets.filename_prefix("escher/field")],
            [],
            description="Keeps a field in the output folder, to render or repair another day.",
            is_output_node=True,
        )

    @classmethod
    def execute(cls, field: Field, filename_prefix: str) -> io.NodeOutput:
        path = save_field(field, *folders.output_place(filename_prefix))
        return io.NodeOutput(ui={"escher_saved": [folders.label(path)]})


class EscherLoadField(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        tooltip = "A .escher file in ComfyUI's output or input folder. Press R to list new ones."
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


class EscherExportViewer(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        inputs = [
            sockets.field(),
            io.String.Input("title", default="A curved world", tooltip="The page's title."),
            sockets.filename_prefix("escher/viewer"),
            sockets.camera("The view that the page opens with, from Escher Field Viewer."),
        ]
        return io.Schema(
            "EscherExportViewer",
            "Escher Export Viewer (HTML)",
            CATEGORY,
            inputs,
            [],
            description="Saves the viewer and a field as one web page that works offline.",
            is_output_node=True,
        )

    @classmethod
    def execute(cls, field: Field, title: str, filename_prefix: str, camera: Camera | None = None) -> io.NodeOutput:
        page = partial(write_page, field, title, camera or Camera(), poll)
        path = publish(*folders.output_place(filename_prefix), ".html", page)
        return io.NodeOutput(ui={"escher_saved": [folders.label(path)]})


NODES = [EscherSaveField, EscherLoadField, EscherExportViewer]
