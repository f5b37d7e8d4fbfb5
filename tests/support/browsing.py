"""Driving ComfyUI's frontend and our viewer in Chromium."""

import base64
import io
import os
import time
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from escher.hyperbolic.storage import load_field

from .hosting import ROOT, run
from .pictures import centres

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


def drag(page, locator, start, end, steps=4):
    """Between fractions of an element's box."""
    box = locator.bounding_box()
    (x0, y0), (x1, y1) = ((box["x"] + x * box["width"], box["y"] + y * box["height"]) for x, y in (start, end))
    page.mouse.move(x0, y0)
    page.mouse.down()
    page.mouse.move(x1, y1, steps=steps)
    page.mouse.up()


def pixels(canvas):
    """A canvas's own pixels, as an IMAGE."""
    content = base64.b64decode(canvas.evaluate("canvas => canvas.toDataURL()").partition(",")[2])
    return image_file(io.BytesIO(content))


def image_file(file):
    return torch.from_numpy(np.array(Image.open(file).convert("RGB")))[None] / 255


def settle(page):
    """Pointer moves arrive with one frame, panels hear of them in the next, and the viewer draws in the third."""
    page.evaluate("async () => { for (let i = 0; i < 3; i++) await new Promise(requestAnimationFrame); }")


def eventually(page, check, seconds=12):
    """Waits for assertions to hold, as files and messages arrive. Gives what `check` returns."""
    deadline = time.monotonic() + seconds
    while True:
        settle(page)
        try:
            return check()
        except AssertionError:
            if time.monotonic() > deadline:
                raise
            page.wait_for_timeout(100)


def viewer_picture(page):
    settle(page)
    page.locator(".escher-viewer[data-state=ready]").wait_for(timeout=120_000)
    return pixels(page.locator(".escher-viewer canvas"))


def fixture_field(name):
    return load_field(ROOT / "tests/hyperbolic/fixtures" / f"{name}.escher", 2**32)


def printed(field, camera, seen):
    """The print of a view at its size, over the viewer's checks where it is transparent."""
    height, width = seen.shape[1:3]
    image = run("EscherFieldRender", field=field, camera=camera, width=width, height=height)[0]
    if image.shape[-1] == 3:
        return image
    x, y = centres(height, width)
    return (0.6 + 0.2 * ((x // 8 + y // 8) % 2))[None, ..., None].lerp(image[..., :3], image[..., 3:])


def screenshot(page, name):
    """Kept for a person to look at, if ESCHER_SCREENSHOTS names a folder."""
    if folder := os.environ.get("ESCHER_SCREENSHOTS"):
        page.screenshot(path=Path(folder) / f"{name}.png")
