// The pack's one extension: pickers on the geometry nodes, the viewer, and files in and out.

import { app } from "../../scripts/app.js";
import { refresh } from "./host/panels.mjs";
import { LOADER, acceptDrops, addSaving, addUploading } from "./panels/files.mjs";
import { addPicker } from "./panels/picker.mjs";
import { addViewer } from "./panels/viewer.mjs";
import { CornerPicker } from "./picker/corners.mjs";
import { InsetPicker } from "./picker/inset.mjs";
import { RegionPicker } from "./picker/region.mjs";
import { FAMILIES } from "./picker/spiral.mjs";

app.registerExtension({
  name: "Escher",
  setup: acceptDrops,
  afterConfigureGraph: refresh,
  nodeCreated(node) {
    const type = node.comfyClass;
    if (!type?.startsWith("Escher")) return;
    const prefix = node.widgets?.find(({ name }) => name === "filename_prefix");
    if (prefix) addSaving(node, prefix);
    else if (type in FAMILIES) addPicker(node, InsetPicker, 180);
    else if (type === "EscherFrame") addPicker(node, CornerPicker, 260);
    else if (type === "EscherTiling") addPicker(node, RegionPicker, 200);
    else if (type === "EscherFieldViewer") addViewer(node);
    else if (type === LOADER) addUploading(node);
  },
});
