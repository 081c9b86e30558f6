// A choice from one of the catalog's tables, such as a model or an activation, with its settings.

import { h } from "../parts/dom.js";
import { actionButton } from "../parts/widgets.js";
import { menu, textField, textFields } from "./fields.js";
import { problemPlace } from "./problems.js";

const LABEL = { kind: "string", help: "what to call it on the leaderboard; by default, its name and settings" };

export const FORMULA_EXAMPLES = { f: "x * sigmoid(a * x)", parameters: "a: 1", bounds: "a: 0, 2" };

function withExamples({ name, settings }) {
  const examples = name === "formula" ? FORMULA_EXAMPLES : {};
  const hinted = ([key, setting]) => [key, { ...setting, example: examples[key] && `such as ${examples[key]}` }];
  return Object.fromEntries(Object.entries(settings).map(hinted));
}

export function chosenRow(form, path, rows) {
  return rows.find((row) => row.name === form.draft.get(`${path}.name`));
}

// With `otherwise`, the choice may be left out.
function kindMenu(form, path, rows, otherwise) {
  function pick(name) {
    form.draft.set(path, name ? { name } : undefined);
    form.rebuild(path);
  }
  const options = rows.map(({ name }) => [name, name]);
  if (otherwise) options.unshift(["", otherwise]);
  const control = menu(path, options, String(form.draft.get(`${path}.name`) ?? ""), pick);
  control.classList.add("kinds");
  control.ariaLabel = path;
  return control;
}

// A label that came with a preset or a copy describes the settings that it came with, so it goes when they change.
function settingsOf(form, path, row) {
  const { draft } = form;
  const labelPath = `${path}.label`;
  function labelTyped() {
    draft.save({ ownLabels: [...draft.ownLabels, draft.get(labelPath)] });
  }
  function settingTyped() {
    if (draft.ownLabels.includes(draft.get(labelPath))) return;
    draft.set(labelPath, undefined);
    fields.querySelector(`[name="${labelPath}"]`).value = "";
  }
  const label = textField(form, labelPath, LABEL, labelTyped);
  const fields = h("div.fields", {}, textFields(form, path, withExamples(row), settingTyped), label);
  const needed = Object.values(row.settings).some((setting) => setting.required);
  const open = needed || Object.keys(draft.get(path)).length > 1;
  return h("details", { open }, h("summary", {}, "Settings"), fields);
}

export function choice(form, path, rows, { otherwise, beside } = {}) {
  const row = chosenRow(form, path, rows);
  return h(
    "div.choice",
    {},
    h("div.row", {}, kindMenu(form, path, rows, otherwise), h("span.spacer"), beside),
    row && h("p.muted", {}, row.help),
    problemPlace(path),
    row && settingsOf(form, path, row),
  );
}

// `shortcuts` are [text, name] pairs: buttons that add that very choice.
export function choiceList(form, key, rows, addText, shortcuts = []) {
  const list = form.draft.get(key) ?? [];
  function replace(changed, focus) {
    form.draft.set(key, changed);
    form.rebuild(focus);
  }
  function addNamed(name) {
    replace([...list, { name }], `${key}.${list.length}`);
  }
  function add() {
    const unused = rows.find((row) => !list.some(({ name }) => name === row.name)) ?? rows[0];
    addNamed(unused.name);
  }
  function item(_, index) {
    const remove = actionButton("button.quiet", "Remove", () => replace(list.toSpliced(index, 1), `add-${key}`));
    return choice(form, `${key}.${index}`, rows, { beside: remove });
  }
  const adding = h("button", { type: "button", name: `add-${key}`, onclick: add }, addText);
  const others = shortcuts.map(([text, name]) => actionButton("button", text, () => addNamed(name)));
  return [list.map(item), problemPlace(key), h("p.row", {}, adding, others)];
}
