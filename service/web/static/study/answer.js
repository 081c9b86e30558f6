// What a study concludes, and what to do about it.

import { h } from "../parts/dom.js";
import { code } from "../parts/widgets.js";

// The arm whose change is offered as code.
export function recommendedRow(board) {
  return board.provisional ? undefined : board.rows.find((row) => row.verdict === "better" && row.adapt);
}

// The arm whose model the study's view pictures.
export function picturedRow(board) {
  const kept = [recommendedRow(board), ...board.rows];
  return kept.find((row) => row?.trial);
}

export function answerCard(board, placement) {
  if (board.provisional && !board.rows.some((row) => row.runs || row.diverged)) return null;
  const winner = recommendedRow(board);
  const settled = placement.rows.filter((row) => ["better", "worse", "equivalent"].includes(row.verdict));
  const open = placement.rows.filter((row) => row.verdict === "inconclusive" && row.delta != null);
  const unsettled = `Early against late is not settled for ${open.map((row) => row.label).join(", ")}.`;
  return [
    h("p.lead", {}, board.conclusion),
    winner && [h("p", {}, "To do the same in your own model:"), code(winner.adapt)],
    settled.map((row) => h("p", {}, row.sentence)),
    open.length > 0 && h("p", {}, unsettled),
    board.notes.map((note) => h("p.muted", {}, note)),
  ];
}
