// The heat map of activations by placements.

import { h } from "../parts/dom.js";
import { table, wrapped } from "../parts/table.js";
import { difference, differenceHeading, gain } from "../parts/units.js";
import { extent, signed, verdictSign, whyNoResult } from "../parts/verdicts.js";
import { heading } from "../parts/widgets.js";

const TITLE = "Activation by placement";
const ORDER = ["all", "early", "late", "middle", "first", "last", "sites"];
const STRONGEST = 45; // percent of the colour, beyond which the text is hard to read

function byKindThenNumber(a, b) {
  const kind = (placement) => ORDER.indexOf(placement.split(":")[0]);
  return kind(a) - kind(b) || a.localeCompare(b, "en", { numeric: true });
}

function cellOf(row, units, most) {
  if (!row) return h("div.gap", {}, "not in the study");
  if (row.delta == null) return h("div.gap", {}, whyNoResult(row) ?? "no baseline");
  const colour = gain(units, row.delta) < 0 ? "--worse" : "--better";
  const strength = STRONGEST * Math.min(1, Math.abs(row.delta) / most);
  const style = `background:color-mix(in srgb, var(${colour}) ${strength.toFixed(1)}%, var(--neutral))`;
  return h("div.cell", { title: row.verdict, style }, signed(row.verdict, units, difference(units, row.delta)));
}

export function heatCard({ rows: all, units }) {
  const rows = all.filter((row) => row.role === "activation");
  if (rows.length < 2 || !rows.some((row) => row.runs || row.diverged || !row.provisional)) return null;
  const placements = [...new Set(rows.map((row) => row.placement))].sort(byKindThenNumber);
  // Scaled by the intervals too, so that differences within the noise stay pale.
  const most = Math.max(Number.MIN_VALUE, ...extent(rows).map(Math.abs));
  const groups = [...Map.groupBy(rows, (row) => row.label)].sort(([a], [b]) => a.localeCompare(b));
  const columnOf = (placement) => ({
    title: placement,
    cell: ([, own]) => cellOf(own.find((row) => row.placement === placement), units, most),
  });
  const columns = [{ title: "Activation", cell: ([name]) => wrapped(name) }, ...placements.map(columnOf)];
  const help =
    `Test ${differenceHeading(units)}: each arm minus the baseline. Blue is better and orange worse; ` +
    `${verdictSign("better", units)} and ${verdictSign("worse", units)} mark the differences that are settled.`;
  return [heading(TITLE, help), table(TITLE, columns, groups, ".heat")];
}
