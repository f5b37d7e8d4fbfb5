"""Driving ComfyUI's frontend and our viewer in Chromium."""

import base64
import io
import os
from pathlib import Path

import numpy as np
import torch
from PIL import Image

PACK_URL = "/extensions/ComfyUI-Escher"
# The stock templates are not installed, and the host's own policy stops its look-ups of nodes and models online.
HOST_NOISE = ("/templates/index", "core workflow templates", "Content Security Policy")


def watch_errors(page):
    """A list that fills with the page's uncaught exceptions and console errors."""
    errors = []

    def console(note):
        text = f"{note.text} ({note.location['url']})"
        if note.type == "error" and not any(noise in text for noise in HOST_NOISE):
            errors.append(text)

    page.on("pageerror", lambda error: errors.append(error.stack or str(error)))
    page.on("console", console)
    return errors


def open_app(page, server):
    page.goto(server.url)
    page.wait_for_function("window.app?.extensionManager && window.app.graph?.nodes.length", timeout=120_000)
    page.wait_for_timeout(1500)
    page.keyboard.press("Escape")


def open_template(page, name):
    page.evaluate("app.extensionManager.command.execute('Comfy.BrowseTemplates')")
    page.get_by_role("dialog").get_by_text("ComfyUI-Escher").first.click()
    page.get_by_test_id(f"template-workflow-{name}").click()
    page.wait_for_function("name => app.extensionManager.workflow.activeWorkflow?.filename.startsWith(name)", arg=name)
    page.get_by_test_id(f"template-workflow-{name}").wait_for(state="detached")


def widgets(page, node_type):
    script = (
        "type => Object.fromEntries(app.graph.nodes.find(n => n.type === type).widgets.map(w => [w.name, w.value]))"
    )
    return page.evaluate(script, node_type)


def set_widgets(page, node_type, **values):
    script = """([type, values]) => {
        for (const w of app.graph.nodes.find(n => n.type === type).widgets) if (w.name in values) w.value = values[w.name];
    }"""
    page.evaluate(script, [node_type, values])
    page.wait_for_timeout(450)


def centre_on(page, node_type):
    page.evaluate(
        """type => {
            const node = app.graph.nodes.find(n => n.type === type);
            app.canvas.ds.scale = 1;
            app.canvas.ds.offset = [500 - node.pos[0], 150 - node.pos[1]];
            app.canvas.setDirty(true, true);
        }""",
        node_type,
    )
    page.wait_for_timeout(700)


def drag(page, locator, start, end):
    """Between fractions of an element's box."""
    box = locator.bounding_box()
    (x0, y0), (x1, y1) = ((box["x"] + x * box["width"], box["y"] + y * box["height"]) for x, y in (start, end))
    page.mouse.move(x0, y0)
    page.mouse.down()
    page.mouse.move(x1, y1, steps=4)
    page.mouse.up()


def pixels(canvas):
    """A canvas's own pixels, as an IMAGE."""
    content = base64.b64decode(canvas.evaluate("canvas => canvas.toDataURL()").partition(",")[2])
    return image_file(io.BytesIO(content))


def image_file(file):
    return torch.from_numpy(np.array(Image.open(file).convert("RGB")))[None] / 255


def viewer_picture(page):
    page.wait_for_timeout(100)
    # Pointer moves are delivered with the next frame, which a busy machine may delay for longer than that.
    page.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")
    page.locator(".escher-viewer[data-state=ready]").wait_for(timeout=120_000)
    return pixels(page.locator(".escher-viewer canvas"))


def screenshot(page, name):
    """Kept for a person to look at, if ESCHER_SCREENSHOTS names a folder."""
    if folder := os.environ.get("ESCHER_SCREENSHOTS"):
        page.screenshot(path=Path(folder) / f"{name}.png")
