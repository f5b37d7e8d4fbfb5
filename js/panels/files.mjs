// Files in and out: links to what a node saved, dates in its name, and field files from the artist's disk.

import { api } from "../../../scripts/api.js";
import { app } from "../../../scripts/app.js";
import { addPanel, fileUrl, setWidgets } from "../host/panels.mjs";
import { reports } from "../host/runs.mjs";
import { button, element } from "../viewer/elements.mjs";

export const LOADER = "EscherLoadField";
const SUFFIX = ".escher";
const LINK = "display:block;font:12px sans-serif;color:#8cf;white-space:nowrap;overflow:hidden;text-overflow:ellipsis";

export function addSaving(node, prefix) {
  prefix.serializeValue = () => window.comfyAPI.utils.applyTextReplacements(app, prefix.value);
  const list = element("div", "position:absolute;inset:0;overflow-y:auto");
  const link = (path) => element("a", LINK, { textContent: path, title: path, download: "", href: fileUrl("output", path.replace("output/", "")) });
  let listed;
  const update = (prompt, id) => {
    const paths = reports(prompt, id, "escher_saved").last?.items;
    if (paths !== listed) list.replaceChildren(...(paths ?? []).map(link));
    listed = paths;
  };
  addPanel(node, "saved", { element: element("div", "position:relative;height:100%", {}, list), update, isFixed: true }, 260, 44);
}

/** Resolves to the name under which Escher Load Field lists the file. */
async function upload(file) {
  const limit = api.getServerFeature("max_upload_size");
  const megabytes = (bytes) => `${Number((bytes / 2 ** 20).toPrecision(3))} MB`;
  const remedy = "Copy it into ComfyUI's input folder and press R";
  if (!file.name.endsWith(SUFFIX)) throw new Error(`${file.name} is not a field. Choose a ${SUFFIX} file from Escher Save Field.`);
  if (file.size >= limit) {
    throw new Error(`${file.name} is ${megabytes(file.size)}, and ComfyUI accepts uploads of up to ${megabytes(limit)}. ${remedy}, or start ComfyUI with a larger --max-upload-size.`);
  }
  const body = new FormData();
  body.append("image", file);
  const reply = await api.fetchApi("/upload/image", { method: "POST", body });
  if (reply.status === 413) throw new Error(`${file.name} is ${megabytes(file.size)}, which is more than this server accepts. ${remedy}.`);
  if (!reply.ok) throw new Error(`${file.name} was refused (${reply.status} ${reply.statusText}). ${remedy}.`);
  return `input/${(await reply.json()).name}`;
}

/** Uploads a file, and chooses it on the node that `target()` then gives. */
async function load(file, target) {
  try {
    const [name, node] = [await upload(file), target()];
    const { values } = node.widgets.find((widget) => widget.name === "file").options;
    if (!values.includes(name)) values.push(name);
    app.canvas.emitBeforeChange();
    setWidgets(node, { file: name });
    app.canvas.emitAfterChange();
  } catch (error) {
    app.extensionManager.toast.add({ severity: "error", summary: "The field was not uploaded", detail: error.message });
  }
}

export function addUploading(node) {
  const chooser = element("input", "display:none", { type: "file", accept: SUFFIX });
  chooser.onchange = () => {
    if (chooser.files.length) load(chooser.files[0], () => node);
    chooser.value = "";
  };
  const choose = button("Upload a field", () => chooser.click());
  addPanel(node, "upload", { element: element("div", "display:grid;align-content:start", {}, choose, chooser), update() {}, isFixed: true }, 260, 48);
}

/** A field file that is dropped on a Load Field node is chosen there. Anywhere else, it gets a node of its own. */
export function acceptDrops() {
  const drop = (event) => {
    const files = [...(event.dataTransfer?.files ?? [])].filter(({ name }) => name.endsWith(SUFFIX));
    if (!files.length) return;
    event.preventDefault();
    event.stopPropagation();
    const { graph } = app.canvas;
    const [x, y] = app.canvas.convertEventToCanvasOffset(event);
    const under = graph.getNodeOnPos(x, y);
    const added = (index) => {
      const node = window.LiteGraph.createNode(LOADER);
      node.pos = [x, y + index * (node.size[1] + 50)];
      graph.add(node);
      return node;
    };
    files.forEach((file, index) => load(file, () => (!index && under?.comfyClass === LOADER ? under : added(index))));
  };
  window.addEventListener("drop", drop, true);
}
