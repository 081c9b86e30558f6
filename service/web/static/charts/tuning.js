// What one arm's tuning tried, and which settings mattered.

import { settings } from "../parts/format.js";
import { gain, plotted, score } from "../parts/units.js";
import { trialAddress } from "../shell/report.js";
import { axis, scoreAxis, wholeAxis } from "./axes.js";
import { COLOURS, GREY, hoverLines, lineStyle, shortLabel } from "./marks.js";

const MOST_SETTINGS = 12;
const MARKERS = {
  completed: { color: COLOURS[0], symbol: "circle" },
  pruned: { color: GREY, symbol: "circle-open" },
  diverged: { color: COLOURS[5], symbol: "x" },
  failed: { color: COLOURS[5], symbol: "square-open" },
};

export function hasScore(trial) {
  return ["completed", "pruned"].includes(trial.state) && trial.val_score != null;
}

// What makes each of these trials' markers name its trial, and link to it.
export function trialPoints(trials, units, more = () => null) {
  const result = (trial) => (hasScore(trial) ? `${units.label} ${score(units, trial.val_score)}` : trial.state);
  const lines = (trial) => hoverLines(`trial ${trial.number}`, result(trial), more(trial), settings(trial.params));
  return {
    mode: "markers",
    hoverinfo: "text",
    hovertext: trials.map(lines),
    customdata: trials.map((trial) => trialAddress(trial.trial)),
  };
}

function bestSoFar(trials, units) {
  let best = null;
  const record = trials.map((trial) => {
    const beats = best === null || gain(units, trial.val_score - best) > 0;
    if (trial.state === "completed" && beats) best = trial.val_score;
    return plotted(units, best);
  });
  const x = trials.map((trial) => trial.number);
  const line = { ...lineStyle(1), shape: "hv" };
  return { x, y: record, line, name: "best so far", mode: "lines", hoverinfo: "skip" };
}

export function historyFigure(arm, units) {
  const tried = (arm?.history ?? []).filter((trial) => trial.state in MARKERS);
  if (!tried.length) return null;
  tried.sort((a, b) => a.number - b.number);
  const traces = [...Map.groupBy(tried, (trial) => trial.state)].map(([state, trials]) => ({
    ...trialPoints(trials, units),
    x: trials.map((trial) => trial.number),
    y: trials.map((trial) => (hasScore(trial) ? plotted(units, trial.val_score) : 0)),
    yaxis: hasScore(trials[0]) ? "y" : "y2",
    name: state,
    marker: { ...MARKERS[state], size: 8 },
  }));
  const scores = tried.filter(hasScore).map((trial) => trial.val_score);
  const layout = {
    xaxis: wholeAxis("trial", tried.at(-1).number - tried[0].number),
    yaxis: { ...scoreAxis(units, "validation", scores), showticklabels: scores.length > 0 },
    uirevision: arm.arm,
  };
  if (scores.length < tried.length) {
    // These get a strip of their own: any value on the scores' axis would be read as a score.
    layout.yaxis.domain = [0.14, 1];
    layout.yaxis2 = { domain: [0, 0.1], range: [-1, 1], tickvals: [0], ticktext: ["none"], fixedrange: true };
    layout.xaxis.anchor = "y2";
  }
  return { traces: [...traces, bestSoFar(tried, units)], layout };
}

export function importanceFigure(arm) {
  const all = Object.entries(arm?.importances ?? {});
  if (all.length < 2) return null;
  const shares = all.slice(0, MOST_SETTINGS).reverse();
  const bars = {
    type: "bar",
    orientation: "h",
    x: shares.map(([, share]) => share),
    y: shares.map(([name]) => shortLabel(name)),
    marker: { color: COLOURS[0] },
  };
  const layout = {
    bargap: 0.5,
    xaxis: axis("share of importance", { tickformat: ".0%" }),
    yaxis: { type: "category", ticksuffix: " " },
  };
  const note = all.length > MOST_SETTINGS && `The first ${MOST_SETTINGS} of ${all.length} settings.`;
  return { traces: [bars], layout, note };
}
