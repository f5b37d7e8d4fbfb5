"""Every template, from the Templates browser to its saved result; and those of the first release."""

import json
import re
from itertools import combinations, count
from pathlib import Path

import comfy_server
import pytest

from support.browsing import eventually, open_app, open_template, screenshot, settle, watch_errors
from support.templates import MUTED, TEMPLATES, family_of

# The first release's templates, less their notes, and the API prompts that its frontend made of them.
RELEASED = json.loads((Path(__file__).parent / "released_workflows.json").read_text(encoding="utf-8"))
LOADERS = {"UNETLoader": 0, "DualCLIPLoader": 1, "CLIPLoader": 1, "VAELoader": 2, "CheckpointLoaderSimple": 0}
SMALL = {"width": 64, "height": 64, "window_size": 64, "steps": 4, "seconds": 0.1, "megapixels": 0.01}
COLOURS = count()  # a new one keeps a prompt out of the cache

PROMPT = "async () => (await app.graphToPrompt()).output"
BOXES = """() => app.graph.nodes.map((node) => {
    const { x, y, width, height } = document.querySelector(`[data-node-id="${node.id}"]`)?.getBoundingClientRect() ?? {};
    return [`${node.id} ${node.type}`, ...(width ? [x, y, width, height] : node.getBounding())];
})"""
SHOW_ALL = """() => {
    const right = Math.max(...app.graph.nodes.map((node) => node.pos[0] + node.size[0]));
    Object.assign(app.canvas.ds, { scale: Math.min(1250 / right, 0.6), offset: [100 * right / 1250, 130 * right / 1250] });
    app.canvas.setDirty(true, true);
}"""


@pytest.fixture(scope="module")
def app(browser, server):
    with browser.new_context(viewport={"width": 1400, "height": 950}) as context:
        page = context.new_page()
        open_app(page, server)
        yield page, watch_errors(page)


@pytest.fixture
def page(app):
    page, errors = app
    errors.clear()
    use_vue(page, False)
    yield page
    page.evaluate("""async () => {
        const tabs = app.extensionManager.workflow;
        for (const tab of [...tabs.openWorkflows]) if (!tabs.isActive(tab)) await tabs.closeWorkflow(tab);
    }""")
    assert errors == []


def use_vue(page, vue):
    page.evaluate("(vue) => app.extensionManager.setting.set('Comfy.VueNodes.Enabled', vue)", vue)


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


def queue_small(page, server, family):
    """Presses Run, and shrinks the prompt on its way. Gives the server's reply."""

    def shrink(route):
        body = route.request.post_data_json
        route.continue_(post_data=body | {"prompt": with_stand_ins(body["prompt"], family)})

    # Newer frontends drop the results of a run that ends before they know its id, so another holds the queue.
    (gate := server.base / "input" / "closed").touch()
    try:
        picture = comfy_server.node("EmptyImage", width=8, height=8, color=next(COLOURS))
        server.queue(
            {
                "picture": picture,
                "gate": comfy_server.node("Gate", image=["picture", 0]),
                "shown": comfy_server.node("PreviewImage", images=["gate", 0]),
            }
        )
        page.route("**/api/prompt", shrink, times=1)
        with page.expect_response("**/api/prompt") as reply:
            page.evaluate("app.extensionManager.command.execute('Comfy.QueuePrompt')")
        settle(page)
    finally:
        gate.unlink()
    return reply.value.json()


def finished(server, prompt, reply):
    """Every node that saves must leave a file. Gives the run's UI outputs."""
    assert reply["node_errors"] == {}
    outputs = server.wait(reply["prompt_id"])
    savers = [outputs[key] for key, node in prompt.items() if re.search("Save|Export", node["class_type"])]
    assert savers
    for saved in savers:
        name = (
            saved["escher_saved"][0]
            if "escher_saved" in saved
            else "output/{subfolder}/{filename}".format(**saved["images"][0])
        )
        assert (server.base / name).stat().st_size > 0
    return outputs


def assert_uncovered(page):
    for (a, *first), (b, *second) in combinations(page.evaluate(BOXES), 2):
        apart = any(first[i] + first[i + 2] <= second[i] or second[i] + second[i + 2] <= first[i] for i in (0, 1))
        assert apart, f"{a} at {first} and {b} at {second} overlap"


@pytest.mark.parametrize("name", TEMPLATES)
def test_a_template_opens_and_runs_and_no_preview_is_covered(page, server, name):
    open_template(page, name)
    stored = TEMPLATES[name]["nodes"]
    assert page.evaluate("app.graph.nodes.filter(node => !LiteGraph.registered_node_types[node.type]).length") == 0
    loaded = {str(node["id"]): node for node in page.evaluate("app.graph.serialize().nodes")}
    for node in (node for node in stored if node["type"].startswith("Escher")):
        assert (loaded[str(node["id"])].get("widgets_values") or []) == node["widgets_values"]
    prompt, family = page.evaluate(PROMPT), family_of(name)
    assert set(prompt) == {str(node["id"]) for node in stored[:-1] if node["mode"] != MUTED}

    accepted = server.request("/prompt", {"prompt": prompt})
    assert accepted["node_errors"] == {}
    # As it stands it is full size, and its model files are empty.
    while not server.request(f"/history/{accepted['prompt_id']}"):
        server.request("/interrupt", {})
        page.wait_for_timeout(20)

    page.evaluate("for (const node of app.graph.nodes) node.mode = 0")
    page.evaluate(SHOW_ALL)  # a node makes room for its preview when it is drawn
    outputs = finished(server, page.evaluate(PROMPT), queue_small(page, server, family))
    shown = [key for key, output in outputs.items() if "images" in output and not any(output.get("animated", ()))]
    page.wait_for_function("(ids) => ids.every((id) => app.graph.getNodeById(id).imgs?.length)", arg=shown)
    for vue in (False, True):
        use_vue(page, vue)
        settle(page)
        page.wait_for_function("[...document.querySelectorAll('[data-node-id] img')].every((image) => image.complete)")
        screenshot(page, f"{name}_vue" if vue else name)
        eventually(page, lambda: assert_uncovered(page), 3)


@pytest.mark.parametrize("name", RELEASED)
def test_a_first_release_workflow_loads_with_the_same_values(page, name):
    family_of(name)
    page.evaluate(
        "([workflow, name]) => app.loadGraphData(workflow, true, true, name)", [RELEASED[name]["workflow"], name]
    )
    now = page.evaluate(PROMPT)
    for key, before in RELEASED[name]["prompt"].items():
        if before["class_type"].startswith("Escher"):
            assert before["inputs"].items() <= now[key]["inputs"].items(), before["class_type"]


@pytest.mark.parametrize("name", RELEASED)
def test_a_first_release_api_prompt_runs(server, name):
    prompt = RELEASED[name]["prompt"]
    for node in (node for node in prompt.values() if node["class_type"] == "ImageScaleToTotalPixels"):
        node["inputs"]["resolution_steps"] = 1  # newer hosts require this of their own node
    finished(server, prompt, server.request("/prompt", {"prompt": with_stand_ins(prompt, family_of(name))}))
