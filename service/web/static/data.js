"use strict";
// How the server read a study's data.

const MOST_LISTED = 30;

function listed(pairs) {
  const entries = Object.entries(pairs ?? {}).map(([name, value]) => `${name} (${value.toLocaleString("en")})`);
  const hidden = entries.length - MOST_LISTED;
  const shown = entries.slice(0, MOST_LISTED).join(", ");
  return hidden > 0 ? `${shown}, and ${hidden} more` : shown;
}

function dataSummary(data) {
  if (!data) return null;
  const leftOut = Object.entries(data.left_out).map(([name, reason]) => h("div", {}, `${name}: ${reason}`));
  const understood = facts({
    Task: data.task.replaceAll("_", " "),
    Shape: data.shape.join(" × "),
    Splits: listed(data.sizes),
    Classes: listed(data.classes),
    Columns: listed(data.columns),
    "Left out": leftOut.length ? leftOut : null,
  });
  const notes = data.notes.map((note) => h("p.muted", {}, note));
  return h("div", { role: "region", "aria-label": "How the data was read" }, understood, notes);
}
