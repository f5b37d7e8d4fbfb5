// Which windows a view needs, how sharply, and the textures that hold them within one budget for all viewers.

import { gpu } from "./gpu.mjs";
import { homogeneousAt, pointAt } from "./projections.mjs";
import { apply, centre, cos, crossings, distance, dot, invert } from "./surface.mjs";

export const BUDGET = 256 * 2 ** 20;
const CELLS = 48; // probes across the screen
const MARKS = [-1, 0, 1].flatMap((j) => [-1, 0, 1].map((i) => [i, j]));
const COARSEST = 5;
const WEIGHT_BYTES = 128 * 128;
const PARALLEL = 6;

const dot4 = (a, b) => dot(a, b) + a[3] * b[3];
const resident = new Set(); // least recently drawn first
const bytesOf = (side) => Math.ceil((side * side * 16) / 3) + WEIGHT_BYTES;
export const residentBytes = () => [...resident].reduce((sum, slot) => sum + bytesOf(slot.side), 0);

function release(slot) {
  if (!resident.delete(slot)) return;
  gpu().gl.deleteTexture(slot.picture);
  gpu().gl.deleteTexture(slot.weights);
  slot.side = 0;
}

/** Cells of the screen. Over each, the homogeneous point is a plane plus a bounded rest, as in hyperbolic/viewing/bands.py. */
function probe(k, view) {
  const half = Math.ceil(Math.max(view.width, view.height) / CELLS / 2);
  const cells = [];
  for (let y = half; y - half < view.height; y += 2 * half) {
    for (let x = half; x - half < view.width; x += 2 * half) {
      const pixelSize = ([i, j]) => {
        const [a, b] = [0, 0.7].map((shift) => pointAt(view, x + i * half + shift, y + j * half + shift));
        return a && b ? distance(k, a, b) : Infinity;
      };
      const pixel = Math.min(...MARKS.map(pixelSize));
      if (pixel === Infinity) continue;
      const marks = MARKS.map(([i, j]) => homogeneousAt(view, x + i * half, y + j * half));
      const middle = marks[4];
      const [right, below] = [1, 3].map((step) => middle.map((_, c) => (marks[4 + step][c] - marks[4 - step][c]) / 2));
      const rest = middle.map((_, c) => Math.max(...MARKS.map(([i, j], m) => Math.abs(marks[m][c] - middle[c] - i * right[c] - j * below[c]))));
      const points = MARKS.map(([i, j]) => pointAt(view, x + i * half, y + j * half));
      const radius = points.includes(null) ? Infinity : 1.1 * Math.max(...points.map((point) => distance(k, points[4], point)));
      cells.push({ point: points[4], radius, middle, right, below, rest, pixel, box: { left: x - half, top: y - half, right: x + half, bottom: y + half } });
    }
  }
  return cells;
}

/** For a window, a test of whether a cell may show it. It is exact enough at the rim, where cells are endless. */
function directSight({ curvature: k }, camera) {
  const inverse = invert(k, camera);
  return ({ frames, reach }) => {
    const [x, y, t] = apply(inverse, centre(frames[0]));
    const test = [x, y, k * t, -k * cos(k, reach)];
    const spread = test.map(Math.abs);
    return ({ middle, right, below, rest }) =>
      dot4(test, middle) + Math.abs(dot4(test, right)) + Math.abs(dot4(test, below)) + dot4(spread, rest) >= 0;
  };
}

/** Likewise where cells are first carried into the group's region, to meet the window's copies. */
function foldedSight(field, camera, cells) {
  const folded = cells.map(({ point, radius }) => radius < 1 && crossings(field, apply(camera, point)).point);
  return ({ frames, reach }) => {
    const centres = frames.map(centre);
    return ({ radius }, i) => !folded[i] || centres.some((copy) => distance(field.curvature, copy, folded[i]) < reach + radius);
  };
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
    const sight = (k && !this.field.normals.length ? directSight : foldedSight)(this.field, camera, this.cells);
    const found = [];
    for (const slot of this.slots) {
      const { halfWidth, size } = slot.window;
      const shows = sight(slot.window);
      const box = { left: Infinity, top: Infinity, right: 0, bottom: 0 };
      let pixel = Infinity;
      for (const [i, cell] of this.cells.entries()) {
        if (!shows(cell, i)) continue;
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
      decode(small ? "-small.png" : slot.window.suffix, { premultiplyAlpha: "premultiply", resizeWidth: side, resizeHeight: side, resizeQuality: "high" }),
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
