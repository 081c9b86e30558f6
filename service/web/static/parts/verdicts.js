// Verdicts as signs and words. An arrow points the way that the score moved, and its colour says if that is good.

import { h } from "./dom.js";
import { gain } from "./units.js";

export function verdictSign(verdict, units) {
  const [better, worse] = gain(units, 1) > 0 ? ["▲", "▼"] : ["▼", "▲"];
  return { better, worse, equivalent: "≈", unstable: "⚠" }[verdict];
}

export function signed(verdict, units, text) {
  const sign = verdictSign(verdict, units);
  return sign ? `${sign} ${text}` : text;
}

// Why a leaderboard's row has no result, or null if it has one.
export function whyNoResult(row) {
  if (row.runs) return null;
  if (row.diverged || row.verdict === "unstable") return "diverged";
  if (row.failed) return "failed";
  return row.provisional ? "no runs yet" : "no trial survived";
}

export function verdictTag(row, units) {
  if (!row.runs && row.verdict !== "unstable") return h("span.tag", {}, whyNoResult(row));
  return h(`span.tag.${row.verdict}`, {}, signed(row.verdict, units, row.verdict));
}

// The differences that set a scale. An unstable arm's huge ones would flatten all the others.
export function extent(rows) {
  const stable = rows.filter((row) => row.verdict !== "unstable");
  return stable.flatMap((row) => [row.delta, row.delta_low, row.delta_high]).filter((value) => value != null);
}
