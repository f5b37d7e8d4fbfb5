"""The exported page, opened from disk with the network off."""

import pytest
import torch

from escher.hyperbolic.field import Field, Window, halvings, to_bytes
from escher.hyperbolic.painting.sampling import shares
from escher.hyperbolic.viewing.flight import Camera
from support.browsing import PACK_URL, drag, screenshot, viewer_picture, watch_errors
from support.hosting import run
from support.pictures import error, photo, psnr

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
]


def show(page, base, field, **settings):
    page.context.set_offline(True)
    page.set_viewport_size({"width": 640, "height": 480})
    page.goto((base / run("EscherExportViewer", field=field, **settings)["escher_saved"][0]).as_uri())


@pytest.mark.parametrize("surface", ["disc", "tiling", "sphere"])
def test_the_viewer_matches_the_renderer(page, base, toy, disc, surface, figure):
    field, errors, scores = disc[1], watch_errors(page), []
    if surface == "tiling":
        field = run("EscherTilingField", image=photo(), geometry=run("EscherTiling"))
    if surface == "sphere":
        field = run("EscherFieldSampler", **toy, layout=run("EscherSphereLayout", window_size=256)[0], steps=12)
        field = run("EscherFieldRepair", **toy, field=field, steps=6)
    for camera in SPHERICAL if surface == "sphere" else HYPERBOLIC:
        show(page, base, field, camera=camera)
        seen = viewer_picture(page)
        screenshot(page, f"{surface}_{camera.projection}")
        scores.append(
            psnr(
                seen, run("EscherFieldRender", field=field, camera=camera, width=seen.shape[2], height=seen.shape[1])[0]
            )
        )
    figure(", ".join(f"{score:.1f} dB" for score in scores))
    assert min(scores) >= 30
    assert errors == []


def test_a_title_stays_text_and_nothing_is_downloaded(page, base, disc):
    title, requests = "</title></script><script>window.broken = 1</script> \"円\" 'é' & ..", []
    page.on("request", lambda request: requests.append(request.url))
    show(page, base, disc[1], title=title)
    plain = viewer_picture(page)
    assert page.title() == title
    assert page.evaluate("window.broken") is None
    assert all(url.startswith(("file:", "data:")) for url in requests)
    page.get_by_role("button", name="Repairs").click()
    assert error(viewer_picture(page), plain) > 0.01


def test_a_dragged_place_follows_the_pointer_and_a_pinch_zooms(page, base, disc):
    show(page, base, disc[1])
    home = viewer_picture(page)
    drag(page, page.locator("canvas"), (0.5, 0.5), (0.6, 0.5))
    distance = 2 * torch.tensor(64 / 240).atanh().item()
    assert (
        psnr(
            viewer_picture(page), run("EscherFieldRender", field=disc[1], camera_x=-distance, width=640, height=480)[0]
        )
        > 30
    )
    page.get_by_role("button", name="Home").click()
    assert error(viewer_picture(page), home) < 0.002
    touch = page.context.new_cdp_session(page)
    for kind, apart in (("touchStart", 50), ("touchMove", 75), ("touchMove", 100)):
        touch.send(
            "Input.dispatchTouchEvent",
            {"type": kind, "touchPoints": [{"x": 320 + side * apart, "y": 240} for side in (-1, 1)]},
        )
    assert (
        psnr(viewer_picture(page), run("EscherFieldRender", field=disc[1], zoom=201 / 101, width=640, height=480)[0])
        > 30
    )


def test_531_windows_stream_within_the_budget(page, server, figure):
    from escher.hyperbolic.viewing.export import write_folder

    layout = run("EscherDiscLayout", radius=4.8)[0]
    cover, levels = layout.cover, halvings(to_bytes(photo(size=(1024, 1024))[0].movedim(-1, 0).contiguous()))
    windows = [
        Window(frame, cover.half_width, levels, to_bytes(shares(cover, i, 16))) for i, frame in enumerate(cover.frames)
    ]
    folder = write_folder(Field(layout.surface, layout.radius, tuple(windows)), server.base / "temp", lambda: None)
    page.goto(f"{server.url}/queue")
    result = page.evaluate(
        """async ([url, folder]) => {
            const { Viewer } = await import(`${url}/viewer/viewer.mjs`);
            const { BUDGET, residentBytes } = await import(`${url}/viewer/streaming.mjs`);
            const viewer = new Viewer();
            viewer.element.style.cssText = "position:fixed;inset:0";
            document.body.replaceChildren(viewer.element);
            let [loaded, first, peak] = [0, null, 0];
            await viewer.open(async (name) => {
                const blob = await (await fetch(`/view?type=temp&subfolder=${folder}&filename=${name}`)).blob();
                loaded += name.endsWith("weight.png");
                return blob;
            });
            for (const [x, y] of [[0, 0], [3, 0], [0, 3], [-3, 0], [0, -3]]) {
                viewer.look({ x, y });
                do {
                    await new Promise(requestAnimationFrame);
                    if (viewer.element.dataset.windows > 0) first ??= loaded;
                    peak = Math.max(peak, residentBytes());
                } while (viewer.element.dataset.state !== "ready");
            }
            return { first, peak, budget: BUDGET, failed: Boolean(viewer.failure) };
        }""",
        [PACK_URL, folder.name],
    )
    screenshot(page, "many_windows")
    figure(
        f"{len(windows)} windows: first picture after {result['first']}; textures peak at {result['peak'] / 2**20:.0f} MiB"
    )
    assert len(windows) >= 531
    assert result["first"] < len(windows) / 4
    assert result["peak"] <= result["budget"]
    assert not result["failed"]
