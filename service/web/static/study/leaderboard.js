// The leaderboard.

import { h } from "../parts/dom.js";
import { capitalised, count, pValue, seconds, settings } from "../parts/format.js";
import { table, wrapped } from "../parts/table.js";
import { amount, difference, interval, score, scoreHeading, whichWay } from "../parts/units.js";
import { extent, verdictTag } from "../parts/verdicts.js";
import { code, heading } from "../parts/widgets.js";

function armCell(row, recommended) {
  const details = [
    row.arm === recommended && "recommended",
    ["baseline", "finalist"].includes(row.role) && row.activation,
    row.role !== "finalist" && settings(row.params),
    row.barely_moved && "barely moved",
    row.diverged && `${row.diverged} diverged`,
    row.failed && `${row.failed} failed`,
  ];
  const text = row.arm.split(/(?=@)/).map((part) => [part, h("wbr")]); // a long name breaks before its placement
  const name = row.trial ? h("a", { href: `#/trials/${row.trial}` }, text) : text;
  return wrapped(name, details.filter(Boolean).join(" · "));
}

function verdictCell(row, units) {
  const advice = row.seeds_needed ? `≈ ${row.seeds_needed} seeds would settle it` : null;
  return [verdictTag(row, units), advice && h("span.muted.wide-only", {}, advice)];
}

function intervalCell(row, { units, margin }, low, high) {
  const share = (value) => (high === low ? 0.5 : (value - low) / (high - low));
  const at = (value) => Math.min(100, Math.max(0, 4 + 92 * share(value)));
  const known = row.delta_low != null;
  const span = `95% interval ${interval(units, row.delta_low, row.delta_high)} ${units.unit}`.trim();
  const text = known ? span : "no interval";
  return h(
    `div.interval.${row.verdict}`,
    { role: "img", "aria-label": text, title: text },
    margin && h("i.margin", { style: `left:${at(-margin)}%;right:${100 - at(margin)}%` }),
    h("i.zero", { style: `left:${at(0)}%` }),
    known && h("i.span", { style: `left:${at(row.delta_low)}%;right:${100 - at(row.delta_high)}%` }),
    row.delta != null && h("i.point", { style: `left:${at(row.delta)}%` }),
  );
}

export function differenceCell(row, units) {
  if (row.role === "baseline") return null;
  return [difference(units, row.delta), h("span.muted", {}, interval(units, row.delta_low, row.delta_high))];
}

export function differenceTitle(units) {
  return units.unit ? `Difference, ${units.unit}` : "Difference";
}

function columnsOf(board) {
  const { rows, units, margin, recommendation } = board;
  const low = Math.min(-margin, ...extent(rows));
  const high = Math.max(+margin, ...extent(rows));
  return [
    { title: "#", kind: "number.wide-only", cell: (row) => (row.runs ? row.rank : "") },
    { title: "Arm", cell: (row) => armCell(row, recommendation.arm) },
    { title: "Verdict", cell: (row) => verdictCell(row, units) },
    { title: "Against the baseline", kind: "wide-only", cell: (row) => intervalCell(row, board, low, high) },
    { title: differenceTitle(units), kind: "number", cell: (row) => differenceCell(row, units) },
    { title: "p", kind: "number", cell: (row) => pValue(row.p_value) },
    { title: scoreHeading(units, "Val"), kind: "number", cell: (row) => score(units, row.val_score) },
    { title: scoreHeading(units, "Test"), kind: "number", cell: (row) => score(units, row.test_score) },
    { title: "Runs", kind: "number", cell: (row) => row.runs },
    { title: "Parameters", kind: "number", cell: (row) => count(row.parameters) },
    { title: "Train s", kind: "number", cell: (row) => seconds(row.train_seconds) },
  ];
}

function notesOf(rows) {
  const noted = rows.filter((row) => row.notes.length || row.adapt);
  const note = (row) => [h("p", {}, h("b", {}, row.arm), " ", row.notes.join(" ")), row.adapt && code(row.adapt)];
  return noted.length > 0 && h("details", {}, h("summary", {}, "Notes and code for each arm"), noted.map(note));
}

// A study of the first release has no margin, and keeps the order that it had then.
function helpFor({ units, margin }) {
  const order = margin ? "Ordered by verdict, and then by gain" : `Ranked by validation ${units.label}`;
  const sentences = [
    `${order}; judged on test data.`,
    `${capitalised(whichWay(units))}.`,
    "Each difference from the baseline has its 95% interval, over seeds and test examples.",
    margin && `The margin is ${amount(units, margin)}: an arm whose interval lies within it is equivalent.`,
    "p is corrected for the number of comparisons.",
  ];
  return sentences.filter(Boolean).join(" ");
}

export function leaderboardCard(board) {
  return [
    heading(board.provisional ? "Leaderboard (provisional)" : "Leaderboard", helpFor(board)),
    table("Leaderboard", columnsOf(board), board.rows, ".board"),
    notesOf(board.rows),
  ];
}
