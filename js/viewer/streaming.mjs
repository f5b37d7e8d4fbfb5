// Which windows a view needs, how sharply, and the textures that hold them within one budget for all viewers.

import { gpu } from "./gpu.mjs";
import { pointAt } from "./projections.mjs";
import { apply, centre, cos, cosine, invert, length, sin } from "./surface.mjs";

export const BUDGET = 256 * 2 ** 20;
const CELLS = 48; // probes across the screen
const WIDEST_CELL = 2.5;
const COARSEST = 5;
const WEIGHT_BYTES = 128 * 128;
const PARALLEL = 6;

const resident = new Set(); // least recently drawn first
const bytesOf = (side) => Math.ceil((side * side * 16) / 3) + WEIGHT_BYTES;
export const residentBytes = () => [...resident].reduce((sum, slot) => sum + bytesOf(slot.side), 0);

function release(slot) {
  if (!resident.delete(slot)) return;
  gpu().gl.deleteTexture(slot.picture);
  gpu().gl.deleteTexture(slot.weights);
  slot.side = 0;
}

/** Cells of the screen, each with a ball on the surface that holds it. */
function probe(k, view) {
  const pitch = Math.ceil(Math.max(view.width, view.height) / CELLS);
  const cells = [];
  for (let top = 0; top < view.height; top += pitch) {
    for (let left = 0; left < view.width; left += pitch) {
      const offsets = [[0.5, 0.5], [0, 0], [1, 0], [0, 1], [1, 1]];
      const points = offsets.map(([i, j]) => pointAt(view, left + i * pitch, top + j * pitch));
      const middle = points.find(Boolean);
      if (!middle) continue;
      const far = Math.max(...points.map((point) => (point ? length(k, cosine(k, middle, point)) : Infinity)));
      const radius = Math.min(far, WIDEST_CELL);
      const box = { left, top, right: left + pitch, bottom: top + pitch };
      cells.push({ middle, box, c: cos(k, radius), s: sin(k, radius), pixel: radius / pitch });
    }
  }
  return cells;
}

export class Stream {
  /** `load(name)` resolves to a Blob; `onChange(error)` is called as windows arrive. */
  constructor(field, load, onChange) {
    Object.assign(this, { field, load, onChange, waiting: [], loading: 0, closed: false });
    this.slots = field.windows.map((window, index) => ({ window, index, side: 0 }));
    this.restored = () => {
      // Their textures went with the old context.
      for (const slot of this.slots) if (resident.delete(slot)) slot.side = 0;
      onChange();
    };
    gpu().canvas.addEventListener("webglcontextrestored", this.restored);
  }

  get busy() {
    return this.loading + this.waiting.length > 0;
  }

  close() {
    this.closed = true;
    this.waiting = [];
    this.slots.forEach(release);
    gpu().canvas.removeEventListener("webglcontextrestored", this.restored);
  }

  /** The windows in sight, largest first, each with its box on the screen and the texture side it deserves. */
  visible(view, camera) {
    const k = this.field.curvature;
    const key = JSON.stringify([view.projection, view.zoom, view.width, view.height]);
    if (key !== this.probed) Object.assign(this, { probed: key, cells: probe(k, view) });
    const inverse = invert(k, camera);
    const found = [];
    for (const slot of this.slots) {
      const { frame, reach, halfWidth, size } = slot.window;
      const [place, c, s] = [apply(inverse, centre(frame)), cos(k, reach), sin(k, reach)];
      const box = { left: Infinity, top: Infinity, right: 0, bottom: 0 };
      let pixel = Infinity;
      for (const cell of this.cells) {
        if (!this.field.normals && k * (cosine(k, place, cell.middle) - c * cell.c) + s * cell.s < 0) continue;
        for (const side of ["left", "top"]) box[side] = Math.min(box[side], cell.box[side]);
        for (const side of ["right", "bottom"]) box[side] = Math.max(box[side], cell.box[side]);
        pixel = Math.min(pixel, cell.pixel);
      }
      const level = Math.floor(Math.log2((pixel * size) / (2 * halfWidth)));
      if (pixel < Infinity) found.push({ slot, box, pixel, side: size >> Math.max(0, Math.min(COARSEST, level)) });
    }
    return found.sort((a, b) => a.pixel - b.pixel);
  }

  /** The layers that can be drawn now. Those that are missing or too coarse start to load. */
  layers(view, camera) {
    const found = this.visible(view, camera);
    // One view may use half the budget, so that loading it never evicts its own windows.
    while (found.reduce((sum, { side }) => sum + bytesOf(side), 0) > BUDGET / 2) {
      if (found.every(({ side }) => side <= 8)) found.pop();
      else for (const entry of found) entry.side = Math.max(entry.side >> 1, 8);
    }
    const ready = found.filter(({ slot }) => slot.side);
    for (const { slot } of ready) if (resident.delete(slot)) resident.add(slot);
    const lacking = found.filter(({ slot, side }) => !slot.failed && (slot.side < side || slot.side > 2 * side));
    this.waiting = lacking.filter(({ slot }) => !slot.loading).sort((a, b) => Math.sign(a.slot.side) - Math.sign(b.slot.side));
    this.pump();
    return ready.map(({ slot, box }) => ({ ...slot, box }));
  }

  pump() {
    while (this.loading < PARALLEL && this.waiting.length) {
      const { slot, side } = this.waiting.shift();
      this.loading++;
      slot.loading = true;
      this.fetch(slot, side)
        .catch((error) => (slot.failed = error))
        .then(() => {
          this.loading--;
          slot.loading = false;
          this.pump();
          if (!this.closed) this.onChange(slot.failed);
        });
    }
  }

  async fetch(slot, side) {
    const small = side <= slot.window.size >> this.field.smallLevel;
    const decode = async (name, options) => createImageBitmap(await this.load(slot.index + name), options);
    const [picture, weights] = await Promise.all([
      decode(small ? "-small.png" : ".jpg", { resizeWidth: side, resizeHeight: side, resizeQuality: "high" }),
      decode("-weight.png", { colorSpaceConversion: "none" }),
    ]);
    if (!this.closed) {
      release(slot);
      let excess = residentBytes() + bytesOf(side) - BUDGET;
      for (const oldest of resident) {
        if (excess <= 0) break;
        excess -= bytesOf(oldest.side);
        release(oldest);
      }
      slot.picture = gpu().texture("RGBA8", Math.floor(Math.log2(side)) + 1, side, side, picture);
      slot.weights = gpu().texture("R8", 1, weights.width, weights.height, weights);
      slot.side = side;
      resident.add(slot);
    }
    picture.close();
    weights.close();
  }
}
