"""Every template, from the Templates browser to its saved result."""

import json

import comfy.supported_models
import pytest

from support.browsing import open_app, open_template, screenshot, watch_errors
from support.hosting import ROOT

TEMPLATES = sorted(path.stem for path in (ROOT / "workflows").glob("*.json"))
LOADERS = {"UNETLoader": 0, "DualCLIPLoader": 1, "CLIPLoader": 1, "VAELoader": 2, "CheckpointLoaderSimple": 0}
FAMILIES = {"flux2": "Flux2", "sdxl": "SDXL", "pixeldit": "PixelDiTT2I"}
SMALL = {"width": 128, "height": 128, "window_size": 64, "steps": 8, "seconds": 0.2, "megapixels": 0.02}


@pytest.fixture(scope="module")
def app(browser, server):
    server.request("/settings", {"Comfy.VueNodes.Enabled": False})
    with browser.new_context(viewport={"width": 1400, "height": 950}) as context:
        page = context.new_page()
        open_app(page, server)
        yield page, watch_errors(page)


def with_stand_ins(prompt, family):
    """The same graph at a small size, with tiny models behind its loaders."""
    loaders = {name: LOADERS[node["class_type"]] for name, node in prompt.items() if node["class_type"] in LOADERS}
    changed = {"stand_in": {"class_type": "StandIn", "inputs": {"family": family}}}
    for name in prompt.keys() - loaders.keys():
        inputs = dict(prompt[name]["inputs"])
        for key, value in inputs.items():
            if isinstance(value, list) and value[0] in loaders:
                inputs[key] = ["stand_in", loaders[value[0]] + value[1]]
            elif key in SMALL:
                inputs[key] = min(value, SMALL[key])
        changed[name] = prompt[name] | {"inputs": inputs}
    return changed


@pytest.mark.parametrize("name", TEMPLATES)
def test_a_template_opens_converts_and_runs(app, server, name):
    page, errors = app
    errors.clear()
    open_template(page, name)
    stored = json.loads((ROOT / "workflows" / f"{name}.json").read_text(encoding="utf-8"))["nodes"]
    assert page.evaluate("app.graph.nodes.filter(node => !LiteGraph.registered_node_types[node.type]).length") == 0
    loaded = {str(node["id"]): node for node in page.evaluate("app.graph.serialize().nodes")}
    for node in (node for node in stored if node["type"].startswith("Escher")):
        assert (loaded[str(node["id"])].get("widgets_values") or []) == node["widgets_values"]
    prompt = page.evaluate("async () => (await app.graphToPrompt()).output")
    assert len(prompt) == len(stored) - 1  # all but the note
    page.wait_for_timeout(300)
    screenshot(page, name)
    assert errors == []

    family = FAMILIES.get(name.rpartition("_")[2], "Flux")
    if not hasattr(comfy.supported_models, family):
        assert "Needs ComfyUI 0.33" in stored[-1]["widgets_values"][0]
        return
    accepted = server.request("/prompt", {"prompt": prompt})
    assert accepted["node_errors"] == {}
    # As it stands it is full size, and its model files are empty.
    while not server.request(f"/history/{accepted['prompt_id']}"):
        server.request("/interrupt", {})
        page.wait_for_timeout(50)
    small = server.request("/prompt", {"prompt": with_stand_ins(prompt, family)})
    assert small["node_errors"] == {}
    outputs = server.wait(small["prompt_id"])
    savers = [key for key, node in prompt.items() if node["class_type"] in ("SaveImage", "SaveVideo")]
    assert savers
    for saved in (outputs[key]["images"][0] for key in savers):
        assert (server.base / "output" / saved["subfolder"] / saved["filename"]).stat().st_size > 0
