"""The pickers on their nodes, under the classic and the Vue renderer."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from comfy_server import node
from PIL import Image, ImageDraw

from escher.hyperbolic.motif import PROBES, region_mask
from support.browsing import PACK_URL, drag, eventually, image_file
from support.hosting import defaults, run
from support.pictures import FAMILIES, centres, error, photo, resized

RUN = "Run the workflow to see"
BYPASS = "Comfy.Canvas.ToggleSelectedNodes.Bypass"


def photo_spiral(name="example.png", **settings):
    return {
        "photo": node("LoadImage", image=name),
        "spiral": node("EscherConformal", **settings),
        "warp": node("EscherWarp", image=["photo", 0], geometry=["spiral", 0], width=128, height=128),
        "save": node("SaveImage", images=["warp", 0]),
    }


def difference(pane, picture):
    """Between two pictures of one shape, at a size where the handles hardly count."""
    assert pane.shape[2] / pane.shape[1] == pytest.approx(picture.shape[2] / picture.shape[1], rel=0.02)
    return error(resized(pane, (24, 24)), resized(picture, (24, 24)))


def shows(editor, *pictures, note=""):
    """The panes show these pictures, where they are not None, with a note that has these words or with none."""

    def check():
        *panes, said = editor.panes()
        for pane, picture in zip(panes, pictures, strict=False):
            assert picture is None or difference(pane, picture) < 0.025
        assert note in said if note else not said
        return panes

    return eventually(editor.page, check)


def move(editor, start, end, pane=0):
    """Drags between fractions of a square picture."""
    canvas = editor.panel(".escher-picker").locator("canvas").nth(pane)
    box = canvas.bounding_box()
    side = min(box["width"], box["height"])
    assert side > 110
    places = ((0.5 + (x - 0.5) * side / box["width"], 0.5 + (y - 0.5) * side / box["height"]) for x, y in (start, end))
    drag(editor.page, canvas, *places, steps=1)


def twist(image, size=(128, 128), **settings):
    return run("EscherWarp", image=image, geometry=run("EscherConformal", **settings), height=size[0], width=size[1])[0]


def test_what_is_dragged_after_an_undo_is_rendered(editor):
    editor.open(photo_spiral())
    editor.look_at("spiral")
    move(editor, (0.5, 0.5), (0.7, 0.3))
    editor.undo()
    move(editor, (0.625, 0.625), (0.7, 0.7))
    move(editor, (0.5, 0.5), (0.35, 0.6))
    values = {name: editor.values("spiral")[name] for name in ("inset_scale", "center_x", "center_y")}
    assert list(values.values()) == pytest.approx([0.4, 0.35, 0.6], abs=0.02)
    expected = twist(photo(), **values)
    shows(editor, photo(), expected)
    assert error(editor.rendered(), expected) < 0.004
    assert "picker" not in str(editor.page.evaluate("app.graphToPrompt()"))


def test_a_cropped_picture_is_shown_once_it_is_known(editor):
    top = editor.serial
    editor.open(photo_spiral() | {"crop": node("ImageCrop", image=["photo", 0], width=300, height=200, x=100, y=top)})
    editor.set("warp", image=["crop", 0], height=0)
    editor.look_at("spiral")
    assert difference(shows(editor, note=RUN)[0], photo()) > 0.1
    cropped = photo()[:, top : top + 200, 100:400]
    shows(editor, cropped, editor.rendered())
    assert not editor.on_node("warp", "return node.imgs?.length || app.nodeOutputs[node.id].images")
    editor.set("spiral", periods=-1)
    shows(editor, cropped, twist(cropped, (128, 192), periods=-1))
    editor.set("crop", x=0)
    shows(editor, cropped, note="last run's picture")


def test_the_picture_is_found_through_reroutes_bypassed_nodes_and_subgraphs(editor):
    ways = {
        "invert": node("ImageInvert", image=["photo", 0]),
        "image way": node("Reroute", value=["invert", 0]),
        "geometry way": node("Reroute", value=["spiral", 0]),
    }
    editor.open(photo_spiral(rotation=editor.serial) | ways)
    editor.set("warp", image=["image way", 0], geometry=["geometry way", 0])
    editor.command("invert", BYPASS)
    editor.command("warp", "Comfy.Graph.ConvertToSubgraph")
    editor.look_at("spiral")
    shows(editor, photo(), twist(photo(), rotation=editor.serial))
    editor.command("invert", BYPASS)
    shows(editor, 1 - photo(), editor.rendered())


def test_a_linked_value_is_previewed_only_once_it_is_known(editor):
    sources = {"given": node("PrimitiveFloat", value=0.5), "computed": node("Half", number=0.2 + editor.serial / 500)}
    editor.open(photo_spiral(inset_scale=["given", 0]) | sources)
    editor.look_at("spiral")
    shows(editor, photo(), twist(photo(), inset_scale=0.5))
    editor.set("spiral", inset_scale=["computed", 0])
    assert shows(editor, photo(), note="Another node sets inset_scale")[1].mean() < 0.01
    shows(editor, photo(), editor.rendered())
    editor.set("spiral", periods=2)
    shows(editor, photo(), twist(photo(), inset_scale=0.1 + editor.serial / 1000, periods=2))


def test_the_preview_has_the_outputs_shape(editor):
    editor.open(photo_spiral(center_x=0.4))
    editor.set("warp", width=96, height=192)
    editor.look_at("spiral")
    shows(editor, photo(), twist(photo(), (192, 96), center_x=0.4))


def test_a_painted_frame_is_shown_as_it_was_used(editor):
    painted = Image.fromarray(photo(size=(128, 128))[0].mul(255).byte().numpy()).convert("RGBA")
    alpha = Image.new("L", painted.size, 255)
    alpha.paste(0, (42, 65, 82, 105))
    painted.putalpha(alpha)
    painted.save(editor.server.base / "input" / f"painted_{editor.serial}.png")
    editor.open(
        photo_spiral(zoom=1.1) | {"frame": node("EscherFrameFromMask", geometry=["spiral", 0], mask=["photo", 1])}
    )
    editor.set("warp", geometry=["frame", 0])
    editor.look_at("spiral")
    shows(editor, photo(), twist(photo(), zoom=1.1))  # nothing is painted yet
    editor.set("photo", image=f"painted_{editor.serial}.png")
    assert shows(editor, photo(), note="A frame sets the centre and size")[1].max() == 0
    plain, _ = shows(editor, None, editor.rendered())
    orange = (plain - resized(photo(size=(128, 128)), plain.shape[1:3]))[0].abs().amax(-1) > 0.15
    assert orange[150:232, 98:180].float().mean() > 0.6 and orange[:140].float().mean() < 0.02
    move(editor, (0.5, 0.5), (0.3, 0.3))
    assert editor.values("spiral")["center_x"] == 0.5


def test_a_samplers_picture_is_shown_after_its_run(editor):
    toy = {name: ["toy", slot] for name, slot in {"model": 0, "vae": 1, "positive": 2, "negative": 2}.items()}
    nodes = {
        "toy": node("EscherToy"),
        "spiral": node("EscherConformal"),
        "latent": node("EmptyLatentImage", width=192, height=128),
        "sampler": node(
            "EscherKSampler", **toy, seed=editor.serial * 2, steps=8, latent_image=["latent", 0], geometry=["spiral", 0]
        ),
        "save": node("SaveImage", images=["sampler", 2], filename_prefix="picture"),
        "stages": node("SaveImage", images=["sampler", 1], filename_prefix="stages"),
    }
    editor.open(nodes)
    editor.look_at("spiral")
    assert shows(editor, note=RUN)[0].shape[1:3] == (192, 288)
    result, *_, plain, _ = map(image_file, sorted(editor.run()))
    shows(editor, plain, result, note="last run's picture")  # the seed has moved on
    editor.set("spiral", periods=-1)
    shows(editor, plain, twist(plain, (128, 192), periods=-1), note="last run's picture")


def test_a_frames_corners_are_dragged_on_the_picture_that_is_used(editor):
    frame = {"frame": node("EscherFrame", geometry=["spiral", 0]), "invert": node("ImageInvert", image=["photo", 0])}
    editor.open(photo_spiral() | frame)
    editor.set("warp", geometry=["frame", 0], image=["invert", 0])
    editor.look_at("frame")
    move(editor, (0.62, 0.38), (0.7, 0.3))
    values = editor.values("frame")
    assert [values[key] for key in ("top_right_x", "top_right_y", "top_left_x")] == pytest.approx(
        [0.7, 0.3, 0.38], abs=0.02
    )
    editor.run()
    shows(editor, 1 - photo())


def test_a_tiling_shows_the_region_of_its_motif(editor):
    tiling = {"p": 5, "q": 4, "symmetry": "rotation"}
    nodes = {
        "photo": node("LoadImage", image="example.png"),
        "tiling": node("EscherTiling", **tiling),
        "motif": node("EscherTilingMotif", image=["photo", 0], geometry=["tiling", 0], scale=2, rotation=editor.serial),
    }
    editor.open(nodes)
    editor.look_at("tiling")
    shows(editor, note=RUN)
    editor.run()
    shows(
        editor,
        run(
            "EscherTilingMotif", image=photo(), geometry=run("EscherTiling", **tiling), scale=2, rotation=editor.serial
        )[1],
    )
    move(editor, (0.5 + 0.4 * 0.588, 0.5 - 0.4 * 0.809), (0.5, 0.25))
    assert editor.values("tiling")["tile_size"] == pytest.approx(0.5, abs=0.02)


@pytest.mark.parametrize("family", FAMILIES)
def test_the_pickers_preview_is_the_nodes_twist(open_editor, family):
    settings = {"center_x": 0.4, "center_y": 0.55, "periods": -2, "zoom": 1.3, "rotation": 40, "inset_scale": 0.3}
    if family == "EscherConformal":
        settings["keep_top"] = True
    theirs = open_editor.page.evaluate(
        """async ([url, type, settings]) => {
            const source = new ImageData(200, 150);
            for (let i = 0; i < 30000; i++) source.data.set([i % 200, i / 200 - 0.499, 0, 255], 4 * i);
            const { twisted } = await import(`${url}/picker/spiral.mjs`);
            return twisted(type, settings, source, { width: 90, height: 120 }).data.join();
        }""",
        [PACK_URL, family, defaults(family) | settings],
    )
    x, y, *_ = run(family, **settings).mapping("twist", (150, 200), (120, 90))(*centres(120, 90))[0]
    read = x.new_tensor(list(map(int, theirs.split(",")))).view(120, 90, 4)
    assert (((read[..., 0] + 0.5 - x).abs() < 1) & ((read[..., 1] + 0.5 - y).abs() < 1)).float().mean() > 0.99


@pytest.mark.parametrize("symmetry", ["rotation", "mirror", "tile"])
def test_the_pickers_region_is_the_tilings(open_editor, symmetry):
    for p, q in ((6, 4), (7, 3), (3, 12), (4, 4), (6, 3), (3, 3), (5, 3)):
        settings = {"p": p, "q": q, "symmetry": symmetry, "tile_size": 0.9}
        script = "async ([url, settings]) => (await import(`${url}/picker/region.mjs`)).regionOf(settings)"
        outline = (torch.tensor(open_editor.page.evaluate(script, [PACK_URL, settings])) + 1) * PROBES / 2 - 0.5
        drawn = Image.new("1", (PROBES, PROBES))
        ImageDraw.Draw(drawn).polygon(outline.round().flatten().tolist(), 1)
        wrong = (torch.tensor(np.array(drawn)) != region_mask(run("EscherTiling", **settings))).float()
        assert F.avg_pool2d(wrong[None], 3, 1).max() < 1  # only along the outline
