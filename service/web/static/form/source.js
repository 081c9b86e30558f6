// Where the data comes from: one of the files on the server, or a data set that is built in.

import { h } from "../parts/dom.js";
import { counted, size } from "../parts/format.js";
import { actionButton } from "../parts/widgets.js";
import { warn } from "../shell/alert.js";
import { api } from "../shell/api.js";
import { labelled, menu, textField } from "./fields.js";
import { problemPlace } from "./problems.js";

const ANOTHER_PATH = "/";
const MOST_LISTED = 1000;

// Gives the form what is `stored` on the server, and the `limits` on an upload.
export async function loadStored(form) {
  const { items, limits } = await api(`datasets?limit=${MOST_LISTED}`);
  Object.assign(form, { stored: items, limits });
}

export function useData(form, dataset) {
  form.draft.set("dataset", dataset && { ...dataset });
  form.draft.save({ seen: null });
  form.rebuild("source");
}

function choicesIn(item) {
  return [item.dataset, ...item.others];
}

// A value that begins with a slash is a path, and any other is a built-in set's name.
function sourceMenu(form, hasPath) {
  const own = form.stored.flatMap(choicesIn);
  const builtIn = form.catalog.datasets.filter((row) => !row.settings.path);
  const { name = "", path } = form.draft.get("dataset") ?? {};
  const listed = own.some((choice) => choice.path === path);
  const chosen = hasPath ? ANOTHER_PATH + (listed ? path : "") : String(name);
  function pick(value) {
    const choice = own.find(({ path }) => ANOTHER_PATH + path === value);
    useData(form, choice ?? { name: value === ANOTHER_PATH ? "table" : value });
  }
  const options = [
    ...own.map(({ path }) => [ANOTHER_PATH + path, path.replace(/^uploads\//, ""), "Your data"]),
    [ANOTHER_PATH, "another path on the server…", "Your data"],
    ...builtIn.map(({ name }) => [name, name, "Built in"]),
  ];
  if (!chosen) options.unshift(["", "choose the data"]);
  return { node: labelled("source", menu("source", options, chosen, pick), "data set"), listed };
}

function kindMenu(form) {
  const kinds = form.catalog.datasets.filter((row) => row.settings.path).map(({ name }) => [name, name]);
  const pick = (name) => useData(form, { name, path: form.draft.get("dataset.path") });
  return labelled("kind", menu("kind", kinds, form.draft.get("dataset.name"), pick), "read as");
}

function aboutUpload(form) {
  const path = form.draft.get("dataset.path");
  const item = form.stored.find((each) => each.uploaded && choicesIn(each).some((choice) => choice.path === path));
  if (!item) return null;
  const users = item.studies === 1 ? "1 study uses it" : `${item.studies || "no"} studies use it`;
  async function remove() {
    const loss = item.studies ? " The studies that use it keep their results, but can no longer be extended." : "";
    if (!confirm(`Delete ${item.name} from the server?${loss}`)) return;
    await api(`datasets/${encodeURIComponent(item.name)}?force=${item.studies > 0}`, "DELETE");
    await loadStored(form);
    useData(form, undefined);
  }
  const facts = [item.files > 1 && counted(item.files, "file"), item.bytes && size(item.bytes), users];
  const button = actionButton("button.link.changes", "Delete it", () => remove().catch((error) => warn(error.message)));
  return h("p.muted", {}, facts.filter(Boolean).join(", "), ". ", button);
}

// `row` is the chosen kind of data set, as the catalog has it.
export function source(form, row) {
  const hasPath = Boolean(row?.settings.path);
  const { node, listed } = sourceMenu(form, hasPath);
  const needed = Object.entries(row?.settings ?? {}).filter(([, setting]) => setting.required);
  const typed = needed.filter(([name]) => name !== "path" || !listed);
  const fields = typed.map(([name, setting]) => textField(form, `dataset.${name}`, setting));
  return [
    h("div.fields.roomy", {}, node, hasPath && kindMenu(form), fields),
    aboutUpload(form) ?? (row && h("p.muted", {}, row.help)),
    problemPlace("dataset"),
  ];
}
