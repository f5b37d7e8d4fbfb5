// Points are [x, y, t] and frames are row-major 3 x 3 isometries, as in hyperbolic/space/surface.py. k is the curvature.

export const dot = (a, b) => a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
export const apply = (m, p) => [0, 3, 6].map((row) => m[row] * p[0] + m[row + 1] * p[1] + m[row + 2] * p[2]);
export const centre = (m) => [m[2], m[5], m[8]];
export const cosine = (k, a, b) => k * (a[0] * b[0] + a[1] * b[1]) + a[2] * b[2];
export const length = (k, c) => (k > 0 ? Math.acos(Math.max(-1, Math.min(1, c))) : Math.acosh(Math.max(1, c)));
const sin = (k, d) => (k > 0 ? Math.sin(d) : Math.sinh(d));
export const cos = (k, d) => (k > 0 ? Math.cos(d) : Math.cosh(d));

export function multiply(...frames) {
  return frames.reduce((a, b) =>
    a.map((_, i) => {
      const row = i - (i % 3);
      return a[row] * b[i % 3] + a[row + 1] * b[(i % 3) + 3] + a[row + 2] * b[(i % 3) + 6];
    }),
  );
}

export const invert = (k, m) => [m[0], m[3], k * m[6], m[1], m[4], k * m[7], k * m[2], k * m[5], m[8]];

function turn(angle) {
  const [c, s] = [Math.cos(angle), Math.sin(angle)];
  return [c, -s, 0, s, c, 0, 0, 0, 1];
}

function step(k, u, v) {
  const distance = Math.hypot(u, v);
  const [c, s, angle] = [cos(k, distance), sin(k, distance), Math.atan2(v, u)];
  return multiply(turn(angle), [c, 0, s, 0, 1, 0, -k * s, 0, c], turn(-angle));
}

function log([x, y]) {
  const sine = Math.hypot(x, y) || 1e-12;
  return [x, y].map((value) => (value * Math.asinh(sine)) / sine);
}

const translation = (point) => step(-1, ...log(point));

/** The frame of a camera {x, y, rotation}, which means what it does in Escher Field Render. */
export function cameraFrame(k, { x, y, rotation }) {
  const place = k > 0 ? multiply(step(1, (x * Math.PI) / 2, 0), step(1, 0, (y * Math.PI) / 2)) : step(-1, x, y);
  return multiply(place, turn((rotation * Math.PI) / 180));
}

/** The hyperbolic camera under which the place seen at `from` is seen at `to`. */
export function dragged(field, camera, from, to) {
  const there = translation(to);
  const back = invert(-1, there);
  let frame = multiply(cameraFrame(-1, camera), there, translation(apply(back, from)), back);
  // A tiling looks the same from every tile, so the camera is kept in the central one.
  for (let folds = 0; field.normals && folds < 200; folds++) {
    const edge = field.normals.findIndex((normal) => dot(normal, centre(frame)) > 1e-9);
    if (edge < 0) break;
    frame = multiply(field.pairings[edge], frame);
  }
  const [x, y] = log(centre(frame));
  const rest = multiply(step(-1, -x, -y), frame);
  // A finite field must not be dragged out of sight.
  const pull = Math.min(1, ((field.radius ?? Infinity) + 0.5) / Math.hypot(x, y));
  return { x: x * pull, y: y * pull, rotation: (Math.atan2(rest[3], rest[0]) * 180) / Math.PI };
}
