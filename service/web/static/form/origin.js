// Where the draft comes from: a preset, another study, or a pasted spec.

import { h, fill } from "../parts/dom.js";
import { spaced } from "../parts/format.js";
import { actionButton, heading } from "../parts/widgets.js";
import { recalled, rewrite } from "../shell/address.js";
import { api, request } from "../shell/api.js";
import { labelled, menu, textField } from "./fields.js";

function presetNamed(form, name) {
  return form.catalog.presets.find((preset) => preset.name === name);
}

// Takes up what the address asks for, once: after that, a reload or Back finds the draft as it was left.
export async function followAddress(form, presetName) {
  const copied = recalled("copy");
  const preset = presetNamed(form, presetName);
  if (copied) form.draft.replace((await api(`studies/${encodeURIComponent(copied)}`)).spec);
  else if (preset) form.draft.usePreset(preset);
  if (form.node.isConnected) rewrite("#/new");
}

// What of the draft is the user's own, with a way to drop it or to get an earlier one back.
export function ownChanges(form, edited, hasEarlier) {
  const { draft } = form;
  function startOver() {
    draft.replace(presetNamed(form, draft.preset)?.study, draft.preset);
    form.rebuild("preset");
  }
  function bringBack() {
    draft.bringBack();
    form.rebuild("preset");
  }
  const names = edited.map((path) => spaced(path.split(".").at(-1))).join(", ");
  if (edited.length) return [`You changed: ${names}. `, actionButton("button.link", "Start over", startOver)];
  return hasEarlier && actionButton("button.link", "Bring back what I had typed", bringBack);
}

export function pasteBox(form) {
  const text = h("textarea", { rows: 6, spellcheck: "false", "aria-label": "A study, as YAML or JSON" });
  const refusal = h("p.error", { role: "alert" });
  async function use() {
    try {
      form.draft.replace(await request("parse", "POST", text.value));
    } catch (error) {
      fill(refusal, error.message);
      return;
    }
    fill(refusal);
    form.rebuild();
  }
  const button = actionButton("button", "Fill in the form", use);
  return h("details", {}, h("summary", {}, "Paste a spec"), text, refusal, button);
}

export function originCard(form, ...below) {
  function pick(name) {
    form.draft.usePreset(presetNamed(form, name));
    form.rebuild("preset");
  }
  const options = [["", "no preset"], ...form.catalog.presets.map(({ name }) => [name, name])];
  const presets = labelled("preset", menu("preset", options, form.draft.preset, pick), "start from");
  const name = textField(form, "name", { kind: "string", help: "by default, the data's and the model's" });
  const help = presetNamed(form, form.draft.preset)?.help;
  const fields = h("div.fields.roomy", {}, presets, name);
  return h("section.card", {}, heading("Study"), fields, help && h("p.muted", {}, help), below);
}
