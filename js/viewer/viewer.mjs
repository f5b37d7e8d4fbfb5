// The viewer's element and its controls. It knows nothing of ComfyUI, so the exported page uses it too.

import { gpu } from "./gpu.mjs";
import { pointAt, projectionsFor } from "./projections.mjs";
import { Stream } from "./streaming.mjs";
import { cameraFrame, dragged } from "./surface.mjs";

const HOME = { x: 0, y: 0, rotation: 0, zoom: 1 };
const LARGEST_SIDE = 2560;
const CONTROL = "font:12px sans-serif;color:#eee;background:#333c;border:1px solid #666;border-radius:4px;padding:3px 6px;cursor:pointer";
const clamp = (value, low, high) => Math.max(low, Math.min(high, value));

export function element(tag, style, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.style.cssText = style;
  made.append(...children);
  return made;
}

export class Viewer {
  /** `onMove(camera)` hears of every change that the user makes. */
  constructor(onMove = () => {}) {
    Object.assign(this, { onMove, camera: { projection: "auto", ...HOME }, pointers: new Map(), showRepairs: false });
    const button = (label, onclick) => element("button", CONTROL, { textContent: label, onclick });
    this.canvas = element("canvas", "position:absolute;inset:0;width:100%;height:100%;object-fit:contain;touch-action:none;cursor:grab");
    this.menu = element("select", CONTROL, { title: "Projection", onchange: () => this.move({ projection: this.menu.value }) });
    this.repairs = button("Repairs", () => {
      this.showRepairs = !this.showRepairs;
      this.invalidate();
    });
    this.status = element("div", "position:absolute;left:8px;right:8px;bottom:6px;font:12px sans-serif;color:#ddd;text-shadow:0 0 3px #000;pointer-events:none");
    this.bar = element("div", "position:absolute;left:6px;top:6px;display:none;gap:4px", {}, this.menu,
      button("Home", () => this.move(HOME)), this.repairs,
      button("Full screen", () => (document.fullscreenElement ? document.exitFullscreen() : this.element.requestFullscreen())));
    this.element = element("div", "position:relative;width:100%;height:100%;background:#000;outline:none",
      { className: "escher-viewer", tabIndex: 0 }, this.canvas, this.bar, this.status);
    this.listen();
    this.observer = new ResizeObserver(() => this.invalidate());
    this.observer.observe(this.element);
  }

  /** Shows the field whose files `load(name)` resolves to, as Blobs. */
  async open(load) {
    this.load = load;
    const field = JSON.parse(await (await load("field.json")).text());
    if (this.load !== load) return;
    this.stream?.close();
    this.failure = null;
    this.stream = new Stream(field, load, (error) => {
      this.failure ??= error;
      this.invalidate();
    });
    this.menu.replaceChildren(...projectionsFor(field.curvature).map((name) => new Option(name.replace("_", " "), name)));
    this.repairs.hidden = !field.windows.some((window) => window.isRepair);
    this.bar.style.display = "flex";
    this.invalidate();
  }

  close() {
    this.load = null;
    this.stream?.close();
    this.stream = null;
    this.observer.disconnect();
  }

  say(text) {
    this.status.textContent = text;
  }

  look(camera) {
    Object.assign(this.camera, camera);
    this.invalidate();
  }

  move(change) {
    this.look(change);
    this.onMove(this.camera);
  }

  get view() {
    const names = projectionsFor(this.stream.field.curvature);
    const projection = names.includes(this.camera.projection) ? this.camera.projection : names[0];
    let [width, height] = [this.element.clientWidth, this.element.clientHeight];
    if (projection === "equirectangular") [width, height] = [Math.min(width, 2 * height), Math.min(width / 2, height)];
    const scale = Math.min(devicePixelRatio, LARGEST_SIDE / Math.max(width, height));
    // At a zoom of 1, a flat field's rectangle just fits.
    const { rectangle } = this.stream.field;
    const fit = rectangle ? Math.min(width / rectangle[0], height / rectangle[1]) / Math.min(width, height) : 1;
    return { projection, zoom: this.camera.zoom * fit, width: Math.round(width * scale), height: Math.round(height * scale) };
  }

  invalidate() {
    this.element.dataset.state = "drawing";
    this.frame ??= requestAnimationFrame(() => {
      this.frame = null;
      if (this.stream && !gpu().gl.isContextLost()) this.draw();
    });
  }

  draw() {
    const { view, stream, canvas } = this;
    if (!view.width || !view.height) return;
    const camera = cameraFrame(stream.field, this.camera);
    const layers = stream.layers(view, camera);
    if (canvas.width !== view.width || canvas.height !== view.height) Object.assign(canvas, { width: view.width, height: view.height });
    canvas.getContext("2d").drawImage(gpu().draw(stream.field, view, camera, layers, this.showRepairs), 0, 0);
    this.menu.value = view.projection;
    Object.assign(this.element.dataset, { state: stream.busy ? "loading" : "ready", windows: layers.length });
    this.say(this.failure?.message ?? (stream.busy ? "Loading…" : ""));
  }

  /** A pointer's position in the canvas's own pixels, however the graph is zoomed. */
  position({ clientX, clientY }) {
    const { canvas } = this;
    const { left, top, width, height } = canvas.getBoundingClientRect();
    const scale = Math.max(canvas.width / width, canvas.height / height);
    return [(clientX - left - width / 2) * scale + canvas.width / 2, (clientY - top - height / 2) * scale + canvas.height / 2];
  }

  zoomBy(factor) {
    this.move({ zoom: clamp(this.camera.zoom * factor, 0.1, 20) });
  }

  drag(from, to) {
    const { view, camera, stream } = this;
    if (stream.field.curvature <= 0) {
      const points = [from, to].map((position) => pointAt(view, ...position));
      // Near the rim a pixel is a long way, and the picture would leap.
      if (points.every((point) => point && point[2] < 30)) this.move(dragged(stream.field, camera, ...points));
      return;
    }
    const turns = (view.projection === "equirectangular" ? 2 : 1.27) / Math.min(view.width, view.height) / view.zoom;
    const x = camera.x - (to[0] - from[0]) * turns;
    this.move({ x: x - 4 * Math.round(x / 4), y: clamp(camera.y - (to[1] - from[1]) * turns, -1, 1) });
  }

  listen() {
    const { canvas, pointers } = this;
    canvas.onpointerdown = (event) => {
      event.stopPropagation();
      this.element.focus({ preventScroll: true });
      canvas.setPointerCapture(event.pointerId);
      pointers.set(event.pointerId, this.position(event));
    };
    canvas.onpointermove = (event) => {
      const [from, to] = [pointers.get(event.pointerId), this.position(event)];
      if (!from || !this.stream) return;
      event.stopPropagation();
      const other = [...pointers.values()].find((position) => position !== from);
      const apart = (position) => Math.hypot(position[0] - other[0], position[1] - other[1]) + 1;
      if (other) this.zoomBy(apart(to) / apart(from));
      else this.drag(from, to);
      pointers.set(event.pointerId, to);
    };
    canvas.onpointerup = canvas.onpointercancel = (event) => pointers.delete(event.pointerId);
    const wheel = (event) => {
      event.preventDefault();
      event.stopPropagation();
      this.zoomBy(Math.exp(-clamp(event.deltaY * (event.deltaMode ? 30 : 1), -200, 200) / 700));
    };
    canvas.addEventListener("wheel", wheel, { passive: false });
  }
}
