// The picture with the part that a tiling repeats. The polygon is that of hyperbolic/space/polygons.py.

import { Picker, fill, rounded } from "./picker.mjs";

const STEPS = 16; // along half an edge
const MOST_SIDES = 32;

/** The region's outline, in halves of the picture's shorter side from its middle. */
export function regionOf({ p, q, symmetry, tile_size: size }) {
  const k = Math.sign(4 - (p - 2) * (q - 2));
  const [tan, atan, acos] = k > 0 ? [Math.tan, Math.atan, Math.acos] : k < 0 ? [Math.tanh, Math.atanh, Math.acosh] : [(x) => x, (x) => x, () => 1];
  const half = Math.PI / p;
  const inradius = acos(Math.cos(Math.PI / q) / Math.sin(half));
  const toEdge = (angle) => atan(tan(inradius) / Math.cos(angle - 2 * half * Math.round(angle / half / 2)));
  // In half edges, clockwise from the top.
  const [first, last] = { rotation: [-1, 1], mirror: [0, 1], tile: [0, 2 * p] }[symmetry];
  const rim = Array.from({ length: (last - first) * STEPS + 1 }, (_, i) => {
    const angle = (first + i / STEPS) * half;
    const radius = (size * toEdge(angle)) / toEdge(half);
    return [radius * Math.sin(angle), -radius * Math.cos(angle)];
  });
  return symmetry === "tile" ? rim : [[0, 0], ...rim];
}

export class RegionPicker extends Picker {
  static titles = ["The bright part repeats. Drag the square to size it"];

  handles() {
    const { settings: { p, tile_size: size }, picture: { width, height } } = this.scene;
    const [across, down] = [width, height].map((side) => Math.min(width, height) / 2 / side);
    const moved = (x, y) => ({ tile_size: rounded(Math.hypot((x - 0.5) / across, (y - 0.5) / down), 0.3, 1) });
    return [{ x: 0.5 + size * across * Math.sin(Math.PI / p), y: 0.5 - size * down * Math.cos(Math.PI / p), square: true, moved }];
  }

  draw([pen]) {
    const { settings, unknown, picture: { width, height, pixels } } = this.scene;
    fill(pen, pixels);
    if (unknown.length || settings.p > MOST_SIDES) return;
    const [region, unit] = [new Path2D(), Math.min(width, height) / 2];
    for (const [x, y] of regionOf(settings)) region.lineTo(width / 2 + x * unit, height / 2 + y * unit);
    region.closePath();
    const rest = new Path2D(region);
    rest.rect(0, 0, width, height);
    pen.save();
    pen.fillStyle = "#000a";
    pen.fill(rest, "evenodd");
    pen.restore();
    pen.stroke(region);
  }
}
