// The picture with a frame's four corners and the part that its copy shows.

import { Picker, fill } from "./picker.mjs";

const CORNERS = ["top_left", "top_right", "bottom_right", "bottom_left"];

export class CornerPicker extends Picker {
  static titles = ["Drag the dots to the frame's corners, and the squares around what the copy shows"];

  handles() {
    const handle = (across, down, square) => ({
      x: this.scene.settings[across], y: this.scene.settings[down], square, moved: (x, y) => ({ [across]: x, [down]: y }),
    });
    const corners = CORNERS.map((name) => handle(`${name}_x`, `${name}_y`));
    return [...corners, handle("shows_left", "shows_top", true), handle("shows_right", "shows_bottom", true)];
  }

  draw([pen]) {
    const { width, height, pixels } = this.scene.picture;
    const points = this.handles().map(({ x, y }) => [x * width, y * height]);
    const [[left, top], [right, bottom]] = points.splice(4);
    fill(pen, pixels);
    if (this.scene.unknown.length) return;
    pen.beginPath();
    for (const point of points) pen.lineTo(...point);
    pen.closePath();
    pen.rect(left, top, right - left, bottom - top);
    pen.stroke();
    if (this.scene.settings.shape !== "ellipse") return;
    pen.beginPath();
    pen.ellipse((left + right) / 2, (top + bottom) / 2, Math.abs(right - left) / 2, Math.abs(bottom - top) / 2, 0, 0, 2 * Math.PI);
    pen.stroke();
  }
}
