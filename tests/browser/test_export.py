"""The exported page, opened from disk with the network off."""

import math

import pytest
import torch

from escher.hyperbolic.field import halvings, to_bytes
from escher.hyperbolic.painting.sampling import assembled
from escher.hyperbolic.viewing.cameras import Camera
from support.browsing import PACK_URL, drag, screenshot, viewer_picture, watch_errors
from support.hosting import run
from support.measures import both_stages
from support.pictures import centres, cut_out, error, photo, psnr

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
    page.set_viewport_size({"width": 640, "height": 480})
    page.goto((base / run("EscherExportViewer", field=field, **settings)["escher_saved"][0]).as_uri())


def photo_tiling(**settings):
    return run("EscherTilingField", image=photo(), geometry=run("EscherTiling", **settings))


def sampled(toy, node, **settings):
    return both_stages(toy, run(node, window_size=256, **settings)[0], steps=8)[1]


def cut_out_tiling():
    geometry, (image, mask) = run("EscherTiling", p=6, q=3, colours=3), cut_out()
    return run(
        "EscherTilingField",
        image=run("EscherTilingMotif", image=image, mask=mask, geometry=geometry)[0],
        geometry=geometry,
    )


def edited(toy):
    """Transparent and opaque windows together."""
    field = run("EscherImageToField", image=photo(), layout=run("EscherSphereLayout", window_size=256)[0])
    return run("EscherFieldRepaint", **toy, field=field, mask=cut_out()[1].neg().add(1), steps=4)


CASES = {
    "disc": (lambda toy: sampled(toy, "EscherDiscLayout"), HYPERBOLIC),
    "tiling": (lambda toy: photo_tiling(), HYPERBOLIC + FAR[1:2]),
    "colours": (lambda toy: photo_tiling(p=6, q=6, colours=3), FAR[:2]),
    "sphere": (lambda toy: sampled(toy, "EscherSphereLayout"), SPHERICAL),
    "ball": (lambda toy: photo_tiling(p=3, q=3, colours=3), SPHERICAL[-1:]),
    "endless": (lambda toy: sampled(toy, "EscherEndlessLayout"), HYPERBOLIC + FAR),
    "klein": (lambda toy: sampled(toy, "EscherEndlessLayout", windows=24), FAR[1:2]),
    "tile": (lambda toy: sampled(toy, "EscherFlatLayout", width=384, height=256), FLAT),
    "mural": (
        lambda toy: sampled(toy, "EscherFlatLayout", width=500, height=300, wrap="none"),
        [Camera("flat", 0.5, 0.2, 20)],
    ),
    "edited": (edited, SPHERICAL[:1]),
    "cut-out": (lambda toy: cut_out_tiling(), FLAT),
}


def rendered(field, camera, seen):
    """The print of the same view, over the viewer's checks where it is transparent."""
    height, width = seen.shape[1:3]
    image = run("EscherFieldRender", field=field, camera=camera, width=width, height=height)[0]
    if image.shape[-1] == 3:
        return image
    x, y = centres(height, width)
    return (0.6 + 0.2 * ((x // 8 + y // 8) % 2))[None, ..., None].lerp(image[..., :3], image[..., 3:])


@pytest.mark.parametrize("name", CASES)
def test_the_viewer_matches_the_renderer(page, base, toy, name, figure):
    field, errors, scores = CASES[name][0](toy), watch_errors(page), []
    for camera in CASES[name][1]:
        show(page, base, field, camera=camera)
        seen = viewer_picture(page)
        screenshot(page, f"{name}_{camera.projection}")
        scores.append(psnr(seen, rendered(field, camera, seen)))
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
    assert psnr(seen, rendered(field, Camera(x=-3 * each), seen)) > 30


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
    levels = halvings(to_bytes(photo(size=(1024, 1024))[0].movedim(-1, 0).contiguous()))
    field = assembled(layout, [levels] * layout.count, 16)
    windows, folder = field.windows, write_folder(field, server.base / "temp", lambda: None)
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
