// The projections of hyperbolic/viewing/projections.py, for the pointer (point) and for the shader (glsl).
// Both take a position in units of half the shorter side, and the half-extent of the screen,
// and give a homogeneous point [x, y, t, w].

const QUARTER = Math.PI / 2;

export const PROJECTIONS = {
  poincare: {
    curvature: -1,
    point: (x, y) => [2 * x, 2 * y, 1 + x * x + y * y, 1 - x * x - y * y],
    glsl: "return vec4(2. * p, 1. + dot(p, p), 1. - dot(p, p));",
  },
  klein: {
    curvature: -1,
    point: (x, y) => [x, y, 1, Math.sqrt(Math.max(0, 1 - x * x - y * y))],
    glsl: "float room = 1. - dot(p, p); return vec4(p, 1., sign(room) * sqrt(abs(room)));",
  },
  half_plane: {
    curvature: -1,
    point(x, y, [, bottom]) {
      const [u, above] = [x / bottom, 1 - y / bottom];
      return [2 * u, 1 - u * u - above * above, 1 + u * u + above * above, 2 * above];
    },
    glsl: `vec2 q = vec2(p.x, extent.y - p.y) / extent.y;
      return vec4(2. * q.x, 1. - dot(q, q), 1. + dot(q, q), 2. * q.y);`,
  },
  band: {
    curvature: -1,
    point(x, y, [right, bottom]) {
      const [a, b] = (bottom > right ? [y, x] : [x, y]).map((v) => v * QUARTER);
      const across = Math.max(-3, Math.min(3, b));
      const spatial = [Math.sinh(a), Math.sin(across)];
      return [...(bottom > right ? spatial.reverse() : spatial), Math.cosh(a), Math.cos(across)];
    },
    glsl: `bool tall = extent.y > extent.x;
      vec2 q = clamp((tall ? p.yx : p) * QUARTER, vec2(-20., -3.), vec2(20., 3.));
      vec2 spatial = vec2(sinh(q.x), sin(q.y));
      return vec4(tall ? spatial.yx : spatial, cosh(q.x), cos(q.y));`,
  },
  equirectangular: {
    curvature: 1,
    point(x, y, [right, bottom]) {
      const [longitude, latitude] = [(2 * QUARTER * x) / right, (QUARTER * y) / bottom];
      return [Math.cos(latitude) * Math.sin(longitude), Math.sin(latitude), Math.cos(latitude) * Math.cos(longitude), 1];
    },
    glsl: `vec2 a = p / extent * vec2(2. * QUARTER, QUARTER);
      return vec4(cos(a.y) * sin(a.x), sin(a.y), cos(a.y) * cos(a.x), 1.);`,
  },
  perspective: {
    curvature: 1,
    point: (x, y) => [x, y, 1, Math.hypot(x, y, 1)],
    glsl: "return vec4(p, 1., sqrt(1. + dot(p, p)));",
  },
  little_planet: {
    curvature: 1,
    point: (x, y) => [4 * x, 1 - 4 * (x * x + y * y), -4 * y, 1 + 4 * (x * x + y * y)],
    glsl: "return vec4(4. * p.x, 1. - 4. * dot(p, p), -4. * p.y, 1. + 4. * dot(p, p));",
  },
  ball: {
    curvature: 1,
    point: (x, y) => [x, y, Math.sqrt(Math.max(0, 1 - x * x - y * y)), Math.max(1, Math.hypot(x, y))],
    glsl: "return vec4(p, sqrt(max(1. - dot(p, p), 0.)), max(length(p), 1.));",
    rim: "1. - dot(h.xy, h.xy)",
  },
  flat: {
    curvature: 0,
    point: (x, y) => [x, y, 1, 1],
    glsl: "return vec4(p, 1., 1.);",
  },
};

export const projectionsFor = (curvature) =>
  Object.keys(PROJECTIONS).filter((name) => PROJECTIONS[name].curvature === curvature);

/** The [width, height] that suits a projection, as `usual_size` gives it. */
export function usualShape({ rectangle }, projection, width) {
  if (rectangle) return [width, Math.max(Math.round((width * rectangle[1]) / rectangle[0]), 1)];
  return [width, ["equirectangular", "band", "half_plane"].includes(projection) ? width >> 1 : width];
}

/** The homogeneous point at a pixel of a view {projection, zoom, width, height}. */
export function homogeneousAt({ projection, zoom, width, height }, px, py) {
  const unit = Math.min(width, height) / 2;
  const [x, y] = [(px - width / 2) / unit / zoom, (py - height / 2) / unit / zoom];
  return PROJECTIONS[projection].point(x, y, [width / 2 / unit, height / 2 / unit]);
}

/** The surface point there, or null beyond the rim. */
export function pointAt(view, px, py) {
  const [x, y, t, w] = homogeneousAt(view, px, py);
  return w > 1e-4 ? [x / w, y / w, t / w] : null;
}
