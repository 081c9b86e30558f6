// Parallel coordinates, drawn with lines: Plotly's own need WebGL and eval.

import { brief } from "../parts/format.js";
import { gain, plotted, scoreHeading } from "../parts/units.js";
import { ends, suitsLog } from "./axes.js";
import { GREY, lineStyle, shortLabel } from "./marks.js";
import { hasScore } from "./tuning.js";

const MOST_SETTINGS = 8;
const MOST_LABELS = 8;
const COLUMN_WIDTH = 120; // what a label needs, so as not to overprint its neighbour

// Where a column's values lie between 0 and 1, and which of them are labelled.
function scaleOf(values) {
  const present = values.filter((value) => value !== undefined);
  if (present.length && present.every((value) => typeof value === "number")) {
    const [low, high] = ends(present);
    const stretch = suitsLog(present) ? Math.log : (value) => value;
    const height = (value) => (stretch(value) - stretch(low)) / (stretch(high) - stretch(low) || 1);
    return { height, labelled: [...new Set([low, high])] };
  }
  const kinds = [...new Set(present.map(brief))].sort();
  const height = (value) => kinds.indexOf(brief(value)) / (kinds.length - 1 || 1);
  return { height, labelled: kinds.slice(0, MOST_LABELS) };
}

function labelsOf({ height, labelled }, x) {
  return labelled.map((value) => ({
    x,
    y: height(value),
    text: shortLabel(brief(value), 16),
    showarrow: false,
    yshift: height(value) ? 9 : -9,
    font: { size: 11 },
  }));
}

function linesOf(trials, columns, name, line) {
  const heightIn = ({ read, scale }, trial) => (read(trial) === undefined ? null : scale.height(read(trial)));
  const x = trials.flatMap(() => [...columns.keys(), null]);
  const y = trials.flatMap((trial) => [...columns.map((column) => heightIn(column, trial)), null]);
  return { x, y, name, line, mode: "lines", hoverinfo: "skip" };
}

export function parallelFigure(arm, units) {
  const tried = (arm?.history ?? []).filter(hasScore);
  if (tried.length < 2) return null;
  const names = new Set([...Object.keys(arm.importances), ...tried.flatMap((trial) => Object.keys(trial.params))]);
  const columns = [...names].slice(0, MOST_SETTINGS).map((name) => ({ name, read: (trial) => trial.params[name] }));
  columns.push({ name: scoreHeading(units, "val"), read: (trial) => plotted(units, trial.val_score) });
  for (const column of columns) column.scale = scaleOf(tried.map(column.read));

  const completed = tried.filter((trial) => trial.state === "completed");
  completed.sort((a, b) => gain(units, b.val_score - a.val_score));
  const best = new Set(completed.slice(0, Math.ceil(tried.length / 10)));
  const rest = tried.filter((trial) => !best.has(trial));
  const traces = [
    linesOf(rest, columns, "the rest", { color: `${GREY}66`, width: 1 }),
    linesOf([...best], columns, "best tenth", lineStyle(1)),
  ];
  const layout = {
    annotations: columns.flatMap((column, x) => labelsOf(column.scale, x)),
    xaxis: {
      tickvals: [...columns.keys()],
      ticktext: columns.map((column) => shortLabel(column.name, 18)),
      gridcolor: GREY,
      range: [-0.5, columns.length - 0.5],
    },
    yaxis: { visible: false, range: [-0.12, 1.12] },
    uirevision: arm.arm,
  };
  const note = names.size > MOST_SETTINGS && `The ${MOST_SETTINGS} settings of ${names.size} that mattered most.`;
  return { traces, layout, note, leastWidth: columns.length * COLUMN_WIDTH };
}
