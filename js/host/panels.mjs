// Panels on nodes. They hold no state: after any event, each is told to show what the workflow and its runs now say.

import { api } from "../../../scripts/api.js";
import { app } from "../../../scripts/app.js";
import { Prompt } from "./prompt.mjs";
import { followRuns, tabs } from "./runs.mjs";

const MARGINS = 24;

const panels = new WeakMap(); // by node
const heard = new WeakSet(); // widgets
let shown = new Set();
let isFollowing, request, hasUnrecordedEdit;

export const fileUrl = (type, path, options = {}) => {
  const cut = path.lastIndexOf("/");
  const query = { filename: path.slice(cut + 1), subfolder: path.slice(0, Math.max(cut, 0)), type, ...options };
  return api.apiURL(`/view?${new URLSearchParams(query)}`);
};

/** Calls `listener` after one of this object's own hooks. */
function after(owner, hook, listener) {
  const earlier = owner[hook];
  owner[hook] = function (...args) {
    const result = earlier?.apply(this, args);
    listener();
    return result;
  };
}

const descriptorOf = (object, key) => object && (Object.getOwnPropertyDescriptor(object, key) ?? descriptorOf(Object.getPrototypeOf(object), key));

/** Depending on the renderer and on who edits it, a widget's value is set, or its callback is called, or both. */
function hear(widget) {
  if (heard.has(widget)) return;
  heard.add(widget);
  after(widget, "callback", refresh);
  const descriptor = descriptorOf(widget, "value");
  if (!descriptor?.set || !descriptor.configurable) return;
  after(descriptor, "set", refresh);
  Object.defineProperty(widget, "value", descriptor);
}

/** After an undo or a change of tab, the older Vue renderer keeps the element of the node that had this id before. */
function remount(node, { element }) {
  if (node.graph !== app.canvas.graph) return;
  const mounted = document.querySelector(`[data-node-id="${CSS.escape(node.id)}"] [data-escher-panel]`);
  if (mounted && mounted !== element) mounted.replaceWith(element);
}

function update() {
  request = null;
  const [prompt, before] = [new Prompt(hear), shown];
  shown = new Set();
  for (const [id, { node }] of prompt.places) {
    const panel = panels.get(node);
    if (!panel || shown.has(panel)) continue; // a subgraph that is used twice shows its first use
    shown.add(panel);
    remount(node, panel);
    panel.update(prompt, id);
  }
  for (const panel of before) if (!shown.has(panel)) panel.close?.();
}

export function refresh() {
  if (isFollowing) request ??= requestAnimationFrame(update);
}

/** Nothing is listened to or fetched until a workflow has a panel. */
function follow() {
  isFollowing = true;
  followRuns(refresh);
  api.addEventListener("graphChanged", refresh);
  // The host looks for changes when a button is released, which is before a menu's command makes them.
  for (const type of ["click", "litegraph:set-graph"]) document.addEventListener(type, refresh, true);
  tabs().$onAction(({ name, after }) => name === "openWorkflow" && after(refresh));
}

/** The host records an undo step when a mouse button is released, but knows nothing of our keys, wheel and buttons. */
function recordEdit() {
  if (!hasUnrecordedEdit) return;
  hasUnrecordedEdit = false;
  app.canvas.emitBeforeChange();
  app.canvas.emitAfterChange();
}

export function setWidgets(node, values) {
  for (const widget of node.widgets) {
    if (!(widget.name in values) || widget.value === values[widget.name]) continue;
    widget.value = values[widget.name];
    widget.callback?.(widget.value);
    hasUnrecordedEdit = true;
  }
  node.graph?.setDirtyCanvas(true);
  refresh();
}

/**
 * Puts a panel {element, update(prompt, id), close()} on a node. It is never saved in the workflow or sent with the prompt.
 * It takes the node's spare height, unless it `isFixed`.
 */
export function addPanel(node, name, panel, width, height) {
  const { element } = panel;
  Object.assign(element.dataset, { escherPanel: name, captureWheel: "true" });
  element.style.minHeight = `${height - MARGINS}px`; // the older Vue renderer ignores getMinHeight
  for (const type of ["click", "change", "keyup", "pointerleave"]) element.addEventListener(type, recordEdit);
  // Older frontends round to the step, although our schemas ask them not to.
  for (const { options } of node.widgets ?? []) if (options.round) options.round = 0;
  const widget = node.addDOMWidget(name, name, element, { serialize: false, hideOnZoom: false, getMinHeight: () => height });
  widget.serialize = false;
  if (panel.isFixed) widget.computeSize = () => [width, height];
  node.setSize([Math.max(node.size[0], width), node.computeSize()[1]]);
  panels.set(node, panel);
  for (const hook of ["onAdded", "onRemoved", "onConnectionsChange"]) after(node, hook, refresh);
  if (!isFollowing) follow();
}
