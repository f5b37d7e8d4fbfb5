// The viewer's pointer, wheel and keys.

import { clamp, fractionsOn } from "./elements.mjs";
import { pointAt } from "./projections.mjs";
import { centre, dragged, step } from "./surface.mjs";

export const ORIGIN = { x: 0, y: 0, rotation: 0, zoom: 1 };
export const HINT = "Drag or use the arrow keys to travel. Scroll, pinch or press + and − to zoom. Q and E roll.";
const STRIDE = 0.1; // of an arrow key, at a zoom of 1

function zoomBy(viewer, factor) {
  viewer.move({ zoom: clamp(viewer.camera.zoom * factor, 0.1, 20) });
}

function rollBy(viewer, degrees) {
  const rotation = viewer.camera.rotation + degrees;
  viewer.move({ rotation: rotation - 360 * Math.round(rotation / 360) });
}

function travel(viewer, right, down) {
  const { field } = viewer.stream;
  const length = STRIDE / viewer.view.zoom;
  viewer.move(dragged(field, viewer.camera, centre(step(field.curvature, right * length, down * length)), [0, 0, 1]));
}

function drag(viewer, from, to) {
  const { view, camera, stream } = viewer;
  const points = [from, to].map(([x, y]) => pointAt(view, x * view.width, y * view.height));
  // Near the rim a pixel is a long way, and the picture would leap.
  if (points.every((point) => point && point[2] < 30)) viewer.move(dragged(stream.field, camera, ...points));
}

const KEYS = {
  arrowleft: (viewer) => travel(viewer, -1, 0),
  arrowright: (viewer) => travel(viewer, 1, 0),
  arrowup: (viewer) => travel(viewer, 0, -1),
  arrowdown: (viewer) => travel(viewer, 0, 1),
  "+": (viewer) => zoomBy(viewer, 1.2),
  "=": (viewer) => zoomBy(viewer, 1.2),
  "-": (viewer) => zoomBy(viewer, 1 / 1.2),
  q: (viewer) => rollBy(viewer, 5),
  e: (viewer) => rollBy(viewer, -5),
  0: (viewer) => viewer.move(ORIGIN),
  home: (viewer) => viewer.goHome(),
  f: (viewer) => viewer.toggleFullScreen(),
  escape: () => document.activeElement.blur(),
};

export function listen(viewer) {
  const { element, stage, canvas } = viewer;
  const pointers = new Map();
  stage.onpointerdown = (event) => {
    event.stopPropagation();
    element.focus({ preventScroll: true });
    stage.setPointerCapture(event.pointerId);
    pointers.set(event.pointerId, event);
  };
  stage.onpointermove = (event) => {
    const last = pointers.get(event.pointerId);
    if (!last || !viewer.stream) return;
    event.stopPropagation();
    const other = [...pointers.values()].find((pointer) => pointer !== last);
    const apart = ({ clientX, clientY }) => Math.hypot(clientX - other.clientX, clientY - other.clientY) + 1;
    if (other) zoomBy(viewer, apart(event) / apart(last));
    else drag(viewer, fractionsOn(canvas, last), fractionsOn(canvas, event));
    pointers.set(event.pointerId, event);
  };
  stage.onpointerup = stage.onpointercancel = (event) => pointers.delete(event.pointerId);
  const wheel = (event) => {
    event.preventDefault();
    event.stopPropagation();
    if (viewer.stream) zoomBy(viewer, Math.exp(-clamp(event.deltaY * (event.deltaMode ? 30 : 1), -200, 200) / 700));
  };
  stage.addEventListener("wheel", wheel, { passive: false });
  element.onkeydown = (event) => {
    // Shortcuts such as run and undo still belong to the page. No plain key does: Delete would remove the node.
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    event.stopPropagation();
    const act = KEYS[event.key.toLowerCase()];
    if (!act || !viewer.stream || event.target === viewer.menu) return;
    event.preventDefault();
    act(viewer);
  };
}
