// The one WebGL context that all viewers share. Browsers allow only a few, and drop the oldest.

import { VERTEX, resolveShader, windowShader } from "./shaders.mjs";
import { invert, multiply } from "./surface.mjs";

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
    this.target = gl.createFramebuffer();
    this.sum = null;
  }

  texture(format, levels, width, height, bitmap) {
    const { gl } = this;
    const texture = gl.createTexture();
    gl.bindTexture(gl.TEXTURE_2D, texture);
    gl.texStorage2D(gl.TEXTURE_2D, levels, gl[format], width, height);
    if (bitmap) gl.texSubImage2D(gl.TEXTURE_2D, 0, 0, 0, format === "R8" ? gl.RED : gl.RGBA, gl.UNSIGNED_BYTE, bitmap);
    if (levels > 1) gl.generateMipmap(gl.TEXTURE_2D);
    gl.texParameteri(gl.TEXTURE_2D, gl.TEXTURE_MIN_FILTER, levels > 1 ? gl.LINEAR_MIPMAP_NEAREST : gl.LINEAR);
    for (const axis of [gl.TEXTURE_WRAP_S, gl.TEXTURE_WRAP_T]) gl.texParameteri(gl.TEXTURE_2D, axis, gl.MIRRORED_REPEAT);
    return texture;
  }

  /** Starts a pass, and returns a look-up of its uniforms. */
  use(shader, view) {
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
    gl.useProgram(program);
    gl.uniform2f(at("screen"), view.width, view.height);
    gl.uniform1f(at("zoom"), view.zoom);
    return at;
  }

  resize({ width, height }) {
    const { gl, canvas } = this;
    gl.bindFramebuffer(gl.FRAMEBUFFER, this.target);
    if (this.sum && canvas.width === width && canvas.height === height) return;
    Object.assign(canvas, { width, height });
    gl.deleteTexture(this.sum);
    this.sum = this.texture("RGBA16F", 1, width, height);
    gl.framebufferTexture2D(gl.FRAMEBUFFER, gl.COLOR_ATTACHMENT0, gl.TEXTURE_2D, this.sum, 0);
    gl.viewport(0, 0, width, height);
  }

  /** Draws layers of {window, box, picture, weights}, and returns the canvas that holds the result. */
  draw(field, view, camera, layers, showRepairs) {
    const { gl } = this;
    this.resize(view);
    gl.clear(gl.COLOR_BUFFER_BIT);
    gl.enable(gl.BLEND);
    gl.enable(gl.SCISSOR_TEST);
    let at = this.use(windowShader, view);
    gl.uniform1i(at("weights"), 1);
    gl.uniform1f(at("sides"), field.normals?.length ?? 0);
    if (field.normals) {
      gl.uniform3fv(at("normals"), field.normals.flat());
      gl.uniformMatrix3fv(at("pairings"), true, field.pairings.flat());
    }
    for (const { window, box, picture, weights } of layers) {
      gl.scissor(box.left, view.height - box.bottom, box.right - box.left, box.bottom - box.top);
      gl.activeTexture(gl.TEXTURE1);
      gl.bindTexture(gl.TEXTURE_2D, weights);
      gl.activeTexture(gl.TEXTURE0);
      gl.bindTexture(gl.TEXTURE_2D, picture);
      gl.uniformMatrix3fv(at("transform"), true, multiply(invert(field.curvature, window.frame), camera));
      gl.uniform1f(at("halfWidth"), window.halfWidth);
      gl.uniform1f(at("tint"), showRepairs && window.isRepair ? 0.4 : 0);
      gl.drawArrays(gl.TRIANGLES, 0, 3);
    }
    gl.disable(gl.BLEND);
    gl.disable(gl.SCISSOR_TEST);
    gl.bindFramebuffer(gl.FRAMEBUFFER, null);
    at = this.use(resolveShader, view);
    gl.bindTexture(gl.TEXTURE_2D, this.sum);
    gl.uniform4fv(at("rim"), field.radius ? [...camera.slice(6), Math.cosh(field.radius)] : [0, 0, 0, 1]);
    gl.uniform3fv(at("meanColour"), field.meanColour);
    gl.drawArrays(gl.TRIANGLES, 0, 3);
    return this.canvas;
  }
}

let shared;
export const gpu = () => (shared ??= new Gpu());
