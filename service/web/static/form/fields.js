// Fields that edit one setting of the draft. A `setting` is as the catalog describes it.
// `form` has the `draft`, the `catalog`, `changed()`, and `rebuild(focus)` for a change that alters the fields.

import { h } from "../parts/dom.js";
import { spaced } from "../parts/format.js";
import { problemPlace } from "./problems.js";
import { parsed, typed } from "./values.js";

export function labelled(path, control, title = spaced(path.split(".").at(-1))) {
  control.setAttribute("aria-describedby", `problem-${path}`);
  return h("div.field", {}, h("label", {}, title, control), problemPlace(path));
}

export function textField(form, path, setting, edited = () => {}) {
  function oninput() {
    form.draft.set(path, parsed(input.value, setting));
    edited();
    form.changed();
  }
  const words = setting.kind === "boolean" ? ["true", "false"] : (setting.choices ?? []);
  const input = h("input", {
    name: path,
    value: typed(form.draft.get(path)),
    placeholder: typed(setting.default) || setting.example,
    spellcheck: "false",
    title: setting.help,
    list: words.length > 0 && `words-${path}`,
    autocomplete: "off",
    oninput,
  });
  const suggestions = h("datalist", { id: `words-${path}` }, words.map((value) => h("option", { value })));
  return [labelled(path, input), words.length > 0 && suggestions];
}

// Unticked, it leaves the setting out.
export function tickBox(form, path, title) {
  function onchange() {
    form.draft.set(path, input.checked || undefined);
    form.changed();
  }
  const input = h("input", { type: "checkbox", name: path, checked: form.draft.get(path) === true, onchange });
  return h("div", {}, h("label.tick", {}, input, title), problemPlace(path));
}

export function textFields(form, path, settings, edited) {
  return Object.entries(settings).map(([name, setting]) => textField(form, `${path}.${name}`, setting, edited));
}

// `options` are [value, text] or [value, text, group]. A value that they lack, as from a pasted spec, is shown too.
export function menu(path, options, chosen, pick) {
  const known = options.some(([value]) => value === chosen);
  const all = known ? options : [...options, [chosen, chosen]];
  const item = ([value, text]) => h("option", { value, selected: value === chosen }, text);
  const group = ([label, own]) => (label ? h("optgroup", { label }, own.map(item)) : own.map(item));
  const items = [...Map.groupBy(all, (option) => option[2])].map(group);
  return h("select", { name: path, onchange: ({ target }) => pick(target.value) }, items);
}

export function menuField(form, path, options, picked = () => {}) {
  function pick(value) {
    form.draft.set(path, value || undefined);
    picked();
    form.rebuild(path);
  }
  return labelled(path, menu(path, options, typed(form.draft.get(path)), pick));
}
