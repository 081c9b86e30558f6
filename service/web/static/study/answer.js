// What a study recommends, and all that is needed to act on it.

import { h } from "../parts/dom.js";
import { code } from "../parts/widgets.js";
import { REPORT } from "../shell/report.js";

// The arm whose model the study's view pictures.
export function picturedRow({ rows, recommendation }) {
  const kept = rows.filter((row) => row.trial);
  return kept.find((row) => row.arm === recommendation.arm) ?? kept[0];
}

function headline({ recommendation: { arm }, rows, provisional }) {
  if (!arm) return h("h2.unsettled", {}, provisional ? "No recommendation yet" : "No recommendation");
  const { activation } = rows.find((row) => row.role === "baseline");
  return h("h2", {}, arm === "baseline" ? `Recommended: the baseline, ${activation}` : `Recommended: ${arm}`);
}

function actions({ arm, adapt, trial }) {
  const download = h("a.button", { href: `api/v1/trials/${trial}/model` }, `Download the model of ${arm}`);
  return [
    adapt && [h("p", {}, "To do the same in your own model:"), code(adapt)],
    trial && h("p.row", {}, !REPORT && download, h("a", { href: `#/trials/${trial}` }, "See its run")),
  ];
}

function placementSentences({ rows }) {
  const settled = rows.filter((row) => ["better", "worse", "equivalent"].includes(row.verdict));
  const open = rows.filter((row) => row.verdict === "inconclusive" && row.delta != null);
  const unsettled = `Early against late is not settled for ${open.map((row) => row.label).join(", ")}.`;
  return [...settled.map((row) => row.sentence), ...(open.length ? [unsettled] : [])];
}

export function answerCard(board, placement) {
  if (board.provisional && !board.rows.some((row) => row.runs || row.diverged)) return null;
  const learned = board.learning.map(({ sentence }) => sentence);
  const caveats = board.rows.find((row) => row.arm === board.recommendation.arm)?.notes ?? [];
  const notes = [...caveats, ...board.notes.filter((note) => !learned.includes(note))];
  return [
    headline(board),
    h("p.lead", {}, board.recommendation.reason),
    actions(board.recommendation),
    [...learned, ...placementSentences(placement)].map((sentence) => h("p", {}, sentence)),
    notes.map((note) => h("p.muted", {}, note)),
  ];
}
