// Two passes, as in hyperbolic/viewing/render.py: every window adds its weighted colour, and the sum is normalised.

import { PROJECTIONS } from "./projections.mjs";

export const VERTEX = `#version 300 es
void main() { gl_Position = vec4(gl_VertexID == 1 ? 3. : -1., gl_VertexID == 2 ? 3. : -1., 0., 1.); }`;

const common = (projection) => `#version 300 es
precision highp float;
const float QUARTER = 1.57079633;
const float K = ${PROJECTIONS[projection].curvature}.;
uniform vec2 screen;
uniform float zoom;
out vec4 colour;

vec4 project(vec2 p, vec2 extent) { ${PROJECTIONS[projection].glsl} }

vec4 seen(vec2 offset) {
  float unit = min(screen.x, screen.y) / 2.;
  vec2 p = (gl_FragCoord.xy + offset - screen / 2.) * vec2(1., -1.);
  return project(p / unit / zoom, screen / 2. / unit);
}`;

export const windowShader = (projection) => `${common(projection)}
uniform sampler2D picture, weights;
uniform mat3 transform;
uniform float halfWidth, sides, tint;
uniform vec3 normals[32];
uniform mat3 pairings[32];

vec3 point(vec2 offset) { vec4 h = seen(offset); return h.xyz / max(h.w, 1e-4); }

float squaredStep(vec3 a, vec3 b) {
  vec3 d = b - a;
  float around = a.x * d.y - a.y * d.x;
  return K > 0. ? dot(d, d) : (dot(d.xy, d.xy) + around * around) / max(a.z * b.z, 1.);
}

vec3 fold(vec3 p) {
  for (int i = 0; i < 200; i++) {
    p.z = sqrt(1. + dot(p.xy, p.xy));
    int edge = int(round(atan(p.x, 1e-20 - p.y) * sides / (4. * QUARTER)) + sides) % int(sides);
    if (dot(normals[edge], p) <= 1e-6) break;
    p = pairings[edge] * p;
  }
  return p;
}

void main() {
  vec3 p = transform * point(vec2(0.));
  if (sides > 0.) p = fold(p);
  float sine = max(length(p.xy), 1e-3);
  vec2 place = p.xy * (K > 0. ? atan(sine, p.z) : asinh(sine)) / sine / (2. * halfWidth) + .5;
  float weight = textureLod(weights, place, 0.).r;
  if (weight == 0. || max(abs(place.x - .5), abs(place.y - .5)) >= .5) discard;

  float texels = float(textureSize(picture, 0).x);
  vec2 step = vec2(.5, 0.);
  float size = (squaredStep(point(-step), point(step)) + squaredStep(point(-step.yx), point(step.yx))) / 2.;
  size = min(size / (4. * halfWidth * halfWidth), .25) * texels * texels;
  float level = floor(log2(max(size / 2.25, 1.)) / 2.);
  float spread = sqrt(max((size + 1.) / 12. - exp2(2. * level) / 4., 0.)) / texels;
  vec3 sum = vec3(0.);
  for (int i = 0; i < 4; i++) sum += textureLod(picture, place + spread * (vec2(i % 2, i / 2) * 2. - 1.), level).rgb;
  colour = vec4(mix(sum / 4., vec3(1., .55, .15), tint), 1.) * weight;
}`;

export const resolveShader = (projection) => `${common(projection)}
uniform sampler2D picture;
uniform vec4 rim;
uniform vec3 meanColour;

float edge(vec2 offset) { vec4 h = seen(offset); return h.w * rim.w - abs(dot(rim.xyz, h.xyz)); }

void main() {
  vec4 sum = texelFetch(picture, ivec2(gl_FragCoord.xy), 0);
  vec2 step = vec2(1., 0.);
  float slope = length(vec2(edge(step) - edge(-step), edge(step.yx) - edge(-step.yx)));
  float coverage = clamp(2. * edge(vec2(0.)) / max(slope, 1e-12) + .5, 0., 1.);
  colour = vec4((sum.a > 1e-4 ? sum.rgb / sum.a : meanColour) * coverage, 1.);
}`;
