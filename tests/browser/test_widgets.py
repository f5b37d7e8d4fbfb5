"""The picker and the viewer on their nodes, under the classic and the Vue renderer."""

import pytest

from support.browsing import (
    PACK_URL,
    centre_on,
    drag,
    image_file,
    open_app,
    open_template,
    pixels,
    screenshot,
    set_widgets,
    viewer_picture,
    watch_errors,
    widgets,
)
from support.hosting import run
from support.pictures import FAMILIES, error, psnr

VIEWER = "EscherFieldViewer"
RENDERERS = pytest.mark.parametrize("vue", [False, True], ids=["classic", "vue"])


def start(page, server, template, vue=False):
    server.request("/settings", {"Comfy.VueNodes.Enabled": vue})
    open_app(page, server)
    open_template(page, template)
    assert bool(page.locator("[data-node-id]").count()) == vue or not vue
    return watch_errors(page)


def queue(page, server):
    reply = page.evaluate("async () => app.api.queuePrompt(0, await app.graphToPrompt())")
    return server.wait(reply["prompt_id"])


def save_and_reload(page, server):
    saved = page.evaluate("JSON.stringify(app.graph.serialize())")
    open_app(page, server)
    page.evaluate("saved => app.loadGraphData(JSON.parse(saved))", saved)


def ours(errors):
    return [error for error in errors if "Escher" in error or "escher" in error]


@RENDERERS
def test_the_picker_sets_widgets_and_survives_reloading(page, server, vue):
    errors = start(page, server, "01_photo_spiral", vue)
    centre_on(page, "EscherConformal")
    source, spiral = page.locator(".escher-picker canvas").all()
    before, box = pixels(spiral), source.bounding_box()
    side = min(box["width"], box["height"])
    assert side > 120

    def at(x, y):
        return 0.5 + (x - 0.5) * side / box["width"], 0.5 + (y - 0.5) * side / box["height"]

    drag(page, source, at(0.625, 0.625), at(0.7, 0.7))
    drag(page, source, at(0.5, 0.5), at(0.35, 0.6))
    values, after = widgets(page, "EscherConformal"), pixels(spiral)
    screenshot(page, f"picker_{vue}")
    assert [values[key] for key in ("inset_scale", "center_x", "center_y")] == pytest.approx([0.4, 0.35, 0.6], abs=0.02)
    assert error(before, after) > 0.05
    prompt = page.evaluate("async () => (await app.graphToPrompt()).output")
    sent = next(node["inputs"] for node in prompt.values() if node["class_type"] == "EscherConformal")
    assert sent == {key: value for key, value in values.items() if key != "picker"}

    save_and_reload(page, server)
    centre_on(page, "EscherConformal")
    assert widgets(page, "EscherConformal") == values
    assert error(pixels(spiral), after) == 0
    assert ours(errors) == []


@RENDERERS
def test_a_frames_corners_can_be_dragged(page, server, vue):
    errors = start(page, server, "17_round_and_cut_out", vue)
    centre_on(page, "EscherFrame")
    canvas = page.get_by_title("Drag the dots to the frame's corners")
    box = canvas.bounding_box()
    side = min(box["width"], box["height"])
    start_at, end_at = (
        (0.5 + (x - 0.5) * side / box["width"], 0.5 + (y - 0.5) * side / box["height"])
        for x, y in ((0.66, 0.34), (0.8, 0.2))
    )
    drag(page, canvas, start_at, end_at)
    screenshot(page, f"corners_{vue}")
    values = widgets(page, "EscherFrame")
    assert [values[key] for key in ("top_right_x", "top_right_y", "top_left_x")] == pytest.approx(
        [0.8, 0.2, 0.34], abs=0.02
    )
    assert ours(errors) == []


