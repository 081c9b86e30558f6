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

// From the answer to a check: a preview, or a refusal that lists what may be chosen.
export function columnsIn(answer) {
  const refused = answer.errors?.find((error) => error.field.startsWith("dataset.") && error.choices?.length);
  if (refused) return refused.choices;
  const used = Object.keys(answer.data?.columns ?? {});
  return used.length ? [...used, ...Object.keys(answer.data.left_out)] : null;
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
  if (!columns) return !hasMenu && textField(form, path, setting);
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
  return h("fieldset", {}, h("legend", {}, TITLES[name]), list, !hasMenu && problemPlace(path));
}
