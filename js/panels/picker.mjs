// A picker on its node: which picture its geometry is used on, and how much of the result can be known.

import { addPanel, fileUrl, refresh, setWidgets } from "../host/panels.mjs";
import { isLink } from "../host/prompt.mjs";
import { reports, settingsOf, valueOf } from "../host/runs.mjs";
import { grid, thumbnail } from "../picker/pictures.mjs";

const FRAMES = ["EscherFrame", "EscherFrameFromMask"];
// Those that take a geometry, the most telling first, with the inputs that their picture depends on. Others make their own.
const TAKERS = {
  EscherTilingMotif: undefined,
  EscherWarp: ["image", "operator"],
  EscherKSampler: undefined,
  EscherTilingField: ["image", "mask"],
  EscherZoomLoop: ["image"],
  EscherSampler: undefined,
  EscherFrameFromMask: undefined,
  EscherFrame: undefined,
};
// Stock nodes that pass on a picture with its shape and content.
const PASSERS = { ImageScaleBy: "image", ImageScaleToTotalPixels: "image", VAEEncode: "pixels", SetLatentNoiseMask: "samples" };
const SHAPING = ["geometry", "operator", "width", "height"];
const RUN = "Run the workflow to see";

const loaded = (type, path, options) => path && thumbnail(fileUrl(type, path, options), refresh);

/** The nodes that take a geometry, each with the frames that it passes on its way there. */
function takers(prompt, id, frames = []) {
  return prompt.users(id, "geometry").filter((user) => prompt.type(user) in TAKERS && !frames.includes(user)).flatMap((user) =>
    FRAMES.includes(prompt.type(user))
      ? [{ user, frames: [...frames, user] }, ...takers(prompt, user, [...frames, user])]
      : [{ user, frames }],
  );
}

/** Whether a node is given a finished spiral, and not the picture to make one of. */
function takesSpiral(prompt, user) {
  const { operator, start } = settingsOf(prompt, user).values;
  return prompt.type(user) === "EscherZoomLoop" || start === "twisted" || ["untwist", "project", "unroll"].includes(operator);
}

/** The [folder, path] that a link comes straight from. */
function fileOf(prompt, link) {
  const name = isLink(link) && prompt.type(link[0]) === "LoadImage" && prompt.inputs(link[0]).image;
  if (typeof name !== "string") return undefined;
  const [, path, type] = name.match(/^(.*?)(?: \[(\w+)\])?$/s);
  return [type ?? "input", path];
}

/** What a link will carry, if that can be known without a run: a {picture}, or only its {shape}. */
function foreseen(prompt, link) {
  if (!isLink(link)) return {};
  const [type, file] = [prompt.type(link[0]), fileOf(prompt, link)];
  if (type in PASSERS) return foreseen(prompt, prompt.inputs(link[0])[PASSERS[type]]);
  if (file) {
    const picture = loaded(...file);
    // Load Image gives the colours that transparency hides.
    return { picture: picture?.hasAlpha ? loaded(...file, { channel: "rgb" }) : picture };
  }
  if (!/^Empty.*Latent/.test(type)) return {};
  const { values, unknown } = settingsOf(prompt, link[0]);
  return unknown.length || !(values.width > 0 && values.height > 0) ? {} : { shape: [values.width, values.height] };
}

function startOf(prompt, user) {
  const sampler = prompt.type(user) === "EscherSampler" ? prompt.users(user, "sampler")[0] : user;
  const { image, latent_image: latent, mask } = sampler ? prompt.inputs(sampler) : {};
  const isCutOut = prompt.type(user) === "EscherTilingField" && !isBlank(prompt, mask);
  return prompt.type(user) === "EscherTilingMotif" || isCutOut ? {} : foreseen(prompt, image ?? latent);
}

function isBlank(prompt, mask) {
  const file = fileOf(prompt, mask);
  return file ? loaded(...file)?.hasAlpha === false : !mask;
}

