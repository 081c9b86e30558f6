// The form's card for the data: which it is, what to predict, and what the server made of it.

import { h, slot } from "../parts/dom.js";
import { spaced } from "../parts/format.js";
import { actionButton, heading } from "../parts/widgets.js";
import { chosenRow } from "./choices.js";
import { columnChecklist, columnMenu, columnsIn } from "./columns.js";
import { textFields } from "./fields.js";
import { goTo } from "./problems.js";
import { samplePlace } from "./sample.js";
import { source } from "./source.js";
import { understood } from "./understood.js";

const MENUS = ["target", "group", "time"];
const LISTS = ["ignore"];
const RARE_LISTS = ["keep", "categorical", "text"];

function settingsWhere(row, test) {
  return Object.fromEntries(Object.entries(row?.settings ?? {}).filter(([name, setting]) => test(name, setting)));
}

function usualPicks(form, row, columns) {
  const offered = (names) => names.filter((name) => row?.settings[name]);
  const menus = offered(MENUS).map((name) => columnMenu(form, name, row.settings[name], columns));
  const lists = offered(LISTS).map((name) => columnChecklist(form, name, row.settings[name], columns));
  return h("div.fields.thirds", {}, menus, lists);
}

function rarePicks(form, row, columns) {
  const list = (name, options) => columnChecklist(form, name, row.settings[name], columns, options);
  const lists = RARE_LISTS.filter((name) => row?.settings[name]).map((name) => list(name));
  return h("div.fields", {}, row?.settings.target?.length && list("target", { hasMenu: true }), lists);
}

// A reader's complaint may name a setting, as in "set `header: false`", whose field lies under More.
function settingsNamed(answer, settings) {
  const messages = (answer.errors ?? []).filter(({ field }) => field === "dataset").map(({ message }) => message);
  return Object.keys(settings).filter((name) => messages.some((text) => new RegExp(`\`${name}[\`:]`).test(text)));
}

function shortcut(form, name) {
  const go = () => goTo(form.node, form.node.querySelector(`[data-path="dataset.${name}"]`));
  return actionButton("button.link", `Set ${spaced(name)}`, go);
}

export function dataCard(form, dropZone) {
  const row = chosenRow(form, "dataset", form.catalog.datasets);
  const picked = [...MENUS, ...LISTS, ...RARE_LISTS];
  const usual = slot("div", (columns) => usualPicks(form, row, columns));
  const rare = slot("div", (columns) => rarePicks(form, row, columns));
  const summary = slot("div", (preview) => understood(preview, form.catalog.metrics));
  const shortcuts = slot("p.row", (names) => names.map((name) => shortcut(form, name)));
  const sample = samplePlace(form);
  const others = settingsWhere(row, (name, setting) => !setting.required && !picked.includes(name));

  function show(answer) {
    const path = form.draft.get("dataset.path");
    const { seen } = form.draft;
    const columns = columnsIn(answer, seen && seen.path === path ? seen.columns : null);
    form.draft.save({ seen: { path, columns } });
    const chosen = columns && picked.map((name) => form.draft.get(`dataset.${name}`));
    usual.show(columns, chosen);
    rare.show(columns, chosen);
    shortcuts.show(settingsNamed(answer, others));
    sample.refresh();
    summary.show(answer.data && answer);
  }
  show({});
  return {
    node: h("section.card", {}, heading("Data"), dropZone, source(form, row), shortcuts, sample.node, usual, summary),
    more: row && [h("div.fields", {}, textFields(form, "dataset", others)), rare],
    show,
  };
}
