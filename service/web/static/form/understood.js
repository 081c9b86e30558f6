// What the server understood of the data.

import { h } from "../parts/dom.js";
import { count, spaced } from "../parts/format.js";
import { whichWay } from "../parts/units.js";
import { facts } from "../parts/widgets.js";

const MOST_LISTED = 30;

function listed(names) {
  const shown = names.slice(0, MOST_LISTED).join(", ");
  return names.length > MOST_LISTED ? `${shown}, and ${names.length - MOST_LISTED} more` : shown;
}

function withCounts(counts) {
  return listed(Object.entries(counts ?? {}).map(([name, number]) => `${name} (${count(number)})`));
}

function columnsByKind(columns) {
  const inputs = Object.keys(columns).filter((name) => columns[name] !== "target");
  const kinds = [...Map.groupBy(inputs, (name) => columns[name])];
  return kinds.length > 0 && kinds.map(([kind, names]) => h("div", {}, h("b", {}, `${kind}: `), listed(names)));
}

export function understood(preview, metrics) {
  if (!preview) return null;
  const { task, metric, data } = preview;
  const units = metrics.find(({ name }) => name === metric);
  const targets = Object.keys(data.columns).filter((name) => data.columns[name] === "target");
  const leftOut = Object.entries(data.left_out).map(([name, reason]) => h("div", {}, `${name}: ${reason}`));
  const summary = facts({
    Task: spaced(task),
    "Judged by": `${units.label} (${whichWay(units)})`,
    Predicts: listed(data.targets.length ? data.targets : targets),
    Classes: withCounts(data.classes),
    Shape: data.shape.join(" × "),
    Splits: withCounts(data.sizes),
    Columns: columnsByKind(data.columns),
    "Left out": leftOut.length > 0 && leftOut,
  });
  const notes = data.notes.map((note) => h("p.muted", {}, note));
  return h("div.understood", { role: "region", "aria-label": "How the data was read" }, summary, notes);
}
