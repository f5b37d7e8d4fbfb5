// The one WebGL context that all viewers share. Browsers allow only a few, and drop the oldest.

import { COPIES, VERTEX, foldShader, resolveShader, windowShader } from "./shaders.mjs";
import { invert } from "./surface.mjs";

class Gpu {
  constructor() {
    this.canvas = document.createElement("canvas");
    this.gl = this.canvas.getContext("webgl2", { alpha: false, antialias: false, depth: false });
    if (!this.gl) throw new Error("This browser has no WebGL 2. Escher Field Render works without it.");
    this.canvas.addEventListener("webglcontextlost", (event) => event.preventDefault());
    this.canvas.addEventListener("webglcontextrestored", () => this.start());
    this.start();
  }

  start() {
    const { gl } = this;
    gl.getExtension("EXT_color_buffer_float");
    gl.getExtension("EXT_color_buffer_half_float");
    gl.blendFunc(gl.ONE, gl.ONE);
    this.programs = new Map();
    this.targets = { places: gl.createFramebuffer(), sum: gl.createFramebuffer() };
    this.places = this.sum = null;
  }

  texture(format, levels, width, height, bitmap) {
    const { gl } = this;
    const texture = gl.createTexture();
    const filter = format.endsWith("UI") ? gl.NEAREST : gl.LINEAR;
    gl.bindTexture(gl.TEXTURE_2D, texture);
    gl.texStorage2D(gl.TEXTURE_2D, levels, gl[format], width, height);
    if (bitmap) gl.texSubImage2D(gl.TEXTURE_2D, 0, 0, 0, format === "R8" ? gl.RED : gl.RGBA, gl.UNSIGNED_BYTE, bitmap);
    if (levels > 1) gl.generateMipmap(gl.TEXTURE_2D);
    gl.texParameteri(gl.TEXTURE_2D, gl.TEXTURE_MIN_FILTER, levels > 1 ? gl.LINEAR_MIPMAP_NEAREST : filter);
    gl.texParameteri(gl.TEXTURE_2D, gl.TEXTURE_MAG_FILTER, filter);
    for (const axis of [gl.TEXTURE_WRAP_S, gl.TEXTURE_WRAP_T]) gl.texParameteri(gl.TEXTURE_2D, axis, gl.MIRRORED_REPEAT);
    return texture;
  }

  /** Starts a pass, and returns a look-up of its uniforms. */
  use(shader, view, camera, target) {
    const { gl } = this;
    const key = shader.name + view.projection;
    if (!this.programs.has(key)) {
      const program = gl.createProgram();
      for (const [kind, source] of [[gl.VERTEX_SHADER, VERTEX], [gl.FRAGMENT_SHADER, shader(view.projection)]]) {
        const compiled = gl.createShader(kind);
        gl.shaderSource(compiled, source);
        gl.compileShader(compiled);
        gl.attachShader(program, compiled);
      }
      gl.linkProgram(program);
      if (!gl.getProgramParameter(program, gl.LINK_STATUS)) throw new Error(gl.getProgramInfoLog(program));
      this.programs.set(key, { program, locations: {} });
    }
    const { program, locations } = this.programs.get(key);
    const at = (name) => (locations[name] ??= gl.getUniformLocation(program, name));
    gl.bindFramebuffer(gl.FRAMEBUFFER, target);
    gl.useProgram(program);
    gl.uniform1i(at("places"), 2);
    gl.uniformMatrix3fv(at("camera"), true, camera);
    gl.uniform2f(at("screen"), view.width, view.height);
    gl.uniform1f(at("zoom"), view.zoom);
    return at;
  }

  resize({ width, height }) {
    const { gl, canvas } = this;
    if (this.sum && canvas.width === width && canvas.height === height) return;
    Object.assign(canvas, { width, height });
    for (const [name, format] of [["places", "RGBA32UI"], ["sum", "RGBA16F"]]) {
      gl.deleteTexture(this[name]);
      this[name] = this.texture(format, 1, width, height);
      gl.bindFramebuffer(gl.FRAMEBUFFER, this.targets[name]);
      gl.framebufferTexture2D(gl.FRAMEBUFFER, gl.COLOR_ATTACHMENT0, gl.TEXTURE_2D, this[name], 0);
    }
    gl.viewport(0, 0, width, height);
  }

  bind(unit, texture) {
    this.gl.activeTexture(this.gl.TEXTURE0 + unit);
    this.gl.bindTexture(this.gl.TEXTURE_2D, texture);
  }

  fold(field, view, camera) {
    const { gl } = this;
    const at = this.use(foldShader, view, camera, this.targets.places);
    gl.uniform1i(at("edges"), field.normals.length);
    gl.uniform1i(at("colours"), field.undoing.length);
    gl.uniform1f(at("slack"), field.slack);
    if (field.normals.length) {
      gl.uniform4fv(at("normals"), field.normals.flatMap((normal, edge) => [...normal, field.shades[edge]]));
      gl.uniformMatrix3fv(at("pairings"), true, field.pairings.flat());
    }
    gl.drawArrays(gl.TRIANGLES, 0, 3);
    this.bind(2, this.places);
  }

  /** Draws layers of {window, box, picture, weights}, and returns the canvas that holds the result. */
  draw(field, view, camera, layers, showRepairs) {
    const { gl } = this;
    this.resize(view);
    this.fold(field, view, camera);
    let at = this.use(windowShader, view, camera, this.targets.sum);
    gl.clear(gl.COLOR_BUFFER_BIT);
    gl.enable(gl.BLEND);
    gl.enable(gl.SCISSOR_TEST);
    gl.uniform1i(at("weights"), 1);
    for (const { window, box, picture, weights } of layers) {
      gl.scissor(box.left, view.height - box.bottom, box.right - box.left, box.bottom - box.top);
      this.bind(1, weights);
      this.bind(0, picture);
      gl.uniform1f(at("halfWidth"), window.halfWidth);
      gl.uniform1f(at("tint"), showRepairs && window.isRepair ? 0.4 : 0);
      for (let first = 0; first < window.frames.length; first += COPIES) {
        const some = window.frames.slice(first, first + COPIES);
        gl.uniformMatrix3fv(at("inverses"), true, some.flatMap((frame) => invert(field.curvature, frame)));
        gl.uniform1i(at("copies"), some.length);
        gl.drawArrays(gl.TRIANGLES, 0, 3);
      }
    }
    gl.disable(gl.BLEND);
    gl.disable(gl.SCISSOR_TEST);
    at = this.use(resolveShader, view, camera, null);
    this.bind(0, this.sum);
    gl.uniform3fv(at("bounds"), field.bounds);
    gl.uniform3fv(at("meanColour"), field.meanColour);
    gl.uniform1i(at("hasAlpha"), field.hasAlpha);
    gl.uniform1i(at("colours"), field.undoing.length);
    gl.drawArrays(gl.TRIANGLES, 0, 3);
    return this.canvas;
  }
}

let shared;
export const gpu = () => (shared ??= new Gpu());
