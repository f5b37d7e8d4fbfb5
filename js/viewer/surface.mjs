// Points are [x, y, t] and frames are row-major 3 x 3 isometries, as in hyperbolic/space/. k is the curvature.

const TAU = 2 * Math.PI;
const GRAIN = 2 ** -24;
const NUDGE = 1e-5;
const DAMPING = 0.05;
export const MOST_FOLDS = 2000;

export const dot = (a, b) => a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
export const apply = (m, p) => [0, 3, 6].map((row) => m[row] * p[0] + m[row + 1] * p[1] + m[row + 2] * p[2]);
export const centre = (m) => [m[2], m[5], m[8]];
const sin = (k, d) => (k > 0 ? Math.sin(d) : k < 0 ? Math.sinh(d) : d);
export const cos = (k, d) => (k > 0 ? Math.cos(d) : k < 0 ? Math.cosh(d) : 1);

export function distance(k, a, b) {
  if (!k) return Math.hypot(a[0] - b[0], a[1] - b[1]);
  const cosine = k * (a[0] * b[0] + a[1] * b[1]) + a[2] * b[2];
  return k > 0 ? Math.acos(Math.max(-1, Math.min(1, cosine))) : Math.acosh(Math.max(1, cosine));
}

export function multiply(...frames) {
  return frames.reduce((a, b) =>
    a.map((_, i) => {
      const row = i - (i % 3);
      return a[row] * b[i % 3] + a[row + 1] * b[(i % 3) + 3] + a[row + 2] * b[(i % 3) + 6];
    }),
  );
}

export const invert = (k, m) =>
  k
    ? [m[0], m[3], k * m[6], m[1], m[4], k * m[7], k * m[2], k * m[5], m[8]]
    : [m[0], m[3], -m[0] * m[2] - m[3] * m[5], m[1], m[4], -m[1] * m[2] - m[4] * m[5], 0, 0, 1];

function turn(angle) {
  const [c, s] = [Math.cos(angle), Math.sin(angle)];
  return [c, -s, 0, s, c, 0, 0, 0, 1];
}

export function step(k, u, v) {
  const length = Math.hypot(u, v);
  const [c, s, angle] = [cos(k, length), sin(k, length), Math.atan2(v, u)];
  return multiply(turn(angle), [c, 0, s, 0, 1, 0, -k * s, 0, c], turn(-angle));
}

/** The step that reaches a point of the hyperbolic or the flat plane. */
function log(k, [x, y]) {
  const sine = Math.hypot(x, y) || 1e-12;
  return [x, y].map((value) => (k ? (value * Math.asinh(sine)) / sine : value));
}

const translation = (k, point) => step(k, ...log(k, point));

/** A frame's heading, once it is carried straight back to the origin. */
function heading(k, frame) {
  const rest = multiply(invert(k, translation(k, centre(frame))), frame);
  return Math.atan2(rest[3], rest[0]);
}

/** The edges that a point crosses on its way into the region, and where it arrives. Pixels are folded in the shader. */
export function crossings({ normals, pairings }, point) {
  const edges = [];
  while (edges.length < MOST_FOLDS) {
    let [edge, farthest] = [-1, 1e-9];
    normals.forEach((normal, i) => {
      if (dot(normal, point) > farthest) [edge, farthest] = [i, dot(normal, point)];
    });
    if (edge < 0) break;
    point = apply(pairings[edge], point);
    edges.push(edge);
  }
  return { edges, point };
}

/** A frame with the same view, in the same colours, but near the origin. */
function home(field, frame) {
  let shade = 0;
  for (const edge of crossings(field, centre(frame)).edges) {
    frame = multiply(field.pairings[edge], frame);
    shade += field.shades[edge];
  }
  return multiply(field.undoing[shade % field.undoing.length], frame);
}

/** The frame of a camera {x, y, rotation}, found and rounded step for step as in hyperbolic/viewing/cameras.py. */
export function cameraFrame(field, { x, y, rotation }) {
  const [k, length, roll] = [field.curvature, Math.hypot(x, y), turn((rotation * Math.PI) / 180)];
  if (k > 0) return multiply(step(1, (x * Math.PI) / 2, 0), step(1, 0, (y * Math.PI) / 2), roll);
  const units = k && field.normals.length ? Math.floor(length) : 0;
  const rounded = (value) => Math.round(value / GRAIN) * GRAIN;
  let frame = turn(0);
  for (let i = 0; i < units; i++) {
    frame = home(field, multiply(frame, step(k, x / length, y / length)));
    frame = multiply(translation(k, centre(frame).map(rounded)), turn(rounded(heading(k, frame) / TAU) * TAU));
  }
  const rest = units ? 1 - units / length : 1;
  return multiply(home(field, multiply(frame, step(k, x * rest, y * rest))), roll);
}

/** On the sphere a camera only turns and tilts, which keeps the horizon level. These are the least squares of both. */
function turned(field, camera, from, to) {
  const held = apply(cameraFrame(field, camera), from);
  let { x, y } = camera;
  for (let round = 0; round < 8; round++) {
    const seen = (dx, dy) => apply(cameraFrame(field, { ...camera, x: x + dx, y: y + dy }), to);
    const here = seen(0, 0);
    const [a, b] = [seen(NUDGE, 0), seen(0, NUDGE)].map((there) => there.map((value, i) => (value - here[i]) / NUDGE));
    const miss = held.map((value, i) => value - here[i]);
    const [aa, ab, bb] = [dot(a, a) + DAMPING, dot(a, b), dot(b, b) + DAMPING];
    // The damping is towards where the camera was, so that a place which cannot follow does not make it leap.
    const [u, v] = [dot(a, miss) + DAMPING * (camera.x - x), dot(b, miss) + DAMPING * (camera.y - y)];
    x += (bb * u - ab * v) / (aa * bb - ab * ab);
    y += (aa * v - ab * u) / (aa * bb - ab * ab);
  }
  return { x: x - 4 * Math.round(x / 4), y: Math.max(-1, Math.min(1, y)) };
}

/** The camera under which the place seen at `from` is seen at `to`. */
export function dragged(field, camera, from, to) {
  const k = field.curvature;
  if (k > 0) return turned(field, camera, from, to);
  const there = translation(k, to);
  const back = invert(k, there);
  const frame = home(field, multiply(cameraFrame(field, camera), there, translation(k, apply(back, from)), back));
  // A finite field must not be dragged out of sight.
  const [x, y] = log(k, centre(frame)).map((value, axis) => {
    const limit = field.bounds[axis] || Infinity;
    return Math.max(-limit, Math.min(limit, value));
  });
  const pull = Math.min(1, ((field.radius ?? Infinity) + 0.5) / Math.hypot(x, y));
  return { x: x * pull, y: y * pull, rotation: (heading(k, frame) * 180) / Math.PI };
}
