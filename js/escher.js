// The pack's one extension: a picker on the spiral nodes, the viewer, and a link to each saved file.

import { app } from "../../scripts/app.js";
import { addPanel, after, fileUrl, isFrame, setWidgets, startingPicture, users, watch, widgetValues } from "./graph.mjs";
import { CornerPicker } from "./picker/corners.mjs";
import { Picker } from "./picker/picker.mjs";
import { FAMILIES } from "./picker/spiral.mjs";
import { Viewer, element } from "./viewer/viewer.mjs";

const SQUARE = { width: 1, height: 1 };
const NOT_RUN = "Run the workflow to see the field here.";

function addPicker(node, Kind, height) {
  const picker = new Kind(node.comfyClass, (values) => {
    setWidgets(node, values);
    redraw();
  });
  picker.setPicture(SQUARE);
  addPanel(node, "picker", picker.element, 340, height);
  const redraw = watch(node, () => widgetValues(node), (values) => picker.show(values));
  const show = (picture) => {
    picker.setPicture(picture);
    picker.show(widgetValues(node));
  };
  let image;
  watch(node, () => users(node).map((user) => startingPicture(user)).find(Boolean) ?? SQUARE, (start) => {
    if (image) image.onload = null;
    if (start.url) image = Object.assign(new Image(), { onload: () => show(image), src: start.url });
    else show(start);
  });
  watch(node, () => users(node).some(isFrame), (framed) => {
    picker.note.textContent = framed ? "A frame will replace this centre and size." : "";
  });
}

function addViewer(node) {
  const short = (value) => Math.round(value * 1e4) / 1e4;
  const viewer = new Viewer(({ projection, x, y, rotation, zoom }) =>
    setWidgets(node, { projection, camera_x: short(x), camera_y: short(y), rotation: short(rotation), zoom: short(zoom) }),
  );
  viewer.say(NOT_RUN);
  addPanel(node, "viewer", viewer.element, 420, 400);
  watch(node, () => widgetValues(node), ({ projection, camera_x: x, camera_y: y, rotation, zoom }) =>
    viewer.look({ projection, x, y, rotation, zoom }),
  );
  // The workflow remembers the field's folder, which lasts until ComfyUI restarts.
  const open = (folder) => {
    const load = async (name) => {
      const reply = await fetch(fileUrl("temp", `escher/${folder}/${name}`));
      if (!reply.ok) throw new Error(NOT_RUN);
      return reply.blob();
    };
    if (folder && !(folder === shown && viewer.stream && !viewer.failure)) viewer.open(load).catch((error) => viewer.say(error.message));
    shown = folder;
  };
  let shown;
  watch(node, () => node.properties.escher_field ?? null, open);
  after(node, "onExecuted", (output) => open((node.properties.escher_field = output.escher_field[0])));
  after(node, "onRemoved", () => viewer.close());
}

function addSavedLink(node) {
  const link = element("a", "display:block;font:12px sans-serif;color:#8cf;overflow:hidden", { download: "" });
  addPanel(node, "saved", link, 260, 44);
  after(node, "onExecuted", ({ escher_saved: [path] }) => {
    Object.assign(link, { textContent: path, href: fileUrl("output", path.replace("output/", "")) });
  });
}

app.registerExtension({
  name: "Escher",
  nodeCreated(node) {
    if (Object.hasOwn(FAMILIES, node.comfyClass)) addPicker(node, Picker, 180);
    else if (node.comfyClass === "EscherFrame") addPicker(node, CornerPicker, 260);
    else if (node.comfyClass === "EscherFieldViewer") addViewer(node);
    else if (["EscherSaveField", "EscherExportViewer"].includes(node.comfyClass)) addSavedLink(node);
  },
});
