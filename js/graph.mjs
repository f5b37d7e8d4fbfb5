// Contact with ComfyUI's graph: widgets, panels on nodes, and what a node is connected to.

import { api } from "../../scripts/api.js";

const POLL_MS = 200;
const MARGINS = 24;

export const fileUrl = (type, path) => {
  const cut = path.lastIndexOf("/");
  return api.apiURL(`/view?${new URLSearchParams({ filename: path.slice(cut + 1), subfolder: path.slice(0, Math.max(cut, 0)), type })}`);
};

export const widgetValues = (node) => Object.fromEntries((node.widgets ?? []).map(({ name, value }) => [name, value]));

export function setWidgets(node, values) {
  for (const widget of node.widgets) {
    if (!(widget.name in values) || widget.value === values[widget.name]) continue;
    widget.value = values[widget.name];
    widget.callback?.(widget.value);
  }
  node.graph?.setDirtyCanvas(true);
}

/** Calls `listener` after one of this node's own hooks, leaving every other node alone. */
export function after(node, hook, listener) {
  const earlier = node[hook];
  node[hook] = function (...args) {
    const result = earlier?.apply(this, args);
    listener(...args);
    return result;
  };
}

/** Puts an element on a node. It is never saved in the workflow or sent with the prompt. */
export function addPanel(node, name, element, width, height) {
  element.dataset.captureWheel = "true";
  element.style.minHeight = `${height - MARGINS}px`; // the older Vue renderer ignores getMinHeight
  const widget = node.addDOMWidget(name, name, element, { serialize: false, hideOnZoom: false, getMinHeight: () => height });
  widget.serialize = false;
  node.setSize([Math.max(node.size[0], width), node.computeSize()[1]]);
}

/**
 * Calls `listener` whenever `read()` changes while the node is in a graph, and returns a way to check at once.
 * Typing, undo, loading and rewiring announce themselves differently in each renderer, so this polls.
 */
export function watch(node, read, listener) {
  let last, timer;
  const check = () => {
    const value = read();
    const key = JSON.stringify(value);
    if (key === last) return;
    last = key;
    listener(value);
  };
  after(node, "onAdded", () => (timer ??= setInterval(check, POLL_MS)));
  after(node, "onRemoved", () => (timer = void clearInterval(timer)));
  return check;
}

export const isFrame = (node) => ["EscherFrameFromMask", "EscherFrame"].includes(node.comfyClass);

/** The nodes that take this geometry, directly or through a frame. */
export function users(node) {
  const direct = node.graph ? (node.getOutputNodes(0) ?? []) : [];
  return direct.flatMap((user) => (isFrame(user) ? [user, ...users(user)] : [user]));
}

/** The picture that a user of the geometry starts from, as {url}, or else its {width, height}. */
export function startingPicture(node, depth = 0) {
  const { image, width, height } = widgetValues(node);
  if (node.comfyClass === "LoadImage" && image) {
    const [, path, type] = String(image).match(/^(.*?)(?: \[(\w+)\])?$/);
    return { url: fileUrl(type ?? "input", path) };
  }
  if (node.comfyClass?.startsWith("Empty") && width && height) return { width, height };
  const slot = node.inputs?.findIndex(({ name }) => ["image", "pixels", "samples", "latent_image"].includes(name));
  const earlier = slot >= 0 && depth < 12 && node.getInputNode(slot);
  return earlier ? startingPicture(earlier, depth + 1) : null;
}
