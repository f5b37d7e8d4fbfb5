// The exported page: the viewer alone, reading the files that the page carries as data URLs.

import { element } from "./elements.mjs";
import { Viewer } from "./viewer.mjs";

const HEADING = "position:absolute;left:8px;right:8px;top:38px;margin:0;font:20px sans-serif;color:#fff;text-shadow:0 0 4px #000,0 0 4px #000;pointer-events:none";

const home = () => JSON.parse(document.body.dataset.camera);
const viewer = new Viewer({ home });
viewer.element.append(element("h1", HEADING, { textContent: document.title }));
document.body.style.cssText = "margin:0;position:fixed;inset:0";
document.body.append(viewer.element);
viewer.element.focus();
viewer.show({ camera: home() });
viewer.open(async (name) => (await fetch(document.getElementById(name).textContent)).blob());
