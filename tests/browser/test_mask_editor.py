"""A frame painted in ComfyUI's own Mask Editor, with its default brush."""

import torch
from comfy_server import node

from support.browsing import screenshot
from support.frames import framed, nested
from support.pictures import centres, photo


def test_a_frame_traced_with_the_default_brush_receives_the_copy(classic, figure):
    page = classic.page
    nodes = {
        "photo": node("LoadImage", image="example.png"),
        "spiral": node("EscherConformal", periods=0),
        "frame": node("EscherFrameFromMask", geometry=["spiral", 0], mask=["photo", 1]),
        "warp": node("EscherWarp", image=["photo", 0], geometry=["frame", 0], feather=0.02),
        "save": node("SaveImage", images=["warp", 0]),
    }
    classic.open(nodes)
    classic.look_at("photo")
    page.wait_for_function("app.graph.nodes.find(n => n.type === 'LoadImage').imgs?.length")
    page.evaluate("""() => {
        app.canvas.selectNode(app.graph.nodes.find(n => n.type === 'LoadImage'));
        app.extensionManager.command.execute('Comfy.MaskEditor.OpenMaskEditor');
    }""")
    canvas = page.locator("#maskEditorCanvasContainer canvas").first
    canvas.wait_for()
    page.wait_for_timeout(2000)
    box = canvas.bounding_box()

    def stroke(*points):
        first, *rest = ((box["x"] + x / 512 * box["width"], box["y"] + y / 512 * box["height"]) for x, y in points)
        page.mouse.move(*first)
        page.mouse.down()
        for point in rest:
            page.mouse.move(*point, steps=10)
        page.mouse.up()

    stroke((180, 270), (320, 270), (320, 410), (180, 410), (180, 270))
    stroke((60, 60), (62, 61))
    screenshot(page, "mask_editor")
    page.get_by_role("button", name="Save").last.click()
    canvas.wait_for(state="detached")
    page.wait_for_function("app.graph.nodes.find(n => n.type === 'LoadImage').widgets[0].value.includes('clipspace')")
    classic.look_at("spiral")
    page.get_by_text("A frame sets the centre and size").wait_for()
    result = classic.rendered()

    x, y = centres(512, 512)
    inside = torch.maximum((x - 250).abs(), (y - 340).abs())
    clean = nested(photo(), framed(inside < 80, 0), feather=0.02)
    likeness = float(torch.corrcoef(torch.stack([v[0][inside < 70].flatten() for v in (result, clean)]))[0, 1])
    figure(f"correlation with the clean frame's copy {likeness:.2f}")
    assert likeness > 0.8
    assert (result - photo())[0][(inside > 90) & (torch.hypot(x - 60, y - 60) > 20)].abs().max() < 0.01
