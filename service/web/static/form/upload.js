// The place where a file is dropped, and its way to the server.

import { h, fill } from "../parts/dom.js";
import { count, size } from "../parts/format.js";
import { actionButton } from "../parts/widgets.js";
import { sendFile } from "../shell/api.js";
import { READ_ONLY } from "../shell/session.js";
import { loadStored, useData } from "./source.js";

const KINDS = "A table, an npz, a text, a picture, or a zip with a folder of pictures for each class.";

function obstacle(files, isFolder, limits) {
  if (isFolder) return "That is a folder. Zip it first, or send it with: actune upload FOLDER";
  if (files.length > 1) return "Drop one file at a time. Zip files that belong together.";
  const [{ name, size: bytes }] = files;
  return bytes > limits.bytes && `${name} has ${size(bytes)}, but the most for an upload is ${size(limits.bytes)}.`;
}

// One that a study uses is not asked about, as the server will not replace it.
function mayReplace(name, stored) {
  const earlier = stored.find((item) => item.uploaded && item.name === name.normalize());
  return !earlier || earlier.studies > 0 || confirm(`Replace the earlier upload named ${name}?`);
}

function progressOf(file, cancel) {
  const bar = h("progress", { value: 0, max: file.size, "aria-label": "Upload" });
  const text = h("span", {}, file.name);
  const button = actionButton("button.quiet", "Cancel", cancel);
  function show(sent) {
    const isSent = sent >= file.size;
    bar.value = sent;
    button.hidden = isSent;
    fill(text, isSent ? `Storing ${file.name}…` : `${file.name}: ${size(sent)} of ${size(file.size)}`);
  }
  return { node: h("p.row", {}, bar, text, button), show };
}

function askBeforeLeaving(event) {
  event.preventDefault();
}

// Its `listeners` are for the whole form, so that a file that just misses the zone is not opened by the browser.
export function dropZone(form) {
  const input = h("input", { type: "file", hidden: true, "aria-label": "A file to upload", onchange });
  const choose = actionButton("button", "Choose a file", () => input.click());
  const state = h("div", { "aria-live": "polite" });
  const limit = h("div");
  const invitation = h("p.row", {}, h("b", {}, "Drop your data here"), "or", choose);
  const node = h("div.drop.changes", {}, input, invitation, h("p.muted", {}, KINDS, limit), state);

  async function send(file) {
    const cancelling = new AbortController();
    const progress = progressOf(file, () => cancelling.abort());
    fill(state, progress.node);
    const stored = await sendFile(`datasets/${encodeURIComponent(file.name)}`, file, progress.show, cancelling.signal);
    const files = stored?.files > 1 ? `${count(stored.files)} files, ` : "";
    fill(state, h("p", {}, stored ? `Uploaded ${stored.name} (${files}${size(stored.bytes)}).` : "Cancelled."));
    if (!stored || !form.node.isConnected) return;
    await loadStored(form);
    useData(form, stored.dataset);
  }
  async function take(files, isFolder) {
    if (!files.length || choose.disabled || !form.stored) return;
    const refusal = obstacle(files, isFolder, form.limits);
    fill(state, refusal && h("p.error", { role: "alert" }, refusal));
    if (refusal || !mayReplace(files[0].name, form.stored)) return;
    choose.disabled = true;
    addEventListener("beforeunload", askBeforeLeaving);
    await send(files[0]).catch((error) => fill(state, h("p.error", { role: "alert" }, error.message)));
    removeEventListener("beforeunload", askBeforeLeaving);
    choose.disabled = false;
  }
  function onchange() {
    take([...input.files], false);
    input.value = ""; // so that the same file can be chosen again
  }
  function ondragover(event) {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    node.classList.add("over");
  }
  function ondragleave() {
    node.classList.remove("over");
  }
  function ondrop(event) {
    const { files, items } = event.dataTransfer;
    if (!files.length) return;
    event.preventDefault();
    ondragleave();
    if (!READ_ONLY) take([...files], [...items].some((item) => item.webkitGetAsEntry()?.isDirectory));
  }
  function showLimit() {
    fill(limit, `Up to ${size(form.limits.bytes)}.`);
  }
  return { node, showLimit, listeners: { ondragover, ondragleave, ondrop } };
}
