// A data set's settings that name columns. They are picked from a list once the server has read the file's header.

import { h } from "../parts/dom.js";
import { labelled, menu, textField } from "./fields.js";
import { problemPlace } from "./problems.js";

const TITLES = {
  target: "columns to predict, if there are several",
  ignore: "columns to ignore",
  keep: "columns to use although they look like row numbers",
  categorical: "columns whose numbers are only names",
  text: "the text to read, for a model with a tokenizer",
};

// From the answer to a check: a preview, or a refusal that lists what may be chosen. The columns `seen` before in
// this file stay, in their order, when one is ignored or when some other mistake stops the file from being read.
export function columnsIn(answer, seen) {
  const refused = answer.errors?.find((error) => error.field.startsWith("dataset.") && error.choices?.length);
  if (refused) return refused.choices;
  const used = Object.keys(answer.data?.columns ?? {});
  if (!used.length) return seen;
  const all = [...used, ...Object.keys(answer.data.left_out)];
  const known = new Set(seen);
  return all.length === known.size && all.every((column) => known.has(column)) ? seen : all;
}

// Until a target is picked, the server's complaint is about its default, which the user never asked for.
export function askingForTarget(errors, draft) {
  const unpicked = (error) => error.field === "dataset.target" && error.choices.length && !draft.get(error.field);
  return errors.map((error) => (unpicked(error) ? { ...error, message: "Choose the column to predict." } : error));
}

function chosenAt(form, path) {
  return [form.draft.get(path) ?? []].flat().map(String);
}

export function columnMenu(form, name, setting, columns) {
  const path = `dataset.${name}`;
  if (!columns) return textField(form, path, setting);
  const chosen = chosenAt(form, path);
  function pick(column) {
    form.draft.set(path, column || undefined);
    form.changed();
  }
  const usual = setting.default ? "choose a column" : "none";
  const unset = columns.includes(setting.default) ? `${setting.default} (the default)` : usual;
  const options = [["", unset], ...columns.map((column) => [column, column])];
  return labelled(path, menu(path, options, chosen.join(", "), pick));
}

// A setting that also has a menu leaves its complaints to that.
export function columnChecklist(form, name, setting, columns, { hasMenu = false } = {}) {
  const path = `dataset.${name}`;
  if (!columns) return !hasMenu && h("div.columns", {}, textField(form, path, { ...setting, example: setting.help }));
  const chosen = chosenAt(form, path);
  function onchange() {
    const ticked = [...list.querySelectorAll(":checked")].map((box) => box.value);
    form.draft.set(path, ticked.length ? ticked : undefined);
    form.changed();
  }
  function box(column) {
    const input = h("input", { type: "checkbox", value: column, checked: chosen.includes(column), onchange });
    return h("label", {}, input, column);
  }
  const list = h("div.checklist.scroll", {}, [...new Set([...columns, ...chosen])].map(box));
  const group = { role: "group", "aria-label": TITLES[name], open: name === "ignore" || chosen.length > 0 };
  return h("details.columns", group, h("summary", {}, TITLES[name]), list, !hasMenu && problemPlace(path));
}
