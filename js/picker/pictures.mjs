// The small pictures that pickers draw, each a {width, height, pixels, hasAlpha}. Equal ones are the same object.

import { element } from "../viewer/elements.mjs";

export const SIDE = 288;
const KEPT = 60;
const kept = new Map(); // the least recently used first

export function fitted([width, height]) {
  const side = (length) => Math.max(1, Math.round((length * SIDE) / Math.max(width, height)));
  return { width: side(width), height: side(height) };
}

function remembered(key, make) {
  const entry = kept.get(key) ?? make();
  kept.delete(key);
  kept.set(key, entry);
  if (kept.size > KEPT) kept.delete(kept.keys().next().value);
  return entry;
}

function painted(shape, paint) {
  const { width, height } = fitted(shape);
  const pen = element("canvas", "", { width, height }).getContext("2d", { willReadFrequently: true });
  paint(pen, width, height);
  const pixels = pen.getImageData(0, 0, width, height);
  return { width, height, pixels, hasAlpha: pixels.data.some((value, i) => i % 4 === 3 && value < 250) };
}

/** A file's picture. It is undefined until `onLoad` has been called, and for good if the file is gone. */
export function thumbnail(url, onLoad) {
  const start = () => {
    const [entry, image] = [{}, new Image()];
    image.onload = () => {
      entry.picture = painted([image.width, image.height], (pen, width, height) => {
        pen.imageSmoothingQuality = "high";
        pen.drawImage(image, 0, 0, width, height);
      });
      onLoad();
    };
    image.src = url;
    return entry;
  };
  return remembered(url, start).picture;
}

/** A framed grid, for when there is no picture to show. */
export function grid(shape = [1, 1]) {
  const paint = (pen, width, height) => {
    for (let i = 0; i < 64; i++) {
      const [column, row] = [i % 8, i >> 3];
      pen.fillStyle = `hsl(${190 + column * 20} 45% ${(column + row) % 2 ? 30 + row * 3 : 58 + row * 3}%)`;
      pen.fillRect((column * width) / 8, (row * height) / 8, width / 8 + 1, height / 8 + 1);
    }
    Object.assign(pen, { strokeStyle: "#f4e3b2", lineWidth: 14 });
    pen.strokeRect(0, 0, width, height);
  };
  return remembered(String(shape), () => painted(shape, paint));
}
