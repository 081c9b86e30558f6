// The cards under "More": all that a default study does not need.

import { h } from "../parts/dom.js";
import { spaced } from "../parts/format.js";
import { heading } from "../parts/widgets.js";
import { choice, choiceList } from "./choices.js";
import { menuField, textField, textFields, tickBox } from "./fields.js";
import { sectionSettings, studySettings } from "./schema.js";
import { typed } from "./values.js";

const FROM_DATA = ["", "from the data"];
const RANGES = "A range, such as 0.01..0.3 log, or choices, such as 64 | 128, are tuned for each arm.";
const EVIDENCE =
  "With seeds of 5..40, every arm gets 5, and up to 40 until it is settled; one number is exact. " +
  "The margin is the least difference that matters, in the metric's units: 0.01 is one point of accuracy.";
export const FROZEN = "If a learned activation wins, train it frozen too, to see whether learning made the gain";

function card(title, help, ...content) {
  return h("section.card", {}, heading(title, help), content);
}

function fields(...content) {
  return h("div.fields", {}, content);
}

function ownFields(form, names, changes = {}) {
  const settings = Object.entries(studySettings(form.schema, names));
  return settings.map(([name, setting]) => textField(form, name, { ...setting, ...changes[name] }));
}

function sectionFields(form, section) {
  return textFields(form, section, sectionSettings(form.schema, section));
}

function taskFields(form) {
  const { catalog, draft } = form;
  const metricsOf = (name) => catalog.tasks.find((task) => task.name === name)?.metrics;
  const all = catalog.metrics.map((metric) => metric.name);
  const offered = [...new Set(metricsOf(draft.get("task")) ?? all)];
  const labelOf = (name) => catalog.metrics.find((metric) => metric.name === name).label;
  function dropUnsuitedMetric() {
    const suited = metricsOf(draft.get("task")) ?? all;
    if (draft.get("metric") && !suited.includes(draft.get("metric"))) draft.set("metric", undefined);
  }
  const tasks = catalog.tasks.map(({ name }) => [name, spaced(name)]);
  return [
    menuField(form, "task", [FROM_DATA, ...tasks], dropUnsuitedMetric),
    menuField(form, "metric", [FROM_DATA, ...offered.map((name) => [name, labelOf(name)])]),
  ];
}

function placementsCard(form) {
  const names = form.catalog.placements.map(({ name }) => name);
  const setting = { kind: "string", length: true, default: ["early", "late"], choices: names };
  const field = textField(form, "placements", setting);
  return card("Placements", `One or several of ${names.join(", ")}.`, h("div.fields.roomy", {}, field));
}

// The defaults depend on the task and the model, so they are shown only once the server has told them.
function trainingFields(form) {
  const settings = Object.entries(form.catalog.training);
  return settings.map(([name, setting]) => textField(form, `training.${name}`, { ...setting, default: null }));
}

export function showTrainingDefaults(node, preview) {
  for (const input of node.querySelectorAll('input[name^="training."]')) {
    const name = input.name.split(".")[1];
    const overruled = name === "epochs" && preview.training?.steps;
    input.placeholder = input.value || overruled ? "" : typed(preview.training?.[name]);
  }
}

export function moreCards(form, dataFields) {
  const { activations, models } = form.catalog;
  const automatic = { example: "from the data" };
  const changes = { seeds: { kind: "integer", bounds: true }, folds: automatic, margin: automatic };
  const evidence = ownFields(form, ["seeds", "folds", "margin", "seed"], changes);
  const arms = choiceList(form, "activations", activations, "Add an activation", [["Type a formula", "formula"]]);
  const own = "the model's own activations";
  const references = choiceList(form, "references", models, "Add a model");
  const machine = [sectionFields(form, "resources"), sectionFields(form, "limits")];
  return [
    card("Task", null, fields(taskFields(form), ownFields(form, ["mode"]))),
    dataFields && card("Reading the data", null, dataFields),
    card("Model", null, choice(form, "model", models, { otherwise: "one that suits the data" })),
    card("Activations", null, arms),
    placementsCard(form),
    card("Training", RANGES, fields(trainingFields(form))),
    card("Tuning", null, fields(sectionFields(form, "search"))),
    card("Evidence", EVIDENCE, fields(evidence), tickBox(form, "frozen_control", FROZEN)),
    card("Baseline", null, choice(form, "baseline", activations, { otherwise: own })),
    card("Reference models", "Trained on the same seeds and splits.", references),
    card("Running", null, fields(ownFields(form, ["priority", "precision"]), machine)),
  ];
}
