// Two panes: the untwisted picture with its inset, and the spiral. Dragging a handle sets the node's widgets.

import { element } from "../viewer/viewer.mjs";
import { polesOf, twisted } from "./spiral.mjs";

const SIDE = 288;
const GRAB = 0.07; // of the pane's longer side
const rounded = (value, low, high) => Math.round(Math.max(low, Math.min(high, value)) * 1000) / 1000;

/** A framed grid, for when the graph has no picture to show. */
function drawPlaceholder(pen, width, height) {
  for (let i = 0; i < 64; i++) {
    const [column, row] = [i % 8, i >> 3];
    pen.fillStyle = `hsl(${190 + column * 20} 45% ${(column + row) % 2 ? 30 + row * 3 : 58 + row * 3}%)`;
    pen.fillRect((column * width) / 8, (row * height) / 8, width / 8 + 1, height / 8 + 1);
  }
  Object.assign(pen, { strokeStyle: "#f4e3b2", lineWidth: 14 });
  pen.strokeRect(0, 0, width, height);
}

export class Picker {
  static titles = ["Drag the dot to move the centre, and the square to size the inner copy", "The spiral. Drag its eyes"];
  static margin = 0.02; // how near a handle may come to the picture's edge

  /** `onChange(values)` receives the widget values that a drag sets. */
  constructor(type, onChange) {
    Object.assign(this, { type, onChange });
    const { titles } = this.constructor;
    this.panes = titles.map((title) => element("canvas", "width:100%;height:100%;object-fit:contain;touch-action:none;cursor:crosshair", { title }));
    this.note = element("div", "position:absolute;left:0;right:0;bottom:0;font:11px sans-serif;color:#fff;background:#000b;text-align:center");
    const grid = element("div", "position:absolute;inset:0;display:grid;gap:4px;grid:minmax(0,1fr)/auto-flow minmax(0,1fr)", {}, ...this.panes);
    this.element = element("div", "position:relative;width:100%;height:100%", { className: "escher-picker" }, grid, this.note);
    this.panes.forEach((pane, index) => this.listen(pane, index));
  }

  /** `picture` is a loaded image, or only a {width, height}. */
  setPicture(picture) {
    const scale = SIDE / Math.max(picture.width, picture.height);
    const [width, height] = [picture.width, picture.height].map((side) => Math.max(1, Math.round(side * scale)));
    for (const pane of this.panes) Object.assign(pane, { width, height });
    const pen = element("canvas", "", { width, height }).getContext("2d");
    if (picture.src) pen.drawImage(picture, 0, 0, width, height);
    else drawPlaceholder(pen, width, height);
    this.source = pen.getImageData(0, 0, width, height);
  }

  handles(pane) {
    const { center_x: cx, center_y: cy, inset_scale: scale } = this.settings;
    const centre = { x: cx, y: cy, moved: (x, y) => ({ center_x: x, center_y: y }) };
    const poles = polesOf(this.type, this.settings);
    if (pane === 1) return poles.length ? poles : [centre];
    // The size handle is the inset's corner that is farthest from the centre.
    const [dx, dy] = [(cx > 0.5 ? 0 : 1) - cx, (cy > 0.5 ? 0 : 1) - cy];
    const moved = (x, y) => ({ inset_scale: rounded(((x - cx) * dx + (y - cy) * dy) / (dx * dx + dy * dy), 0.004, 0.9) });
    return [centre, { x: cx + dx * scale, y: cy + dy * scale, square: true, moved }];
  }

  /** Everything but the handles. */
  draw([plain, spiral]) {
    const { width, height } = this.source;
    const { center_x: cx, center_y: cy, inset_scale: scale } = this.settings;
    plain.putImageData(this.source, 0, 0);
    plain.strokeRect(cx * (1 - scale) * width, cy * (1 - scale) * height, scale * width, scale * height);
    spiral.putImageData(twisted(this.type, this.settings, this.source), 0, 0);
  }

  show(settings) {
    this.settings = settings;
    const { width, height } = this.source;
    const pens = this.panes.map((pane) => Object.assign(pane.getContext("2d"), { strokeStyle: "#fff", fillStyle: "#ff9632", lineWidth: 2 }));
    this.draw(pens);
    pens.forEach((pen, pane) => {
      for (const { x, y, square } of this.handles(pane)) {
        pen.beginPath();
        if (square) pen.rect(x * width - 6, y * height - 6, 12, 12);
        else pen.arc(x * width, y * height, 6, 0, 2 * Math.PI);
        pen.fill();
        pen.stroke();
      }
    });
  }

  listen(pane, index) {
    const place = ({ clientX, clientY }) => {
      const { left, top, width, height } = pane.getBoundingClientRect();
      const scale = Math.min(width / pane.width, height / pane.height);
      return [(clientX - left - width / 2) / scale / pane.width + 0.5, (clientY - top - height / 2) / scale / pane.height + 0.5];
    };
    let held = null;
    pane.onpointerdown = (event) => {
      event.stopPropagation();
      const [x, y] = place(event);
      const away = (handle) => Math.hypot((handle.x - x) * pane.width, (handle.y - y) * pane.height) / SIDE;
      held = this.handles(index).sort((a, b) => away(a) - away(b)).find((handle) => away(handle) < GRAB);
      pane.setPointerCapture(event.pointerId);
    };
    pane.onpointermove = (event) => {
      if (!held) return;
      event.stopPropagation();
      this.onChange(held.moved(...place(event).map((value) => rounded(value, this.constructor.margin, 1 - this.constructor.margin))));
    };
    pane.onpointerup = pane.onpointercancel = () => (held = null);
  }
}
