"""The pack's nodes: schemas that delegate to `ops` and `hyperbolic`."""

from comfy_api.latest import ComfyExtension, io

from . import braid, fields, frames, layouts, saving, spirals, viewer, views, warps
from .host.serving import serve_awkward_name

NODES = [
    node for module in (spirals, frames, warps, braid, layouts, fields, views, viewer, saving) for node in module.NODES
]


class Escher(ComfyExtension):
    async def get_node_list(self) -> list[type[io.ComfyNode]]:
        return NODES


async def comfy_entrypoint() -> Escher:
    serve_awkward_name()
    return Escher()
