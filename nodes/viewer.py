"""The interactive viewer."""

from comfy_api.latest import io

from ..hyperbolic.field import Field
from ..hyperbolic.viewing.cameras import Camera
from ..hyperbolic.viewing.export import write_folder
from ..hyperbolic.viewing.projections import PROJECTIONS
from . import sockets
from .host import folders
from .host.pictures import poll
from .host.reporting import report, with_settings
from .views import CATEGORY, FLAT_NAMES, camera_inputs


class EscherFieldViewer(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        camera = sockets.Camera.Output(
            display_name="camera", tooltip="The view you chose, for Escher Field Render, Flight or Export Viewer."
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
    @with_settings
    def execute(
        cls, field: Field, projection: str, camera_x: float, camera_y: float, rotation: float, zoom: float
    ) -> io.NodeOutput:
        folder = write_folder(field, folders.viewer_folder(), poll)
        # The projection may have been chosen for a field on another surface.
        projection = projection if projection in PROJECTIONS[field.surface] else "auto"
        camera = Camera(projection, camera_x, camera_y, rotation, zoom)
        return io.NodeOutput(camera, ui=report("escher_field", folder.name))


NODES = [EscherFieldViewer]
