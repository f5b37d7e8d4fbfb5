import json
import os
import shutil

import pytest
import torch
from comfy_server import install, serve
from playwright.sync_api import sync_playwright
from skimage import data
from spandrel.architectures.Compact import Compact

from support.editor import Editor
from support.hosting import HOST, ROOT
from support.models import randomised

FLAGS = [
    "--use-angle=swiftshader",
    "--enable-unsafe-swiftshader",
    # Only WebGL needs the emulated GPU. Everything else is drawn ten times faster without it.
    "--disable-gpu-compositing",
    "--disable-gpu-rasterization",
    "--disable-accelerated-2d-canvas",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """A ComfyUI that lists every model and file which the templates name."""
    base = tmp_path_factory.mktemp("served")
    install(base)
    shutil.copytree(ROOT / "tests" / "browser" / "stand_ins", base / "custom_nodes" / "stand_ins")
    for path in (ROOT / "workflows").glob("*.json"):
        for node in json.loads(path.read_text(encoding="utf-8"))["nodes"]:
            for model in node["properties"].get("models", []):
                (base / "models" / model["directory"]).mkdir(parents=True, exist_ok=True)
                (base / "models" / model["directory"] / model["name"]).touch()
    torch.save(
        randomised(Compact(num_feat=8, num_conv=1)).state_dict(), base / "models/upscale_models/RealESRGAN_x4plus.pth"
    )
    (base / "output" / "escher").mkdir(parents=True)
    shutil.copy(ROOT / "tests/hyperbolic/fixtures/v1_disc.escher", base / "output/escher/field_00001.escher")
    shutil.copytree(ROOT / "tests/hyperbolic/fixtures", base / "input" / "fields")
    os.environ["ESCHER_TESTS"] = str(ROOT / "tests")
    with serve(HOST, base) as running:
        shutil.copy(f"{data.data_dir}/astronaut.png", base / "input" / "example.png")
        running.request("/settings", {"Comfy.TutorialCompleted": True, "Comfy.Minimap.Visible": False})
        yield running


@pytest.fixture(scope="session")
def browser():
    if not shutil.which("chromium"):
        pytest.skip("chromium is not on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=FLAGS)


@pytest.fixture
def page(browser):
    with browser.new_context(viewport={"width": 1400, "height": 950}) as context:
        yield context.new_page()


@pytest.fixture(scope="session")
def open_editor(browser, server):
    """One page for all tests, because the frontend takes seconds to load."""
    with browser.new_context(viewport={"width": 1020, "height": 900}) as context:
        yield Editor(context.new_page(), server)


@pytest.fixture(scope="module", params=["classic", "vue"])
def renderer(request):
    return request.param


@pytest.fixture
def editor(request, open_editor, renderer):
    """The frontend under each node renderer, with an empty history."""
    open_editor.begin(vue=renderer == "vue")
    yield open_editor
    open_editor.end(request.node.name)


@pytest.fixture
def classic(request, open_editor):
    """Likewise under the classic renderer alone."""
    open_editor.begin(vue=False)
    yield open_editor
    open_editor.end(request.node.name)
