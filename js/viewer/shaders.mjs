// Three passes, as in hyperbolic/viewing/: each pixel is folded into the group's region, every window adds its
// weighted colour there, and the sum is normalised.

import { PROJECTIONS } from "./projections.mjs";
import { MOST_FOLDS } from "./surface.mjs";

export const COPIES = 16; // of one window, in one draw

export const VERTEX = `#version 300 es
void main() { gl_Position = vec4(gl_VertexID == 1 ? 3. : -1., gl_VertexID == 2 ? 3. : -1., 0., 1.); }`;

const common = (projection) => `#version 300 es
precision highp float;
precision highp int;
const float QUARTER = 1.57079633;
const float K = ${PROJECTIONS[projection].curvature}.;
const uint SHADE = 15u; // the last bits of a pixel's size hold its shade
uniform vec2 screen;
uniform float zoom;
uniform mat3 camera;
uniform highp usampler2D places; // the bits of each pixel's folded point, and of its squared size

float checks() { // behind what is transparent
  ivec2 square = ivec2(gl_FragCoord.x, screen.y - gl_FragCoord.y) / 8;
  return .6 + .2 * float((square.x + square.y) % 2);
}

vec4 project(vec2 p, vec2 extent) { ${PROJECTIONS[projection].glsl} }

vec4 seen(vec2 offset) {
  float unit = min(screen.x, screen.y) / 2.;
  vec2 p = (gl_FragCoord.xy + offset - screen / 2.) * vec2(1., -1.);
  return project(p / unit / zoom, screen / 2. / unit);
}`;

export const foldShader = (projection) => `${common(projection)}
uniform int edges, colours;
uniform float slack;
uniform vec4 normals[32]; // each with its edge's shade
uniform mat3 pairings[32];
out uvec4 place;

vec3 point(vec2 offset) { vec4 h = seen(offset); return h.xyz / max(h.w, 1e-4); }

float squaredStep(vec3 a, vec3 b) {
  vec3 d = b - a;
  float around = a.x * d.y - a.y * d.x;
  return K >= 0. ? dot(d, d) : (dot(d.xy, d.xy) + around * around) / max(a.z * b.z, 1.);
}

vec3 fold(vec3 p, out int shade) {
  shade = 0;
  for (int i = 0; i < ${MOST_FOLDS}; i++) {
    if (K < 0.) p.z = sqrt(1. + dot(p.xy, p.xy));
    int edge = -1;
    float farthest = slack;
    for (int e = 0; e < edges; e++) {
      float beyond = dot(normals[e].xyz, p);
      if (beyond > farthest) { edge = e; farthest = beyond; }
    }
    if (edge < 0) break;
    p = pairings[edge] * p;
    shade += int(normals[edge].w);
  }
  return p;
}

void main() {
  int shade;
  vec3 p = fold(camera * point(vec2(0.)), shade);
  vec2 step = vec2(.5, 0.);
  float size = (squaredStep(point(-step), point(step)) + squaredStep(point(-step.yx), point(step.yx))) / 2.;
  place = uvec4(floatBitsToUint(p), (floatBitsToUint(size) & ~SHADE) | uint(shade % colours));
}`;

export const windowShader = (projection) => `${common(projection)}
uniform sampler2D picture, weights;
uniform mat3 inverses[${COPIES}];
uniform int copies;
uniform float halfWidth, tint;
out vec4 colour;

void main() {
  vec4 folded = uintBitsToFloat(texelFetch(places, ivec2(gl_FragCoord.xy), 0));
  float texels = float(textureSize(picture, 0).x);
  float size = min(folded.w / (4. * halfWidth * halfWidth), .25) * texels * texels;
  float level = floor(log2(max(size / 2.25, 1.)) / 2.);
  float spread = sqrt(max((size + 1.) / 12. - exp2(2. * level) / 4., 0.)) / texels;

  colour = vec4(0.);
  for (int copy = 0; copy < copies; copy++) {
    vec3 p = inverses[copy] * folded.xyz;
    float sine = max(length(p.xy), 1e-3);
    vec2 place = p.xy * (K > 0. ? atan(sine, p.z) : K < 0. ? asinh(sine) : sine) / sine / (2. * halfWidth) + .5;
    if (max(abs(place.x - .5), abs(place.y - .5)) >= .5) continue;
    float weight = textureLod(weights, place, 0.).r;
    if (weight == 0.) continue;
    vec4 mean = vec4(0.);
    for (int i = 0; i < 4; i++) mean += textureLod(picture, place + spread * (vec2(i % 2, i / 2) * 2. - 1.), level) / 4.;
    colour += vec4(mix(mean.rgb + checks() * (1. - mean.a), vec3(1., .55, .15), tint), 1.) * weight;
  }
  if (colour.a == 0.) discard;
}`;

export const resolveShader = (projection) => `${common(projection)}
uniform sampler2D picture;
uniform vec3 bounds, meanColour; // a bound of 0 is none
uniform int colours;
uniform bool hasAlpha; // then a print is transparent where the field ends, and not black
out vec4 colour;

float edge(vec2 offset) {
  vec4 h = seen(offset);
  if (bounds == vec3(0.)) return ${PROJECTIONS[projection].rim ?? "h.w"};
  vec3 margins = mix(vec3(1e9), h.w * bounds - abs(camera * h.xyz), greaterThan(bounds, vec3(0.)));
  return min(margins.x, min(margins.y, margins.z));
}

vec3 turnHue(vec3 c, float turns) {
  float high = max(c.r, max(c.g, c.b)), chroma = max(high - min(c.r, min(c.g, c.b)), 1e-12);
  float sixths = c.r == high ? (c.g - c.b) / chroma : c.g == high ? 2. + (c.b - c.r) / chroma : 4. + (c.r - c.g) / chroma;
  vec3 phases = mod(sixths + 6. * turns + vec3(5., 3., 1.), 6.);
  return high - chroma * clamp(min(phases, 4. - phases), 0., 1.);
}

void main() {
  vec4 sum = texelFetch(picture, ivec2(gl_FragCoord.xy), 0);
  uint shade = texelFetch(places, ivec2(gl_FragCoord.xy), 0).w & SHADE;
  vec2 step = vec2(1., 0.);
  float slope = length(vec2(edge(step) - edge(-step), edge(step.yx) - edge(-step.yx)));
  float coverage = clamp(2. * edge(vec2(0.)) / max(slope, 1e-12) + .5, 0., 1.);
  vec3 shown = turnHue(sum.a > 1e-4 ? sum.rgb / sum.a : meanColour, float(shade) / float(colours));
  colour = vec4(mix(vec3(hasAlpha ? checks() : 0.), shown, coverage), 1.);
}`;
