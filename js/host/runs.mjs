// What our nodes reported in which run, from the host's queue, history and events. nodes/host/reporting.py sends it.
// app.nodeOutputs will not do: a reload empties it, and older frontends file a run under whichever tab is in front.

import { api } from "../../../scripts/api.js";
import { app } from "../../../scripts/app.js";
import { isLink, rootGraph } from "./prompt.mjs";

const KEPT = 100;
const RECENT = 4;
const [BEFORE_THIS_PAGE, ELSEWHERE] = [Symbol("an unknown tab"), Symbol("another page")];

const runs = new Map(); // by prompt id, the latest to report last: {prompt, workflow, tab, outputs}

export const tabs = () => app.extensionManager.workflow;

function runOf(id) {
  if (!runs.has(id)) runs.set(id, { outputs: {} });
  return runs.get(id);
}

function record(promptId, node, output) {
  if (!Object.keys(output ?? {}).some((key) => key.startsWith("escher_"))) return;
  const run = runOf(promptId);
  if (!run.outputs[node]) runs.delete(promptId);
  runs.set(promptId, run);
  run.outputs[node] = output;
}

/** `tabOf(workflow id, client id)` places the runs that are new. */
async function read(count, tabOf) {
  const get = async (route) => (await api.fetchApi(route)).json();
  // In this order, a run that ends meanwhile is in one or the other.
  const queue = await get("/queue");
  const history = Object.values(await get(`/history?max_items=${count}`));
  const listed = [...history.map(({ prompt }) => prompt), ...queue.queue_running, ...queue.queue_pending];
  for (const [, id, prompt, extra] of listed) {
    const [run, workflow] = [runOf(id), extra.extra_pnginfo?.workflow?.id];
    if (!run.prompt) Object.assign(run, { prompt, workflow, tab: tabOf(workflow, extra.client_id) });
  }
  for (const { prompt: [, id], outputs } of history) for (const entry of Object.entries(outputs)) record(id, ...entry);
  const current = new Set(listed.map(([, id]) => id));
  for (const [id, { outputs }] of runs) {
    if (!current.has(id) && (runs.size > KEPT + current.size || !Object.keys(outputs).length)) runs.delete(id);
  }
}

export function followRuns(onChange) {
  let reading = Promise.resolve();
  // While the server is away there is nothing to learn, and it announces its return with a status.
  const catchUp = (...options) => (reading = reading.then(() => read(...options)).then(onChange, console.warn));
  catchUp(KEPT, () => BEFORE_THIS_PAGE);
  api.addEventListener("status", ({ detail }) => {
    if (!detail) return;
    // A status follows at once when a run is queued. Tabs of one template share an id, so the one in front comes first.
    const [front, frontId] = [tabs().activeWorkflow, rootGraph().id];
    const tabWith = (id) => (id === frontId ? front : tabs().openWorkflows.find((tab) => tab.activeState?.id === id));
    catchUp(RECENT, (id, client) => (client === api.clientId && tabWith(id)) || ELSEWHERE);
  });
  api.addEventListener("executed", ({ detail }) => {
    record(detail.prompt_id, detail.node, detail.output);
    onChange();
  });
}

/**
 * Two reports under a key for a node, each {run, items, changes(names)} or undefined.
 * `exact` is the last with the inputs `names`, or all, as they are now. It may be from any tab or node, since the host
 * does not run again what it has cached.
 * `last` is the node's last in this tab. After a reload, or in a dropped PNG, it has none, and takes the one most like it.
 */
export function reports(prompt, id, key, names) {
  const found = [...runs.values()].reverse().flatMap((run) =>
    Object.entries(run.outputs)
      .filter(([node, output]) => output[key] && run.prompt?.[node]?.class_type === prompt.type(id))
      .map(([node, output]) => ({ run, node, items: output[key], changes: (some = names) => prompt.changes(id, run.prompt, node, some) })),
  );
  const its = found.filter(({ node }) => node === id);
  const own = its.find(({ run }) => run.tab === tabs().activeWorkflow);
  const exact = found.find((report) => !report.changes());
  const earlier = its.filter(({ run }) => run.tab === BEFORE_THIS_PAGE && run.workflow === rootGraph().id);
  const closest = () => earlier.map((report) => [report.changes(), report]).sort(([a], [b]) => a - b)[0]?.[1];
  return { exact, last: own ?? exact ?? closest() };
}

export const valueOf = (report) => report && JSON.parse(report.items[0]);

/** A node's widget `values` as it would run with them, the names that are `given` from outside, and those `unknown` until it runs. */
export function settingsOf(prompt, id) {
  const { inputs, widgets, given } = prompt.entry(id);
  const [values, unknown] = [{}, []];
  for (const [name, widget] of Object.entries(widgets)) {
    let value = inputs[name];
    if (isLink(value) && /^Primitive(Int|Float|Boolean|String)/.test(prompt.type(value[0]))) value = prompt.inputs(value[0]).value;
    if (isLink(value)) {
      const { exact, last } = reports(prompt, id, "escher_settings", [name]);
      if (!exact) unknown.push(name);
      value = valueOf(exact ?? last)?.[name] ?? widget.value;
    }
    values[name] = value;
  }
  return { values, given, unknown };
}
