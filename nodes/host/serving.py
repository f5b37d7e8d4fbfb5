"""Our scripts, help and templates, for a folder name that the host cannot serve."""

from pathlib import Path
from urllib.parse import quote

from aiohttp import web

ROOT = Path(__file__).absolute().parents[2]


def serve_awkward_name() -> None:
    """The host's static routes answer 404 under a name such as 'ComfyUI-Escher (1)'. These match that name alone."""
    if quote(ROOT.name) == ROOT.name:
        return
    from server import PromptServer

    pattern = "".join(f"\\U{ord(letter):08x}" for letter in ROOT.name)
    for prefix, folder in (("extensions", ROOT / "js"), ("workflow_templates", ROOT / "workflows")):
        files = {path.relative_to(folder).as_posix(): path for path in folder.rglob("*.*")}

        async def send(request: web.Request, files: dict[str, Path] = files) -> web.FileResponse:
            if request.match_info["file"] not in files:
                raise web.HTTPNotFound
            return web.FileResponse(files[request.match_info["file"]])

        PromptServer.instance.routes.get(f"/{prefix}/{{pack:{pattern}}}/{{file:.+}}")(send)
