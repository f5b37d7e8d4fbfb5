// Plain DOM elements, for the viewer and the panels alike.

export const CONTROL = "font:12px sans-serif;color:#eee;background:#333c;border:1px solid #666;border-radius:4px;padding:3px 6px;cursor:pointer";

export function element(tag, style, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.style.cssText = style;
  made.append(...children);
  return made;
}

export const button = (label, onclick) => element("button", CONTROL, { textContent: label, onclick });

/** Where a pointer is on a canvas that is fitted inside its box, in fractions of the canvas, however the graph is zoomed. */
export function fractionsOn(canvas, { clientX, clientY }) {
  const { left, top, width, height } = canvas.getBoundingClientRect();
  const scale = Math.min(width / canvas.width, height / canvas.height);
  return [(clientX - left - width / 2) / scale / canvas.width + 0.5, (clientY - top - height / 2) / scale / canvas.height + 0.5];
}

export const clamp = (value, low, high) => Math.max(low, Math.min(high, value));
