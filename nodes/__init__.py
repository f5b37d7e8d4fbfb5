"""The pack's nodes: schemas that delegate to `ops` and `hyperbolic`."""

from comfy_api.latest import ComfyExtension, io

from .braid import EscherKSampler, EscherSampler, EscherSchedule, EscherSigmas
from .fields import EscherFieldRepair, EscherFieldSampler, EscherLoadField, EscherSaveField
from .host.serving import serve_awkward_name
from .layouts import EscherDiscLayout, EscherSphereLayout, EscherTiling, EscherTilingField
from .spirals import EscherConformal, EscherFrameFromMask, EscherMobius, EscherPoles, EscherRimrings, EscherSquare
from .viewer import EscherExportViewer, EscherFieldViewer
from .views import EscherFieldFlight, EscherFieldRender
from .warps import EscherWarp, EscherZoomLoop

NODES = [
    EscherConformal,
    EscherSquare,
    EscherRimrings,
    EscherMobius,
    EscherPoles,
    EscherFrameFromMask,
    EscherTiling,
    EscherWarp,
    EscherZoomLoop,
    EscherSchedule,
    EscherKSampler,
    EscherSampler,
    EscherSigmas,
    EscherDiscLayout,
    EscherSphereLayout,
    EscherFieldSampler,
    EscherFieldRepair,
    EscherTilingField,
    EscherFieldRender,
    EscherFieldFlight,
    EscherFieldViewer,
    EscherExportViewer,
    EscherSaveField,
    EscherLoadField,
]


class Escher(ComfyExtension):
    async def get_node_list(self) -> list[type[io.ComfyNode]]:
        return NODES


async def comfy_entrypoint() -> Escher:
    serve_awkward_name()
    return Escher()
