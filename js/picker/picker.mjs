// Panes with handles on a picture. Dragging a handle sets the node's widgets.

import { clamp, element, fractionsOn } from "../viewer/elements.mjs";
import { SIDE } from "./pictures.mjs";

const GRAB = 0.07; // of the pane's longer side
export const rounded = (value, low, high) => Math.round(clamp(value, low, high) * 1000) / 1000;

/** Sizes a pane for some ImageData, and draws it. */
export function fill(pen, pixels) {
  Object.assign(pen.canvas, { width: pixels.width, height: pixels.height });
  Object.assign(pen, { strokeStyle: "#fff", fillStyle: "#ff9632", lineWidth: 2 });
  pen.putImageData(pixels, 0, 0);
}

/**
 * A kind of picker has `titles` for its panes, and two methods. `draw(pens)` draws all but the handles.
 * `handles(pane)` lists {x, y, square, moved(x, y)}, in fractions of the pane; `moved` gives widget values.
 */
export class Picker {
  static margin = 0; // how near a handle may come to the picture's edge

  /** `onChange(values)` receives the widget values that a drag sets. */
  constructor(type, onChange) {
    Object.assign(this, { type, onChange });
    const { titles } = this.constructor;
    this.panes = titles.map((title) => element("canvas", "width:100%;height:100%;object-fit:contain;touch-action:none;cursor:crosshair", { title }));
    this.note = element("div", "min-height:14px;font:11px/14px sans-serif;color:var(--input-text,#ddd);text-align:center");
    const row = element("div", "display:grid;gap:4px;grid:minmax(0,1fr)/auto-flow minmax(0,1fr)", {}, ...this.panes);
    const column = element("div", "position:absolute;inset:0;display:grid;grid:minmax(0,1fr) auto/100%", {}, row, this.note);
    this.element = element("div", "position:relative;width:100%;height:100%", { className: "escher-picker" }, column);
    this.panes.forEach((pane, index) => this.listen(pane, index));
  }

  /**
   * A scene has the node's `settings`; the names of those that are `given` by something else, and of those that are
   * `unknown` until a run; a `picture`; and a `note` on it.
   * For a spiral it may also have an `obstacle` to a preview, the result's `shape`, whether it `hasEyes` and `isFramed`,
   * and what a run made: the `result`, and the picture `framed`, with its `centre`.
   */
  show(scene) {
    const { picture, result, framed, ...plain } = scene;
    const parts = [picture, result, framed, JSON.stringify(plain)];
    if (parts.every((part, i) => part === this.parts?.[i])) return;
    Object.assign(this, { scene, parts });
    const pens = this.panes.map((pane) => pane.getContext("2d"));
    this.draw(pens);
    this.note.textContent = this.caption();
    pens.forEach((pen, pane) => {
      const { width, height } = pen.canvas;
      for (const { x, y, square } of this.movable(pane)) {
        pen.beginPath();
        if (square) pen.rect(x * width - 6, y * height - 6, 12, 12);
        else pen.arc(x * width, y * height, 6, 0, 2 * Math.PI);
        pen.fill();
        pen.stroke();
      }
    });
  }

  caption() {
    const { unknown, note } = this.scene;
    return unknown.length ? `Another node sets ${unknown.join(", ")}. Run the workflow to see it.` : note;
  }

  movable(pane) {
    return this.handles(pane).filter(({ x, y, moved }) => Object.keys(moved(x, y)).some((name) => !this.scene.given.includes(name)));
  }

  listen(pane, index) {
    let held = null;
    pane.onpointerdown = (event) => {
      event.stopPropagation();
      const [x, y] = fractionsOn(pane, event);
      const away = (handle) => Math.hypot((handle.x - x) * pane.width, (handle.y - y) * pane.height) / SIDE;
      held = this.movable(index).sort((a, b) => away(a) - away(b)).find((handle) => away(handle) < GRAB);
      pane.setPointerCapture(event.pointerId);
    };
    pane.onpointermove = (event) => {
      if (!held) return;
      event.stopPropagation();
      const { margin } = this.constructor;
      const values = held.moved(...fractionsOn(pane, event).map((value) => rounded(value, margin, 1 - margin)));
      this.onChange(Object.fromEntries(Object.entries(values).filter(([name]) => !this.scene.given.includes(name))));
    };
    pane.onpointerup = pane.onpointercancel = () => (held = null);
  }
}
