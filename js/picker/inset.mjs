// Two panes: the untwisted picture with its inset, and the spiral.

import { Picker, fill, rounded } from "./picker.mjs";
import { fitted } from "./pictures.mjs";
import { polesOf, twisted } from "./spiral.mjs";

export class InsetPicker extends Picker {
  static titles = ["Drag the dot to move the centre, and the square to size the inner copy", "The spiral. Drag its eyes"];
  static margin = 0.02;

  handles(pane) {
    const { settings, hasEyes } = this.scene;
    const { center_x: cx, center_y: cy, inset_scale: scale } = settings;
    const centre = { x: cx, y: cy, moved: (x, y) => ({ center_x: x, center_y: y }) };
    const poles = polesOf(this.type, settings);
    if (pane === 1) return hasEyes === false ? [] : poles.length ? poles : [centre];
    // The size handle is the inset's corner that is farthest from the centre.
    const [dx, dy] = [(cx > 0.5 ? 0 : 1) - cx, (cy > 0.5 ? 0 : 1) - cy];
    const moved = (x, y) => ({ inset_scale: rounded(((x - cx) * dx + (y - cy) * dy) / (dx * dx + dy * dy), 0.004, 0.9) });
    return [centre, { x: cx + dx * scale, y: cy + dy * scale, square: true, moved }];
  }

  draw([plain, spiral]) {
    const { settings, unknown, picture, result, framed, centre, isFramed, obstacle, shape } = this.scene;
    const { center_x: cx, center_y: cy, inset_scale: scale } = settings;
    const { width, height } = picture;
    fill(plain, (framed ?? picture).pixels);
    if (framed) plain.strokeRect(centre[0] * width - 1, centre[1] * height - 1, 2, 2);
    else if (!isFramed && !unknown.length) plain.strokeRect(cx * (1 - scale) * width, cy * (1 - scale) * height, scale * width, scale * height);
    const size = shape ? fitted(shape) : picture;
    fill(spiral, result?.pixels ?? (obstacle ? new ImageData(size.width, size.height) : twisted(this.type, settings, picture.pixels, size)));
    spiral.canvas.style.background = obstacle && !result ? "#0003" : "";
  }

  caption() {
    const { obstacle, result, note } = this.scene;
    return obstacle && !result ? `${obstacle} Run the workflow to see the spiral.` : note;
  }
}
