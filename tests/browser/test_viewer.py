"""The viewer on its node, under the classic and the Vue renderer."""

import av
import pytest
import torch
from comfy_server import node

from escher.hyperbolic.space.surface import FLAT, HYPERBOLIC, SPHERE
from escher.hyperbolic.viewing.cameras import Camera
from escher.hyperbolic.viewing.projections import PROJECTIONS, usual_size
from support.browsing import PACK_URL, drag, eventually, fixture_field, printed, settle
from support.pictures import error, psnr

RED, GREEN, BLUE = 0xFF0000, 0x00FF00, 0x0000FF


def plain_field(colour):
    return {
        "paint": node("EmptyImage", width=64, height=64, color=colour),
        "gate": node("Gate", image=["paint", 0]),
        "tiling": node("EscherTiling"),
        "field": node("EscherTilingField", image=["gate", 0], geometry=["tiling", 0]),
        "viewer": node("EscherFieldViewer", field=["field", 0], zoom=8),
    }


def saved_field(name, **camera):
    return {
        "field": node("EscherLoadField", file=f"input/fields/{name}.escher"),
        "viewer": node("EscherFieldViewer", field=["field", 0], **camera),
    }


def printing(**settings):
    return {
        "print": node("EscherFieldRender", field=["field", 0], camera=["viewer", 0], **{"width": 64} | settings),
        "save": node("SaveImage", images=["print", 0]),
    }


def start(editor, nodes):
    tab = editor.open(nodes)
    editor.look_at("viewer")
    editor.run()
    editor.view()
    return tab


