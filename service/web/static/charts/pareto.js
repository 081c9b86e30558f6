// A search's Pareto front, seen against one of its costs.

import { brief } from "../parts/format.js";
import { gain, plotted } from "../parts/units.js";
import { COSTS, fittingAxis, scoreAxis } from "./axes.js";
import { COLOURS, GREY, lineStyle } from "./marks.js";
import { trialPoints } from "./tuning.js";

const FIELDS = { latency: "latency_ms", parameters: "parameters" };

// The trial's field for each objective but the score.
export function costsOf(search) {
  return search.objectives.slice(1).map((objective) => FIELDS[objective]);
}

// The trials that nothing as cheap beats. With two costs, that is only a part of the front.
function staircase(front, cost, units) {
  const beats = (a, b) => gain(units, a.val_score - b.val_score);
  const steps = [];
  for (const trial of front.toSorted((a, b) => a[cost] - b[cost] || beats(b, a))) {
    if (!steps.length || beats(trial, steps.at(-1)) > 0) steps.push(trial);
  }
  return steps;
}

export function paretoFigure(search, cost) {
  const { units, pareto } = search;
  const costs = costsOf(search);
  if (!costs.includes(cost) || !pareto.length) return null;
  const { history } = search.arms.find((arm) => arm.arm === "search");
  const tried = history.filter((trial) => trial.state === "completed");
  const onFront = new Set(pareto.map((trial) => trial.trial));
  const beaten = tried.filter((trial) => !onFront.has(trial.trial));
  const prices = (trial) => costs.map((field) => `${COSTS[field]} ${brief(trial[field])}`).join(", ");
  const places = (trials) => ({
    x: trials.map((trial) => trial[cost]),
    y: trials.map((trial) => plotted(units, trial.val_score)),
  });
  const points = (trials, name, marker) => ({
    ...places(trials),
    ...trialPoints(trials, units, prices),
    name,
    marker,
  });
  const steps = { mode: "lines", line: { ...lineStyle(0), shape: "hv", width: 1 }, hoverinfo: "skip" };
  const traces = [
    { ...places(staircase(pareto, cost, units)), ...steps, name: "best at this cost" },
    points(beaten, "beaten", { color: GREY, symbol: "circle-open", size: 7 }),
    points(pareto, "on the front", { color: COLOURS[0], size: 10 }),
  ];
  const layout = {
    xaxis: fittingAxis(COSTS[cost], tried.map((trial) => trial[cost])),
    yaxis: scoreAxis(units, "validation", tried.map((trial) => trial.val_score)),
  };
  const other = costs.find((field) => field !== cost);
  const note = other && `A point of the front that is off the line makes up for it in ${COSTS[other]}.`;
  return { traces, layout, note, legendBelow: true };
}
