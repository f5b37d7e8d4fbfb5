// The viewer on its node: which field it shows, its camera's widgets, and the print that it frames.

import { addPanel, fileUrl, setWidgets } from "../host/panels.mjs";
import { reports, settingsOf, tabs, valueOf } from "../host/runs.mjs";
import { Viewer } from "../viewer/viewer.mjs";

const NOT_RUN = "Run the workflow to see the field here.";
const CHANGED = "This is the last run's field. The workflow has changed since.";
const WIDGETS = { projection: "projection", x: "camera_x", y: "camera_y", rotation: "rotation", zoom: "zoom" };
const PRINTERS = ["EscherFieldRender", "EscherFieldFlight"];

const cameraOf = (values) => Object.fromEntries(Object.entries(WIDGETS).map(([key, name]) => [key, values[name]]));
const short = (value) => (typeof value === "number" ? Math.round(value * 1e6) / 1e6 : value);

/** A node's widget values as its workflow was opened or last saved, if it was there. */
function authored(node) {
  const workflow = JSON.parse(tabs().activeWorkflow.originalContent ?? "{}");
  const graph = node.graph.isRootGraph ? workflow : workflow.definitions?.subgraphs?.find(({ id }) => id === node.graph.id);
  const values = graph?.nodes?.find(({ id, type }) => String(id) === String(node.id) && type === node.type)?.widgets_values;
  return values && Object.fromEntries(node.widgets.map(({ name }, i) => [name, values[i]]));
}

/** The settings of the first node that makes one picture through this camera; a still comes before a flight. */
function printer(prompt, id) {
  const users = PRINTERS.flatMap((type) => prompt.users(id, "camera").filter((user) => prompt.type(user) === type));
  return users.map((user) => settingsOf(prompt, user)).find(({ values }) => values.projection !== "cube");
}

function loader(folder) {
  return async (name) => {
    const reply = await fetch(fileUrl("temp", `escher/${folder}/${name}`));
    if (!reply.ok) throw new Error(NOT_RUN); // the folder lasts until ComfyUI restarts
    return reply.blob();
  };
}

export function addViewer(node) {
  const defaults = Object.fromEntries(node.widgets.map(({ name, value }) => [name, value]));
  const viewer = new Viewer({
    home: () => cameraOf(authored(node) ?? defaults),
    onMove: (camera) => setWidgets(node, Object.fromEntries(Object.entries(WIDGETS).map(([key, name]) => [name, short(camera[key])]))),
    offersRepairs: true,
  });
  let opened = {};
  const open = (report) => {
    const folder = valueOf(report);
    if (folder !== opened.folder || (viewer.failure && report.run !== opened.run)) {
      if (folder) viewer.open(loader(folder));
      else viewer.close();
    }
    opened = { folder, run: report?.run };
  };
  const update = (prompt, id) => {
    const [own, print] = [settingsOf(prompt, id), printer(prompt, id)];
    const { last } = reports(prompt, id, "escher_field", ["field"]);
    const unknown = [...own.unknown, ...(print?.unknown ?? []).filter((name) => ["projection", "width", "height"].includes(name))];
    const linked = unknown.length ? `Another node sets ${unknown.join(", ")}. Run the workflow to see the view.` : "";
    const { projection, width, height } = print?.values ?? {};
    open(last);
    viewer.show({
      camera: cameraOf(own.values),
      print: print ? { projection, width, height } : null,
      note: last ? linked || (last.changes() ? CHANGED : "") : NOT_RUN,
    });
  };
  addPanel(node, "viewer", { element: viewer.element, update, close: () => open(undefined) }, 420, 400);
}
