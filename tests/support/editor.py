"""ComfyUI's frontend as an artist uses it, on small workflows that a test describes."""

import base64
import uuid

from .browsing import eventually, image_file, open_app, pixels, screenshot, settle, viewer_picture, watch_errors

# Nodes are named by their titles. An input is a widget's value, or a link as [title, slot].
EDIT = """(nodes) => {
    const { graph } = app.canvas;
    const find = (title) => graph.nodes.find((node) => node.title === title);
    for (const [title, { class_type }] of Object.entries(nodes)) {
        if (find(title)) continue;
        graph.add(Object.assign(LiteGraph.createNode(class_type), { title, pos: [1500 * graph.nodes.length, 0] }));
    }
    for (const [title, { inputs }] of Object.entries(nodes)) {
        const node = find(title);
        for (const [name, value] of Object.entries(inputs)) {
            const widget = node.widgets?.find((widget) => widget.name === name);
            if (Array.isArray(value)) find(value[0]).connect(value[1], node, Math.max(node.findInputSlot(name), 0));
            else widget.value = value, widget.callback?.(value);
        }
    }
    app.extensionManager.workflow.activeWorkflow.changeTracker.checkState();
}"""
FIND = "app.canvas.graph.nodes.find((node) => node.title === title)"
TABS = "app.extensionManager.workflow"
TIDY = """async (vue) => {
    const { workflow: tabs, setting } = app.extensionManager;
    for (const tab of [...tabs.openWorkflows]) if (!tabs.isActive(tab)) await tabs.closeWorkflow(tab);
    await setting.set("Comfy.VueNodes.Enabled", vue);
}"""


class Editor:
    def __init__(self, page, server):
        self.page, self.server, self.errors = page, server, watch_errors(page)
        self.gate, self.looked_at, self.serial = server.base / "input" / "closed", None, 0
        page.on("dialog", lambda dialog: dialog.accept())
        open_app(page, server)

    def begin(self, vue):
        """`serial` sets a test's workflow apart from those that have run, whose results would rightly be shown."""
        self.vue, self.serial = vue, self.serial + 1
        self.errors.clear()
        self.server.request("/history", {"clear": True})
        self.is_fresh = True

    def end(self, name):
        screenshot(self.page, name)
        self.gate.unlink(missing_ok=True)
        self.page.evaluate("document.fullscreenElement && document.exitFullscreen()")
        self.page.keyboard.press("Escape")
        assert [error for error in self.errors if "extensions/ComfyUI-Escher" in error] == []

    def load(self, workflow):
        """In a tab of its own, whose name is returned."""
        name = uuid.uuid4().hex[:6]
        self.page.evaluate("([workflow, name]) => app.loadGraphData(workflow, true, true, name)", [workflow, name])
        return name

    def open(self, nodes):
        """In a new tab. A test's first closes those of the test before, and sets the renderer."""
        blank = {"id": str(uuid.uuid4()), "version": 0.4, "last_node_id": 0, "last_link_id": 0}
        name = self.load(blank | {"nodes": [], "links": [], "groups": [], "config": {}, "extra": {}})
        if self.is_fresh:
            self.is_fresh = False
            self.page.evaluate(TIDY, self.vue)
        self.add(nodes)
        return name

    def workflow(self):
        return self.page.evaluate("JSON.parse(JSON.stringify(app.graph.serialize()))")

    def add(self, nodes):
        self.page.evaluate(EDIT, nodes)

    def set(self, title, **inputs):
        self.add({title: {"inputs": inputs}})

    def on_node(self, title, script):
        return self.page.evaluate(f"(title) => {{ const node = {FIND}; {script} }}", title)

    def command(self, title, name):
        """One of the frontend's commands on a node, as if clicked in a menu."""
        self.on_node(title, "app.canvas.deselectAll(); app.canvas.selectNode(node)")
        self.page.evaluate("(name) => { app.extensionManager.command.execute(name); document.body.click(); }", name)
        settle(self.page)

    def values(self, title):
        return self.on_node(title, "return Object.fromEntries(node.widgets.map(({ name, value }) => [name, value]))")

    def look_at(self, title):
        """Brings a node into view. All others lie far to its sides."""
        self.looked_at = title
        script = "app.canvas.ds.scale = 1; app.canvas.ds.offset = [400 - node.pos[0], 140 - node.pos[1]];"
        self.on_node(title, script + "app.canvas.setDirty(true, true)")
        settle(self.page)
        if self.vue:
            self.page.locator(f"[data-node-id='{self.on_node(title, 'return node.id')}']").first.wait_for()

    def panel(self, selector):
        """The element, of a kind that several nodes may have, that is in view."""

        def found():
            boxes = [(each, each.bounding_box()) for each in self.page.locator(selector).all()]
            shown = [each for each, box in boxes if box and 0 <= box["x"] < self.page.viewport_size["width"]]
            assert len(shown) == 1, f"{len(shown)} of {selector} are in view"
            return shown[0]

        return eventually(self.page, found)

    def switch_to(self, name):
        self.page.locator(".workflow-tabs").get_by_text(name).click()
        self.page.wait_for_function(f"(name) => {TABS}.activeWorkflow.filename === name", arg=name)
        self.look_at(self.looked_at)

    def undo(self):
        steps = f"{TABS}.activeWorkflow.changeTracker"
        before = self.page.evaluate(f"{steps}.redoQueue.length")
        self.page.keyboard.press("Control+z")
        self.page.wait_for_function(f"{steps}.redoQueue.length > {before} && !{steps}._restoringState")
        settle(self.page)

    def reload(self):
        self.page.wait_for_timeout(1000)  # newer frontends store their drafts after a pause
        open_app(self.page, self.server)

    def queue(self):
        with self.page.expect_response(lambda r: r.url.endswith("/prompt") and r.request.method == "POST") as reply:
            self.page.evaluate("app.extensionManager.command.execute('Comfy.QueuePrompt')")
        assert reply.value.ok, reply.value.text()
        return reply.value.json()["prompt_id"]

    def run(self):
        """The files that a run saved."""
        outputs = self.server.wait(self.queue()).values()
        saved = [file for output in outputs for file in output.get("images", []) if file["type"] == "output"]
        return [self.server.base / "output" / file["subfolder"] / file["filename"] for file in saved]

    def rendered(self):
        (path,) = self.run()
        return image_file(path)

    def view(self):
        eventually(self.page, self._viewer_is_ready)
        return viewer_picture(self.page)

    def _viewer_is_ready(self):
        assert self.page.locator(".escher-viewer[data-state=ready]").count(), "the viewer shows no field"

    def panes(self):
        """The picker in view: its panes' pictures, and its note."""
        picker = self.panel(".escher-picker")
        return *map(pixels, picker.locator("canvas").all()), picker.inner_text().strip()

    def drop(self, path, x=900, y=500):
        self.page.evaluate(
            """([name, type, content, clientX, clientY]) => {
                const dataTransfer = new DataTransfer();
                dataTransfer.items.add(new File([Uint8Array.from(atob(content), (c) => c.charCodeAt(0))], name, { type }));
                const options = { dataTransfer, clientX, clientY, bubbles: true, cancelable: true };
                for (const kind of ["dragover", "drop"]) document.elementFromPoint(clientX, clientY).dispatchEvent(new DragEvent(kind, options));
            }""",
            [path.name, "image/png" * (path.suffix == ".png"), base64.b64encode(path.read_bytes()).decode(), x, y],
        )
