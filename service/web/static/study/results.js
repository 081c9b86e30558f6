// The part of a study's view that compares its arms.

import { costFigure, depthFigure } from "../charts/arms.js";
import { COSTS } from "../charts/axes.js";
import { chart } from "../charts/chart.js";
import { armCurvesFigure, curveTitles } from "../charts/curves.js";
import { h, slot } from "../parts/dom.js";
import { picker } from "../parts/widgets.js";
import { api } from "../shell/api.js";
import { pictureCard } from "../trial/picture.js";
import { answerCard, picturedRow } from "./answer.js";
import { heatCard } from "./heat.js";
import { leaderboardCard } from "./leaderboard.js";
import { learningCard } from "./learning.js";

const MOST_PLACEMENTS_BESIDE = 4; // with more, the heat map takes a whole row

async function bestRun(board) {
  const row = picturedRow(board);
  if (!row) return {};
  const [trial, learned] = await Promise.all([api(`trials/${row.trial}`), api(`trials/${row.trial}/activations`)]);
  return { arm: row.arm, training: trial.training, picture: learned.picture };
}

// `belowAnswer` is a node that stands between the recommendation and the evidence.
export function resultsSection(path, belowAnswer) {
  const answer = slot("section.card.answer", answerCard);
  const leaderboard = slot("section.card", leaderboardCard);
  const learning = slot("section.card", learningCard);
  const heat = slot("section.card", heatCard);
  const picture = slot("div.holder", pictureCard);
  const curveName = picker("Curve", "curve", draw);
  const costName = picker("Cost", "cost", draw);
  const depth = chart("Effect by depth", "One site alone, minus the baseline, with 95% intervals.", depthFigure);
  const bands = "Means over seeds; a band spans the lowest and highest.";
  const curves = chart("Learning curves", bands, armCurvesFigure, curveName);
  const cost = chart("Score against cost", null, costFigure, costName);
  let shown;

  function draw() {
    curves.show(shown.curves, shown.board, curveName.value, shown.training);
    cost.show(shown.board, costName.value);
  }
  // The tables come first, as they need no chart library.
  async function refresh() {
    const [board, placement] = await Promise.all([api(`${path}/leaderboard`), api(`${path}/placement`)]);
    answer.show(board, placement);
    leaderboard.show(board);
    learning.show(board);
    heat.show(board);
    heat.classList.toggle("wide", new Set(board.rows.map((row) => row.placement)).size > MOST_PLACEMENTS_BESIDE);
    const [armCurves, best] = await Promise.all([api(`${path}/curves`), bestRun(board)]);
    shown = { board, curves: armCurves, training: best.training };
    picture.show(best.picture, best.arm);
    depth.show(placement);
    curveName.offer(curveTitles(board));
    costName.offer(Object.entries(COSTS));
    draw();
    return board;
  }
  const figures = h("div.grid", {}, heat, picture, curves, cost, depth);
  const node = h("div", {}, answer, belowAnswer, leaderboard, learning, figures);
  return { node, refresh };
}
