// A few rows, pictures or lines of the chosen data.

import { h, slot } from "../parts/dom.js";
import { table } from "../parts/table.js";
import { api } from "../shell/api.js";
import { READ_ONLY } from "../shell/session.js";

const TITLE = "A sample of the data";

function rowsOf({ columns, rows }, dataset) {
  const isUnder = (setting, name) => [dataset[setting] ?? []].flat().includes(name);
  const kindOf = (name) => (isUnder("target", name) ? "target" : isUnder("ignore", name) && "ignored");
  const column = (title, place) => ({ title, kind: kindOf(title), cell: (row) => row[place] });
  return table(TITLE, columns.map(column), rows);
}

function thumbnail({ label, png }) {
  return h("figure", {}, h("img", { src: `data:image/png;base64,${png}`, alt: "" }), h("figcaption", {}, label));
}

function shown(sample, dataset) {
  const region = { role: "region", "aria-label": TITLE };
  if (sample?.rows.length) return rowsOf(sample, dataset);
  if (sample?.pictures.length) return h("div.thumbnails", region, sample.pictures.map(thumbnail));
  return sample?.text && h("pre", { ...region, tabindex: 0 }, sample.text);
}

// Data that cannot be read shows nothing here: the check of the study says why.
export function samplePlace(form) {
  const node = slot("div.sample", shown);
  let asked;

  async function refresh() {
    const dataset = structuredClone(form.draft.get("dataset"));
    const key = JSON.stringify(dataset);
    if (key === asked || READ_ONLY) return;
    asked = key;
    const sample = dataset?.path && (await api("datasets/sample", "POST", { dataset }).catch(() => null));
    if (key === asked) node.show(sample || null, dataset);
  }
  return { node, refresh };
}
