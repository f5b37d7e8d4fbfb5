// The viewer's element. It knows nothing of ComfyUI, so the exported page uses it too.

import { HINT, ORIGIN, listen } from "./controls.mjs";
import { CONTROL, button, element } from "./elements.mjs";
import { gpu } from "./gpu.mjs";
import { projectionsFor, usualShape } from "./projections.mjs";
import { Stream } from "./streaming.mjs";
import { cameraFrame } from "./surface.mjs";

const LARGEST_SIDE = 2560;
const CAPTION = "position:absolute;font:12px sans-serif;color:#eee;background:#000a;border-radius:4px;padding:3px 6px;pointer-events:none";

const divisor = (a, b) => (b ? divisor(b, a % b) : a);

/** Whole sides of about this scale, in exactly the same proportion if that loses few pixels. */
function scaled(shape, scale) {
  const common = divisor(...shape);
  const exact = Math.floor(common * scale + 1e-6) / common;
  return shape.map((side) => Math.round(side * (exact > 0.95 * scale ? exact : scale)));
}

export class Viewer {
  /** `home()` gives the author's camera, and `onMove(camera)` hears of every change that the user makes. */
  constructor({ home, onMove = () => {}, offersRepairs = false }) {
    Object.assign(this, { home, onMove, offersRepairs, camera: { projection: "auto", ...ORIGIN }, print: null, note: "", showRepairs: false });
    this.canvas = element("canvas", "position:absolute;inset:0;margin:auto;outline-offset:-1px;display:none");
    this.stage = element("div", "position:absolute;inset:0;touch-action:none;cursor:grab", {}, this.canvas);
    const choose = () => {
      this.move({ projection: this.menu.value });
      this.element.focus({ preventScroll: true });
    };
    this.menu = element("select", CONTROL, { title: "Projection", onchange: choose });
    this.repairs = button("Repairs", () => {
      this.showRepairs = !this.showRepairs;
      this.invalidate();
    });
    this.bar = element("div", "position:absolute;left:6px;top:6px;display:none;gap:4px", {}, this.menu,
      button("Home", () => this.goHome()), button("Full screen", () => this.toggleFullScreen()));
    this.label = element("div", `${CAPTION};right:6px;top:7px;color:#ff9632`);
    this.status = element("div", `${CAPTION};left:6px;bottom:6px;margin-right:6px`);
    this.element = element("div", "position:relative;width:100%;height:100%;background:#181818;outline:none",
      { className: "escher-viewer", tabIndex: 0 }, this.stage, this.bar, this.label, this.status);
    listen(this);
    this.observer = new ResizeObserver(() => this.invalidate());
  }

  /** Shows the field whose files `load(name)` resolves to, as Blobs. Whatever goes wrong becomes the `failure`. */
  async open(load) {
    this.close();
    this.load = load;
    const changed = (error) => {
      this.failure ??= error;
      this.invalidate();
    };
    try {
      const field = JSON.parse(await (await load("field.json")).text());
      if (this.load !== load) return;
      this.stream = new Stream(field, load, changed);
      this.menu.replaceChildren(...projectionsFor(field.curvature).map((name) => new Option(name.replace("_", " "), name)));
      if (this.offersRepairs && field.windows.some((window) => window.isRepair)) this.bar.append(this.repairs);
      this.bar.style.display = "flex";
      this.observer.observe(this.element);
      changed();
    } catch (error) {
      if (this.load === load) changed(error);
    }
  }

  close() {
    this.stream?.close();
    this.load = this.stream = this.failure = null;
    this.observer.disconnect();
    this.repairs.remove();
    this.bar.style.display = "none";
    this.invalidate();
  }

  /**
   * Sets any of `camera`, a `note` to show, and the `print` to frame: the {projection, width, height} of a node that
   * takes the camera, whose height may be 0.
   */
  show(state) {
    if (Object.entries(state).every(([key, value]) => JSON.stringify(this[key]) === JSON.stringify(value))) return;
    Object.assign(this, state);
    this.invalidate();
  }

  move(change) {
    this.hasMoved = true;
    this.show({ camera: { ...this.camera, ...change } });
    this.onMove(this.camera);
  }

  goHome() {
    this.move(this.home());
  }

  toggleFullScreen() {
    if (document.fullscreenElement) document.exitFullscreen();
    else this.element.requestFullscreen();
  }

  /** What is drawn: as `chosen_camera` and `view_of` would have it in Python, but at the screen's resolution. */
  get view() {
    const { camera, print, stream: { field } } = this;
    const names = projectionsFor(field.curvature);
    const projection = [camera.projection, print?.projection].find((name) => names.includes(name)) ?? names[0];
    const room = [this.element.clientWidth, this.element.clientHeight];
    const isFramed = print || projection === "equirectangular";
    const shape = print?.height ? [print.width, print.height] : isFramed ? usualShape(field, projection, print?.width ?? 2) : room;
    const fit = Math.min(room[0] / shape[0], room[1] / shape[1]);
    const ratio = Math.min(devicePixelRatio, LARGEST_SIDE / Math.max(...shape) / fit);
    const [width, height] = scaled(shape, fit * ratio);
    // At a zoom of 1, a flat field's rectangle just fits.
    const { rectangle } = field;
    const zoom = camera.zoom * (rectangle ? Math.min(width / rectangle[0], height / rectangle[1]) / Math.min(width, height) : 1);
    return { projection, zoom, width, height, ratio, shape };
  }

  invalidate() {
    this.element.dataset.state = "drawing";
    this.request ??= requestAnimationFrame(() => {
      this.request = null;
      const { stream, load, failure, note } = this;
      if (!stream) this.element.dataset.state = load && !failure ? "loading" : "empty";
      else if (!gpu().gl.isContextLost()) this.draw();
      this.canvas.style.display = stream ? "" : "none";
      this.label.hidden = !(stream && this.print);
      const busy = this.element.dataset.state === "loading";
      this.status.textContent = failure?.message ?? (busy ? "Loading…" : note || (stream && !this.hasMoved ? HINT : ""));
      this.status.hidden = !this.status.textContent;
    });
  }

  draw() {
    const { view, stream, canvas } = this;
    const { width, height, ratio } = view;
    if (!(width > 0 && height > 0)) return;
    const camera = cameraFrame(stream.field, this.camera);
    const layers = stream.layers(view, camera);
    if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
    Object.assign(canvas.style, { width: `${width / ratio}px`, height: `${height / ratio}px`, outline: this.print ? "1px solid #ff9632" : "" });
    canvas.getContext("2d").drawImage(gpu().draw(stream.field, view, camera, layers, this.showRepairs), 0, 0);
    this.menu.value = view.projection;
    this.label.textContent = view.shape.join(" × ");
    Object.assign(this.element.dataset, { state: stream.busy ? "loading" : "ready", windows: layers.length });
  }
}
