"""The exported page, opened from disk with the network off."""

import json
import math
from dataclasses import asdict
from itertools import islice

import pytest

from escher.hyperbolic.field import halvings, to_bytes
from escher.hyperbolic.painting.sampling import assembled
from escher.hyperbolic.viewing.cameras import Camera
from escher.hyperbolic.viewing.export import files, manifest
from support.browsing import (
    PACK_URL,
    drag,
    eventually,
    fixture_field,
    printed,
    screenshot,
    viewer_picture,
    watch_errors,
)
from support.hosting import run
from support.pictures import cut_out, photo, psnr

WIDTH, HEIGHT = 400, 300
HYPERBOLIC = [
    Camera("poincare"),
    Camera("klein", 0.5, -0.3, 30, 1.2),
    Camera("half_plane", -0.8, 0.4, -70),
    Camera("band", 0.3, 0.3, 10),
]
SPHERICAL = [
    Camera("equirectangular", 0.3, 0, 0),
    Camera("perspective", -1.3, -0.8, 20, 0.8),
    Camera("little_planet", 2, 0.2, 45, 0.7),
    Camera("ball", 0.4, -0.3, 10),
]
FLAT = [Camera(), Camera("flat", 100.3, -0.4, 30, 0.4)]
FAR = [Camera("poincare", 100, 0), Camera("poincare", 60, 80, 15), Camera("klein", -70.3, 71.1)]


def show(page, base, field, **settings):
    page.context.set_offline(True)
    page.set_viewport_size({"width": WIDTH, "height": HEIGHT})
    page.goto((base / run("EscherExportViewer", field=field, **settings)["escher_saved"][0]).as_uri())


def photo_tiling(**settings):
    return run("EscherTilingField", image=photo(), geometry=run("EscherTiling", **settings))


def laid(node, **settings):
    return run("EscherImageToField", image=photo(), layout=run(node, window_size=256, **settings)[0])


def cut_out_tiling():
    geometry, (image, mask) = run("EscherTiling", p=6, q=3, colours=3), cut_out()
    return run(
        "EscherTilingField",
        image=run("EscherTilingMotif", image=image, mask=mask, geometry=geometry)[0],
        geometry=geometry,
    )


CASES = {
    "disc": (lambda: fixture_field("v1_disc"), [Camera(zoom=3), *HYPERBOLIC[1:]]),
    "tiling": (lambda: photo_tiling(), HYPERBOLIC + FAR[1:2]),
    "colours": (lambda: photo_tiling(p=6, q=6, colours=3), FAR[:2]),
    "sphere": (lambda: fixture_field("v1_sphere"), SPHERICAL),
    "ball": (lambda: photo_tiling(p=3, q=3, colours=3), SPHERICAL[-1:]),
    "endless": (lambda: fixture_field("v2_endless"), FAR),
    "klein": (lambda: laid("EscherEndlessLayout", windows=24), FAR[1:2]),
    "tile": (lambda: laid("EscherFlatLayout", width=384, height=256), FLAT),
    "mural": (lambda: laid("EscherFlatLayout", width=500, height=300, wrap="none"), [Camera("flat", 0.5, 0.2, 20)]),
    "edited": (lambda: fixture_field("v2_mixed"), [Camera(zoom=2)]),
    "cut-out": (cut_out_tiling, FLAT),
}


@pytest.mark.parametrize("name", CASES)
def test_the_viewer_matches_the_renderer(page, base, name, figure):
    field, errors, scores = CASES[name][0](), watch_errors(page), []
    show(page, base, field, camera=CASES[name][1][0])
    for index, camera in enumerate(CASES[name][1]):
        if index:
            page.evaluate("camera => document.body.dataset.camera = JSON.stringify(camera)", asdict(camera))
            page.keyboard.press("Home")
        seen = viewer_picture(page)
        screenshot(page, f"{name}_{camera.projection}")
        scores.append(psnr(seen, printed(field, camera, seen)))
    figure(", ".join(f"{score:.1f} dB" for score in scores))
    assert min(scores) >= 35
    assert errors == []


@pytest.mark.parametrize("settings", [{"p": 6, "q": 6, "colours": 3}, {"q": 4, "symmetry": "tile", "colours": 3}])
def test_dragging_from_tile_to_tile_keeps_the_colours(page, base, settings):
    field = photo_tiling(**settings)
    show(page, base, field)
    viewer_picture(page)
    for _ in range(3):
        drag(page, page.locator("canvas"), (0.5, 0.5), (0.65, 0.5))
    each = 0.4 * field.space.rectangle[1] if field.space.rectangle else 2 * math.atanh(0.4)
    seen = viewer_picture(page)
    assert psnr(seen, printed(field, Camera(x=-3 * each), seen)) > 30


