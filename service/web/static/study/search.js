// The part of a study's view that is about tuning: each arm's history, and a search's Pareto front.

import { COSTS } from "../charts/axes.js";
import { chart } from "../charts/chart.js";
import { parallelFigure } from "../charts/parallel.js";
import { costsOf, paretoFigure } from "../charts/pareto.js";
import { historyFigure, importanceFigure } from "../charts/tuning.js";
import { h, slot } from "../parts/dom.js";
import { brief, settings } from "../parts/format.js";
import { table, wrapped } from "../parts/table.js";
import { score, scoreHeading } from "../parts/units.js";
import { heading, picker } from "../parts/widgets.js";
import { trialLink } from "./trials.js";

function frontCard(pareto, costs, units) {
  if (!costs.length || !pareto.length) return null;
  const columns = [
    { title: "Trial", kind: "number", cell: (trial) => trialLink(trial.trial, trial.number) },
    { title: scoreHeading(units, "Val"), kind: "number", cell: (trial) => score(units, trial.val_score) },
    ...costs.map((cost) => ({ title: COSTS[cost], kind: "number", cell: (trial) => brief(trial[cost]) })),
    { title: "Settings", cell: (trial) => wrapped(settings(trial.params)) },
  ];
  const help = "Networks that no other beats on every objective.";
  return [heading("Pareto front", help), table("Pareto front", columns, pareto)];
}

function frontChart(cost) {
  return chart(`Front by ${COSTS[cost]}`, "A point opens its trial.", (search) => paretoFigure(search, cost));
}

export function searchSection() {
  const armName = picker("Arm", "arm", draw);
  const title = h("div.row.section", { hidden: true }, h("h2", {}, "Tuning of"), armName);
  const fronts = ["latency_ms", "parameters"].map(frontChart);
  const front = slot("section.card.wide", frontCard);
  const history = chart("Search history", "A point opens its trial.", historyFigure);
  const importance = chart("What mattered", null, importanceFigure);
  const parallel = chart("Parallel coordinates", null, parallelFigure);
  parallel.classList.add("wide");
  let search;

  function draw() {
    const arm = search.arms.find(({ arm }) => arm === armName.value);
    for (const card of [history, importance, parallel]) card.show(arm, search.units);
    title.hidden = !search.arms.length;
  }
  function show(latest) {
    search = latest;
    armName.offer(search.arms.map(({ arm }) => [arm, arm]), "search");
    fronts.forEach((card) => card.show(search));
    front.show(search.pareto, costsOf(search), search.units);
    draw();
  }
  const node = h("div", {}, h("div.grid", {}, fronts, front), title, h("div.grid", {}, history, importance, parallel));
  return { node, show };
}
