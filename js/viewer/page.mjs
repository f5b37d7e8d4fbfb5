// The exported page: the viewer alone, reading the files that the page carries as data URLs.

import { Viewer } from "./viewer.mjs";

const viewer = new Viewer();
document.body.style.cssText = "margin:0;position:fixed;inset:0";
document.body.append(viewer.element);
viewer.look(JSON.parse(document.body.dataset.camera));
viewer
  .open(async (name) => (await fetch(document.getElementById(name).textContent)).blob())
  .catch((error) => viewer.say(error.message));
