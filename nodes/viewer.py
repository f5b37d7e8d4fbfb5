"""The interactive viewer: on its node, and as a page of its own."""

from dataclasses import asdict

from comfy_api.latest import io

from ..hyperbolic.field import Field
from ..hyperbolic.viewing.cameras import Camera
from ..hyperbolic.viewing.export import write_folder, write_page
from . import sockets
from .host import folders
from .host.pictures import poll
from .views import CATEGORY, FLAT_NAMES, camera_inputs


class EscherFieldViewer(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        camera = sockets.Camera.Output(
            display_name="camera", tooltip="The view you chose, for Escher Field Render or Escher Export Viewer."
        )
        return io.Schema(
            "EscherFieldViewer",
            "Escher Field Viewer",
            CATEGORY,
            [sockets.field(), *camera_inputs(FLAT_NAMES)],
            [camera],
            description="Drag to travel through a field, and scroll to zoom.",
            is_output_node=True,
        )

    @classmethod
    def execute(
        cls, field: Field, projection: str, camera_x: float, camera_y: float, rotation: float, zoom: float
    ) -> io.NodeOutput:
        folder = write_folder(field, folders.viewer_folder(), poll)
        return io.NodeOutput(Camera(projection, camera_x, camera_y, rotation, zoom), ui={"escher_field": [folder.name]})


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
        path = write_page(field, title, asdict(camera or Camera()), *folders.output_place(filename_prefix), poll)
        return io.NodeOutput(ui={"escher_saved": [folders.label(path)]})


NODES = [EscherFieldViewer, EscherExportViewer]