def test_a_title_is_shown_as_text_with_a_hint_and_nothing_is_downloaded(page, base):
    title, requests = "</title></script><script>window.broken = 1</script> \"円\" 'é' & ..", []
    page.on("request", lambda request: requests.append(request.url))
    field = fixture_field("v1_disc")
    show(page, base, field, title=title)
    viewer_picture(page)
    assert page.title() == title
    assert page.evaluate("window.broken") is None
    assert all(url.startswith(("file:", "data:")) for url in requests)
    assert any(window.is_repair for window in field.windows)
    assert "Repairs" not in page.inner_text("body")
    assert title in page.inner_text("body") and "arrow keys" in page.inner_text("body")


def test_the_pointer_a_pinch_and_the_keys_steer_and_home_is_the_authors_view(page, base):
    field = fixture_field("v1_disc")

    def sees(**camera):
        """Input reaches the page at its own pace, so the view is given time to arrive."""
        expected = run("EscherFieldRender", field=field, width=WIDTH, height=HEIGHT, **camera)[0]

        def check():
            assert psnr(viewer_picture(page), expected) >= 35

        eventually(page, check)

    show(page, base, field, camera=Camera(x=0.2, zoom=1.5))
    sees(camera_x=0.2, zoom=1.5)
    drag(page, page.locator("canvas"), (0.5, 0.5), (0.6, 0.5))
    sees(camera_x=0.2 - 2 * math.atanh(0.2 * WIDTH / HEIGHT / 1.5), zoom=1.5)
    page.get_by_role("button", name="Home").click()
    sees(camera_x=0.2, zoom=1.5)
    touch = page.context.new_cdp_session(page)
    for kind, apart in (("touchStart", 50), ("touchMove", 75), ("touchMove", 100), ("touchEnd", 0)):
        points = [{"x": WIDTH / 2 + side * apart, "y": HEIGHT / 2} for side in (-1, 1) if apart]
        touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
    sees(camera_x=0.2, zoom=1.5 * 201 / 101)
    for key in ("0", "ArrowDown", "+"):
        page.keyboard.press(key)
    sees(camera_y=0.1, zoom=1.2)
    page.keyboard.press("Home")
    sees(camera_x=0.2, zoom=1.5)


def test_531_windows_stream_within_the_budget(page, server, figure):
    layout = run("EscherDiscLayout", radius=4.8)[0]
    levels = halvings(to_bytes(photo(size=(1024, 1024))[0].movedim(-1, 0).contiguous()))
    field = assembled(layout, [levels] * layout.count, 16)
    # All windows have one picture, so the first one's files serve for all.
    for name, content in islice(files(field, lambda: None), 3):
        (server.base / "input" / f"window{name[1:]}").write_bytes(content)
    page.goto(f"{server.url}/queue")
    result = page.evaluate(
        """async ([url, manifest]) => {
            const { gpu } = await import(`${url}/viewer/gpu.mjs`);
            const { BUDGET, Stream, residentBytes } = await import(`${url}/viewer/streaming.mjs`);
            const { cameraFrame } = await import(`${url}/viewer/surface.mjs`);
            const [field, blobs] = [JSON.parse(manifest), {}];
            let [loaded, first, peak, failed, arrived] = [0, null, 0, false];
            const load = async (name) => {
                const file = name.replace(/^\\d+/, "window");
                const blob = await (blobs[file] ??= fetch(`/view?type=input&filename=${file}`).then((reply) => reply.blob()));
                loaded += name.endsWith("weight.png");
                return blob;
            };
            const stream = new Stream(field, load, (error) => {
                [peak, failed] = [Math.max(peak, residentBytes()), failed || Boolean(error)];
                if (first === null || !stream.busy) arrived();
            });
            const view = { projection: "poincare", zoom: 1, width: 1400, height: 950 };
            for (const [x, y] of [[0, 0], [3, 0], [0, 3], [-3, 0], [0, -3]]) {
                const camera = cameraFrame(field, { x, y, rotation: 0 });
                for (;;) {
                    const layers = stream.layers(view, camera);
                    if (layers.length && first === null) {
                        gpu().draw(field, view, camera, layers);
                        first = loaded;
                    }
                    if (!stream.busy) break;
                    await new Promise((resolve) => (arrived = resolve));
                }
            }
            return { first, loaded, peak, budget: BUDGET, failed: failed || gpu().gl.getError() > 0 };
        }""",
        [PACK_URL, json.dumps(manifest(field))],
    )
    count = len(field.windows)
    figure(f"{count} windows: first picture after {result['first']}; textures peak at {result['peak'] / 2**20:.0f} MiB")
    assert result["loaded"] >= count >= 531
    assert result["first"] < count / 4
    assert result["peak"] <= result["budget"]
    assert not result["failed"]