/** A frame with nothing painted leaves the spiral as it is. */
function isIdle(prompt, frame) {
  if (prompt.type(frame) !== "EscherFrameFromMask") return false;
  const { exact } = reports(prompt, frame, "escher_frame", ["mask"]);
  return exact ? !valueOf(exact) : isBlank(prompt, prompt.inputs(frame).mask);
}

/** The picture to show, and a note if it may not be the one that will be used. */
function pictureFor(prompt, user, report) {
  const type = prompt.type(user);
  const same = report?.changes() === 0 ? report : reports(prompt, user, "escher_used", TAKERS[type]).exact;
  const { plain, result } = valueOf(same ?? report) ?? {};
  const [used, start] = [loaded("temp", plain), startOf(prompt, user)];
  if (used && same) return { picture: used };
  if (takesSpiral(prompt, user) && !used) {
    const like = start.picture ?? loaded("temp", result);
    return { picture: grid(like ? [like.width, like.height] : start.shape), note: "A grid stands in for the untwisted picture." };
  }
  if (start.picture && !takesSpiral(prompt, user)) {
    return { picture: start.picture, note: type.endsWith("Sampler") ? "The sampler starts from this picture." : "" };
  }
  const isReshaped = used && start.shape && Math.abs(used.width / used.height / (start.shape[0] / start.shape[1]) - 1) > 0.02;
  if (used && !isReshaped) return { picture: used, note: "This is the last run's picture." };
  const canReport = type !== "EscherSampler" && !FRAMES.includes(type);
  return { picture: grid(start.shape), note: canReport ? `${RUN} your picture in place of this grid.` : "A grid stands in for the picture." };
}

/** What a picker is to show. `Picker.show` describes it. */
function sceneOf(prompt, id) {
  const { values: settings, given, unknown } = settingsOf(prompt, id);
  const linked = (names) => (names.length ? `Another node sets ${names.join(", ")}.` : "");
  const rank = ({ user }) => Object.keys(TAKERS).indexOf(prompt.type(user)) + (takesSpiral(prompt, user) ? 4 : 0);
  const [taker] = takers(prompt, id).sort((a, b) => rank(a) - rank(b));
  if (!taker) return { settings, given, unknown, picture: grid(), note: "A grid stands in for the picture.", obstacle: linked(unknown) };

  const { user, frames } = taker;
  const { exact, last } = reports(prompt, user, "escher_used");
  const report = exact ?? last;
  const { picture, note } = pictureFor(prompt, user, report);
  const { values: { operator, width, height }, unknown: theirs } = settingsOf(prompt, user);
  const isFramed = !frames.every((frame) => isIdle(prompt, frame));
  const obstacle =
    linked([...unknown, ...theirs.filter((name) => SHAPING.includes(name))]) ||
    (isFramed && "A frame sets the centre and size.") ||
    (picture.hasAlpha && "A cut-out's copies are stacked.") ||
    (["droste", "unroll"].includes(operator) && `There is no preview of ${operator}.`);

  // A run's result stands until the geometry changes, or another picture takes the place of its own.
  const { plain, framed, result, centre } = valueOf(report) ?? {};
  const stands = exact || (report && !report.changes(SHAPING) && (!plain || picture === loaded("temp", plain)));
  const rendered = stands ? { result: loaded("temp", result), framed: loaded("temp", framed), centre } : {};
  return {
    settings, unknown, picture, obstacle, ...rendered,
    given: isFramed ? [...given, "center_x", "center_y", "inset_scale"] : given,
    note: stands && !exact && !note ? "This is the last run's result." : note,
    isFramed,
    shape: width && height && operator !== "untwist" ? [width, height] : undefined,
    hasEyes: !["droste", "unroll"].includes(operator),
  };
}

export function addPicker(node, Kind, height) {
  const picker = new Kind(node.comfyClass, (values) => setWidgets(node, values));
  addPanel(node, "picker", { element: picker.element, update: (prompt, id) => picker.show(sceneOf(prompt, id)) }, 340, height);
}