@RENDERERS
def test_the_viewer_travels_hands_over_its_camera_and_survives_reloading(page, server, vue, figure):
    errors = start(page, server, "14_photo_tiling", vue)
    set_widgets(page, "EscherFieldRender", width=256)
    queue(page, server)
    centre_on(page, VIEWER)
    home, canvas = viewer_picture(page), page.locator(".escher-viewer canvas")
    assert min(home.shape[1:3]) > 200
    drag(page, canvas, (0.5, 0.5), (0.6, 0.42))
    drag(page, canvas, (0.4, 0.4), (0.4, 0.6))
    page.mouse.wheel(0, -150)
    page.locator(".escher-viewer select").select_option("klein")
    moved, values = viewer_picture(page), widgets(page, VIEWER)
    screenshot(page, f"viewer_{vue}")
    assert (
        values["camera_x"] < -0.1
        and abs(values["rotation"]) > 1
        and values["zoom"] > 1.1
        and values["projection"] == "klein"
    )
    assert page.evaluate("app.canvas.ds.scale") == 1

    set_widgets(page, "EscherFieldRender", width=moved.shape[2], height=moved.shape[1])
    saved = next(
        i for output in queue(page, server).values() for i in output.get("images", []) if i["type"] == "output"
    )
    score = psnr(moved, image_file(server.base / "output" / saved["subfolder"] / saved["filename"]))
    figure(f"{score:.1f} dB against the saved print")
    assert score >= 30

    page.get_by_role("button", name="Full screen").click()
    page.wait_for_function("document.fullscreenElement?.classList.contains('escher-viewer')")
    page.get_by_role("button", name="Full screen").click()
    page.wait_for_function("!document.fullscreenElement")

    save_and_reload(page, server)
    centre_on(page, VIEWER)
    assert widgets(page, VIEWER) == values
    assert viewer_picture(page).std() > 0.1
    assert ours(errors) == []


def test_many_viewers_share_one_context_and_leave_nothing_behind(page, server):
    errors = start(page, server, "14_photo_tiling")
    set_widgets(page, "EscherFieldRender", width=16)
    queue(page, server)
    centre_on(page, VIEWER)
    picture = viewer_picture(page)
    result = page.evaluate(
        """async (url) => {
            const { residentBytes } = await import(`${url}/viewer/streaming.mjs`);
            const { gpu } = await import(`${url}/viewer/gpu.mjs`);
            const first = app.graph.nodes.find((node) => node.type === "EscherFieldViewer");
            const [getContext, before] = [HTMLCanvasElement.prototype.getContext, residentBytes()];
            let contexts = 0;
            HTMLCanvasElement.prototype.getContext = function (kind, ...rest) {
                contexts += kind.startsWith("webgl");
                return getContext.call(this, kind, ...rest);
            };
            const ready = () => document.querySelectorAll(".escher-viewer[data-state=ready]").length;
            const until = async (count) => { while (ready() !== count) await new Promise((r) => setTimeout(r, 20)); };
            const add = () => {
                const node = LiteGraph.createNode(first.type);
                node.pos = [...first.pos];
                node.properties.escher_field = first.properties.escher_field;
                app.graph.add(node);
                return node;
            };
            const twenty = Array.from({ length: 19 }, add);
            await until(20);
            const during = residentBytes();
            twenty.forEach((node) => app.graph.remove(node));
            await until(1);
            for (let i = 0; i < 30; i++) {
                const node = add();
                await until(2);
                app.graph.remove(node);
                await until(1);
            }
            return { contexts, lost: gpu().gl.isContextLost(), grew: during > before, leaked: residentBytes() - before };
        }""",
        PACK_URL,
    )
    assert result == {"contexts": 0, "lost": False, "grew": True, "leaked": 0}
    assert error(viewer_picture(page), picture) == 0
    assert ours(errors) == []


@pytest.mark.parametrize("family", FAMILIES)
def test_the_pickers_preview_is_the_nodes_twist(page, server, family):
    from support.hosting import defaults
    from support.pictures import centres

    settings = {"center_x": 0.4, "center_y": 0.55, "periods": -2, "zoom": 1.3, "rotation": 40, "inset_scale": 0.3}
    if family == "EscherConformal":
        settings["keep_top"] = True
    page.goto(f"{server.url}/queue")
    theirs = page.evaluate(
        """async ([url, type, settings]) => {
            const source = new ImageData(200, 150);
            for (let i = 0; i < 30000; i++) source.data.set([i % 200, i / 200 - 0.499, 0, 255], 4 * i);
            return [...(await import(`${url}/picker/spiral.mjs`)).twisted(type, settings, source).data];
        }""",
        [PACK_URL, family, defaults(family) | settings],
    )
    x, y, _ = run(family, **settings).mapping("twist", (150, 200), (150, 200))(*centres(150, 200))[0]
    read = x.new_tensor(theirs).view(150, 200, 4)
    assert (((read[..., 0] + 0.5 - x).abs() < 1) & ((read[..., 1] + 0.5 - y).abs() < 1)).float().mean() > 0.99
