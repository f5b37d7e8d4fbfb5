// The prompt that the open workflow would send, with reroutes, bypassed nodes and subgraphs resolved.
// The host's own graphToPrompt cannot be called on every edit: it makes some nodes capture and upload pictures.

import { app } from "../../../scripts/app.js";

const [MUTED, BYPASSED] = [2, 4];
const UNCOMPARED = Symbol("a value that changes on its way into the prompt");

export const rootGraph = () => app.rootGraph ?? app.graph;
export const isLink = Array.isArray;

// A place is a node, and the subgraph nodes that it lies in.
const idOf = ({ node, hosts }) => [...hosts, node].map(({ id }) => id).join(":");
const placesIn = (graph, hosts) =>
  graph.nodes.flatMap((node) => (node.isSubgraphNode?.() ? placesIn(node.subgraph, [...hosts, node]) : [{ node, hosts }]));
// Subgraph nodes and some virtual ones answer getInputLink with another link than their own.
const linkInto = (node, slot) => window.LGraphNode.prototype.getInputLink.call(node, slot);

/** What a link carries: {link: [id, slot]}, a {widget} that stands in for a node, or nothing. */
function origin(link, graph, hosts, seen = new Set()) {
  if (!link || seen.has(link)) return undefined;
  const follow = (...further) => origin(...further, seen.add(link));
  const slot = link.origin_slot;
  if (link.originIsIoNode) {
    const host = hosts.at(-1);
    const outer = linkInto(host, slot);
    return outer ? follow(outer, host.graph, hosts.slice(0, -1)) : { widget: host.getWidgetFromSlot(host.inputs[slot]) };
  }
  const node = graph.getNodeById(link.origin_id);
  if (!node || node.mode === MUTED) return undefined;
  if (node.mode === BYPASSED) {
    const through = [slot, ...node.inputs.keys()].find((i) => node.inputs[i]?.type === node.outputs[slot].type);
    return through === undefined ? undefined : follow(linkInto(node, through), graph, hosts);
  }
  if (node.isSubgraphNode?.()) return follow(node.subgraph.outputNode.slots[slot].getLinks()[0], node.subgraph, [...hosts, node]);
  if (node.type === "PrimitiveNode") return { widget: node.widgets?.[0] };
  if (node.isVirtualNode) return follow(node.getInputLink(slot), graph, hosts);
  return { link: [idOf({ node, hosts }), slot] };
}

export class Prompt {
  /** `onRead(widget)` hears of every widget that an answer depends on. */
  constructor(onRead) {
    Object.assign(this, { onRead, entries: new Map() });
    this.places = new Map(placesIn(rootGraph(), []).map((place) => [idOf(place), place]));
  }

  node(id) {
    return this.places.get(id)?.node;
  }

  type(id) {
    return this.node(id)?.comfyClass;
  }

  /** A node's `inputs`, each a value or a link; the `widgets` behind its values; and the names of those `given` from outside. */
  entry(id) {
    if (this.entries.has(id)) return this.entries.get(id);
    const { node, hosts } = this.places.get(id);
    const sent = (node.widgets ?? []).filter(({ name, options }) => name && options?.serialize !== false);
    const [widgets, links, given] = [Object.fromEntries(sent.map((widget) => [widget.name, widget])), {}, []];
    node.inputs?.forEach(({ name }, slot) => {
      const { link, widget } = origin(linkInto(node, slot), node.graph, hosts) ?? {};
      if (link) links[name] = link;
      if (widget) widgets[name] = widget;
      if (link || widget) given.push(name);
    });
    Object.values(widgets).forEach(this.onRead);
    const values = Object.entries(widgets).map(([name, { value }]) => [name, value instanceof Object ? UNCOMPARED : value]);
    this.entries.set(id, { inputs: { ...Object.fromEntries(values), ...links }, widgets, given });
    return this.entries.get(id);
  }

  inputs(id) {
    return this.entry(id).inputs;
  }

  /** The nodes that will run with an input of this name linked to a node. */
  users(id, name) {
    const runs = ({ node, hosts }) => [node, ...hosts].every(({ mode }) => mode !== MUTED && mode !== BYPASSED);
    const takers = [...this.places].filter(([, place]) => runs(place) && place.node.inputs?.some((input) => input.name === name));
    return takers.map(([user]) => user).filter((user) => isLink(this.inputs(user)[name]) && this.inputs(user)[name][0] === id);
  }

  /** How many inputs differ between a node and one of an `earlier` prompt: among `names`, or all, and all that feeds those. */
  changes(id, earlier, earlierId, names, seen = new Set()) {
    if (seen.has(`${id} ${earlierId}`)) return 0;
    seen.add(`${id} ${earlierId}`);
    if (earlier[earlierId]?.class_type !== this.type(id)) return 1;
    const [{ inputs, widgets }, before] = [this.entry(id), earlier[earlierId].inputs];
    let count = 0;
    for (const name of names ?? Object.keys({ ...inputs, ...before })) {
      const [now, then] = [inputs[name], before[name]];
      // Wildcards, comments and dates in a text are replaced as it is sent.
      const isRewritten = !isLink(now) && widgets[name]?.serializeValue && !/^[^{%/]+$/.test(String(now));
      if (now === UNCOMPARED || isRewritten) continue;
      if (isLink(now) && isLink(then) && now[1] === then[1]) count += this.changes(now[0], earlier, then[0], undefined, seen);
      else if ((now ?? "") !== (then ?? "")) count++;
    }
    return count;
  }
}
