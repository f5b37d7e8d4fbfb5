import json
import os
import shutil

import pytest
import torch
from comfy_server import install, serve
from playwright.sync_api import sync_playwright
from skimage import data
from spandrel.architectures.Compact import Compact

from support.hosting import HOST, ROOT
from support.models import randomised

FLAGS = [
    "--use-angle=swiftshader",
    "--enable-unsafe-swiftshader",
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
    os.environ["ESCHER_TESTS"] = str(ROOT / "tests")
    with serve(HOST, base) as running:
        shutil.copy(f"{data.data_dir}/astronaut.png", base / "input" / "example.png")
        running.request("/settings", {"Comfy.TutorialCompleted": True})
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