def shows(editor, colour):
    def check():
        seen = editor.view()[0]
        red, green, blue = (round(float(value)) * 255 for value in seen[len(seen) // 2, seen.shape[1] // 2])
        assert f"{red:02x}{green:02x}{blue:02x}" == f"{colour:06x}"

    eventually(editor.page, check)


def canvas(editor):
    return editor.panel(".escher-viewer canvas")


def camera_of(editor):
    return {name: value for name, value in editor.values("viewer").items() if name != "viewer"}


def test_each_tab_shows_its_own_field_whichever_is_in_front_when_a_run_ends(editor):
    first = start(editor, plain_field(RED))
    second = editor.load(editor.workflow())  # as when one template is opened twice
    editor.set("paint", color=GREEN)
    editor.run()
    shows(editor, GREEN)
    editor.switch_to(first)
    shows(editor, RED)
    editor.set("paint", color=BLUE)
    editor.gate.touch()
    slow = editor.queue()
    editor.set("paint", color=BLUE - 1)  # as a seed changes once a run is queued
    editor.switch_to(second)
    editor.gate.unlink()
    editor.server.wait(slow)
    editor.page.wait_for_timeout(300)
    shows(editor, GREEN)
    editor.switch_to(first)
    shows(editor, BLUE)
    assert "has changed since" in editor.panel(".escher-viewer").inner_text()


def test_an_undo_keeps_the_new_field_and_the_viewer_alive(editor):
    start(editor, plain_field(RED))
    editor.set("paint", color=GREEN)
    editor.run()
    shows(editor, GREEN)
    drag(editor.page, canvas(editor), (0.5, 0.5), (0.6, 0.5))
    editor.undo()
    shows(editor, GREEN)
    assert camera_of(editor)["camera_x"] == 0
    drag(editor.page, canvas(editor), (0.5, 0.5), (0.4, 0.5))
    assert camera_of(editor)["camera_x"] > 0.04


def test_a_dropped_picture_shows_the_field_that_it_was_printed_from(editor):
    start(editor, plain_field(RED) | printing())
    editor.set("paint", color=GREEN)
    (picture,) = editor.run()
    editor.set("paint", color=BLUE)
    editor.run()
    shows(editor, BLUE)
    editor.drop(picture)
    editor.page.wait_for_function(
        "name => app.extensionManager.workflow.activeWorkflow.filename === name", arg=picture.stem
    )
    editor.look_at("viewer")
    shows(editor, GREEN)


def framed_score(editor, shape):
    """The view against a real run's print. That is made at the frame's size, once its shape is known to be the same."""
    seen = editor.view()
    height, width = seen.shape[1:3]
    assert width / height == pytest.approx(shape, abs=1 / height)
    before = {name: editor.values("print")[name] for name in ("width", "height")}
    editor.set("print", width=width, height=height * bool(before["height"]))
    score = psnr(seen, editor.rendered())
    editor.set("print", **before)
    return score


def test_the_print_is_the_framed_view_on_the_node_and_in_full_screen(editor, figure):
    page, scores = editor.page, []
    start(editor, saved_field("v1_tiling") | printing())
    drag(page, canvas(editor), (0.5, 0.5), (0.6, 0.42))
    page.mouse.wheel(0, -150)
    assert page.evaluate("app.canvas.ds.scale") == 1
    for projection in ("band", "half_plane"):
        page.locator(".escher-viewer select").select_option(projection)
        scores.append(framed_score(editor, 2))
    assert camera_of(editor)["camera_x"] < -0.1 and camera_of(editor)["zoom"] > 1.1
    assert "solid" in canvas(editor).evaluate("canvas => canvas.style.outline")
    assert "64 × 32" in editor.panel(".escher-viewer").inner_text()

    editor.set("print", width=20, height=60)
    page.get_by_role("button", name="Full screen").click()
    page.wait_for_function("document.fullscreenElement?.classList.contains('escher-viewer')")
    page.locator(".escher-viewer select").select_option("band")
    drag(page, canvas(editor), (0.5, 0.5), (0.55, 0.55), steps=1)
    assert editor.view().shape[1] > 700
    scores.append(framed_score(editor, 1 / 3))
    figure(", ".join(f"{score:.1f} dB" for score in scores))
    assert min(scores) >= 35


SURFACES = {"v2_endless": HYPERBOLIC, "v1_sphere": SPHERE, "v2_wallpaper": FLAT, "v2_frieze": FLAT}
# The node's size, and the print's.
SHAPES = [((480, 560), (2048, 0)), ((480, 560), (832, 1152)), ((280, 640), (1200, 1800)), ((280, 640), (3000, 1000))]


@pytest.mark.parametrize("name", SURFACES)
def test_the_print_is_the_framed_view_for_every_projection_and_shape(classic, name, figure):
    editor, field, scores = classic, fixture_field(name), {}
    camera = {"camera_x": 0.4, "camera_y": -0.2, "rotation": 20, "zoom": 1.2}
    start(editor, saved_field(name, **camera) | printing())
    for room, (width, height) in SHAPES:
        editor.on_node("viewer", f"node.setSize({list(room)}); app.canvas.setDirty(true, true)")
        for projection in sorted(PROJECTIONS[SURFACES[name]].keys() - {"cube"}):
            editor.add(printing(width=width, height=height) | saved_field(name, projection=projection))
            seen = editor.view()
            box = editor.panel(".escher-viewer").bounding_box()
            assert (box["width"] > box["height"]) == (room[0] > 400)
            wanted = height or usual_size(field.space, projection, width)[0]
            assert seen.shape[1] == pytest.approx(seen.shape[2] * wanted / width, abs=1)
            score = psnr(seen, printed(field, Camera(projection, *camera.values()), seen))
            scores[projection] = min(score, scores.get(projection, score))
    figure(", ".join(f"{projection} {score:.1f} dB" for projection, score in sorted(scores.items())))
    assert min(scores.values()) >= 35


def test_a_panoramas_render_prints_the_viewers_view(editor):
    view = {"projection": "perspective", "camera_x": 0.4, "camera_y": -0.3, "zoom": 1.5}
    start(editor, saved_field("v1_sphere", **view) | printing(projection="equirectangular"))
    assert editor.rendered().shape[1:3] == (64, 64)
    assert framed_score(editor, 1) >= 35
    # A viewer that names no projection shows the print's.
    editor.set("viewer", projection="auto")
    editor.set("print", projection="little_planet")
    assert framed_score(editor, 1) >= 35


def test_a_projection_left_over_from_another_surface_gives_way(editor):
    start(editor, saved_field("v1_disc") | printing())
    editor.page.locator(".escher-viewer select").select_option("klein")
    editor.set("field", file="input/fields/v1_sphere.escher")
    editor.run()
    editor.page.wait_for_function("document.querySelector('.escher-viewer select').value === 'equirectangular'")
    assert framed_score(editor, 2) >= 35


def test_the_frame_follows_a_print_through_a_reroute_a_subgraph_and_linked_values(editor):
    linked = {"tall": node("Half", number=96 + editor.serial / 1000), "way": node("Reroute", camera=["viewer", 0])}
    editor.open(saved_field("v1_disc") | linked | printing(height=["tall", 1]))
    editor.set("print", camera=["way", 0])
    editor.command("print", "Comfy.Graph.ConvertToSubgraph")
    editor.look_at("viewer")
    editor.run()

    def shaped():
        height, width = editor.view().shape[1:3]
        assert 3 * width == 4 * height

    eventually(editor.page, shaped)
    editor.set("tall", number=50)
    eventually(editor.page, lambda: has_text(editor, "Another node sets height"))
    shaped()


def has_text(editor, text):
    assert text in editor.panel(".escher-viewer").inner_text()


def test_repairs_are_tinted_on_request(classic):
    start(classic, saved_field("v1_disc", zoom=3))
    plain = classic.view()
    classic.page.get_by_role("button", name="Repairs").click()
    assert error(classic.view(), plain) > 0.01


def test_a_slow_drag_moves_a_magnified_view(editor):
    start(editor, saved_field("v1_disc", zoom=12))
    box = canvas(editor).bounding_box()
    x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    editor.page.mouse.move(x, y)
    editor.page.mouse.down()
    for step in range(1, 4):
        editor.page.mouse.move(x + step, y)
        settle(editor.page)
    editor.page.mouse.up()
    assert camera_of(editor)["camera_x"] == pytest.approx(
        -2 * 3 / 12 / (min(box["width"], box["height"]) / 2), rel=0.02
    )


def test_a_place_on_a_rolled_sphere_follows_the_pointer(editor):
    start(editor, saved_field("v1_sphere", projection="perspective", rotation=90))
    box = canvas(editor).bounding_box()
    drag(editor.page, canvas(editor), (0.5, 0.5), (0.6, 0.5), steps=2)
    # The screen's right is the sphere's down.
    angle = torch.tensor(0.2 * box["width"] / min(box["width"], box["height"])).atan().item() / (torch.pi / 2)
    assert [camera_of(editor)[name] for name in ("camera_x", "camera_y")] == pytest.approx([0, -angle], abs=0.005)


def test_keys_steer_the_viewer_and_not_comfyui(editor):
    page = editor.page
    start(editor, saved_field("v1_disc"))
    editor.on_node("viewer", "app.canvas.selectNode(node)")
    canvas(editor).click()
    for key in ("ArrowRight", "ArrowRight", "+", "q", "Delete", "w"):
        page.keyboard.press(key)
    settle(page)
    assert page.evaluate("[app.graph.nodes.length, app.extensionManager.sidebarTab.activeSidebarTabId]") == [2, None]
    moved = {"projection": "auto", "camera_x": 0.2, "camera_y": 0, "rotation": 5, "zoom": 1.2}
    assert camera_of(editor) == pytest.approx(moved, abs=1e-5)
    editor.undo()
    assert camera_of(editor) == pytest.approx(moved | {"rotation": 0}, abs=1e-5)


def test_home_is_the_view_that_the_workflow_was_opened_with(editor):
    authored = {"projection": "klein", "camera_x": 0.3, "camera_y": 0, "rotation": 10, "zoom": 2.35}
    editor.open(saved_field("v1_disc", **authored))
    editor.load(editor.workflow())
    editor.look_at("viewer")
    editor.run()
    editor.view()
    for _ in range(2):
        drag(editor.page, canvas(editor), (0.5, 0.5), (0.6, 0.4), steps=1)
    editor.undo()
    editor.view()
    assert camera_of(editor) != authored
    editor.page.get_by_role("button", name="Home").click()
    assert camera_of(editor) == authored


def test_a_flight_starts_from_the_viewers_camera(editor):
    flight = node("EscherFieldFlight", field=["field", 0], seconds=0.1, fps=10, width=64)
    start(editor, saved_field("v1_disc", projection="klein", camera_x=0.6, rotation=40, zoom=1.5))
    editor.add({"flight": flight, "save": node("SaveVideo", video=["flight", 0])})
    assert editor.on_node("flight", "return node.findInputSlot('camera')") >= 0
    editor.set("flight", camera=["viewer", 0])
    seen = editor.view()
    editor.set("flight", width=seen.shape[2])
    with av.open(str(editor.run()[0])) as video:
        first = torch.from_numpy(next(video.decode(video=0)).to_ndarray(format="rgb24"))[None] / 255
    assert psnr(seen, first[:, : seen.shape[1], : seen.shape[2]]) > 28


def test_many_viewers_share_one_context_and_leave_nothing_behind(classic):
    editor = classic
    start(editor, plain_field(RED))
    others = [f"viewer {index}" for index in range(19)]
    editor.add({title: node("EscherFieldViewer", field=["field", 0]) for title in others})
    editor.run()
    result = editor.page.evaluate(
        """async (url) => {
            const { residentBytes } = await import(`${url}/viewer/streaming.mjs`);
            const { gpu } = await import(`${url}/viewer/gpu.mjs`);
            const [first, ...others] = app.graph.nodes.filter((node) => node.type === "EscherFieldViewer");
            const getContext = HTMLCanvasElement.prototype.getContext;
            let contexts = 0;
            HTMLCanvasElement.prototype.getContext = function (kind, ...rest) {
                contexts += kind.startsWith("webgl");
                return getContext.call(this, kind, ...rest);
            };
            // Small, since the GPU is emulated.
            const style = Object.assign(document.createElement("style"), { textContent: ".escher-viewer { max-width: 40px }" });
            document.head.append(style);
            const ready = () => document.querySelectorAll(".escher-viewer[data-state=ready]").length;
            const until = async (count) => {
                do for (let i = 0; i < 3; i++) await new Promise(requestAnimationFrame);
                while (ready() !== count);
            };
            for (const node of others) node.pos = [...first.pos];
            app.canvas.setDirty(true, true);
            await until(20);
            const during = residentBytes();
            others.forEach((node) => app.graph.remove(node));
            await until(1);
            const before = residentBytes();
            const field = app.graph.nodes.find((node) => node.title === "field");
            for (let i = 0; i < 30; i++) {
                const node = Object.assign(LiteGraph.createNode(first.type), { id: others[0].id, pos: [...first.pos] });
                app.graph.add(node);
                field.connect(0, node, 0);
                await until(2);
                app.graph.remove(node);
                await until(1);
            }
            const leaked = residentBytes() - before;
            app.graph.remove(first);
            await until(0);
            style.remove();
            HTMLCanvasElement.prototype.getContext = getContext;
            return { contexts, lost: gpu().gl.isContextLost(), grew: during > before, leaked, left: residentBytes() };
        }""",
        PACK_URL,
    )
    assert result == {"contexts": 0, "lost": False, "grew": True, "leaked": 0, "left": 0}
