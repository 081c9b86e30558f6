// Learning curves, of a study's arms and of one trial.

import { plotted, scoreHeading } from "../parts/units.js";
import { epochAxis, fittingAxis, scoreAxis } from "./axes.js";
import { COLOURS, GREY, band, colourOrder, label, lineStyle, shortLabel } from "./marks.js";

const MOST_SHOWN = COLOURS.length;

// Each curve's key and title. Where the metric is the loss, there are two.
export function curveTitles({ metric, units }) {
  const titles = new Map([[`val_${metric}`, scoreHeading(units, "validation")]]);
  return [...titles.set("val_loss", "validation loss").set("train_loss", "training loss")];
}

function epochsOf(values) {
  return values.map((_, index) => index + 1);
}

// By their `uid`, Plotly keeps the reader's choices in the legend with each arm as the ranks change.
function armTraces(arm, { mean, low, high }, index, visible) {
  const x = epochsOf(mean);
  const line = index < 0 ? { color: GREY, width: 3 } : lineStyle(index);
  const group = `arm${[...arm].map((letter) => letter.codePointAt(0)).join("-")}`; // safe in a selector
  const mode = x.length > 1 ? "lines" : "markers";
  return [
    { ...band(x, low, high, line.color, group), visible, uid: `${group}band` },
    { x, y: mean, line, mode, visible, name: shortLabel(arm), legendgroup: group, uid: group },
  ];
}

// The baseline and the best arms, in the leaderboard's order. The legend has the others.
export function armCurvesFigure(curves, board, key, training) {
  const isScore = key === `val_${curves.metric}`;
  const scaled = (values) => (isScore ? values.map((value) => plotted(curves.units, value)) : values);
  const bands = new Map(curves.arms.map((arm) => [arm.arm, arm.curves[key]]));
  const rows = board.rows.filter((row) => bands.get(row.arm));
  if (!rows.length) return null;
  const others = rows.filter((row) => row.role !== "baseline");
  const hidden = new Set(others.slice(MOST_SHOWN));
  const order = colourOrder(board);
  const baseline = rows.filter((row) => row.role === "baseline");
  const traces = [...baseline, ...others].flatMap((row) => {
    const { mean, low, high } = bands.get(row.arm);
    const curve = { mean: scaled(mean), low: scaled(low), high: scaled(high) };
    return armTraces(row.arm, curve, order.indexOf(row.arm), hidden.has(row) ? "legendonly" : true);
  });
  const means = rows.filter((row) => !hidden.has(row)).map((row) => bands.get(row.arm).mean);
  const title = new Map(curveTitles(curves)).get(key);
  const layout = {
    xaxis: epochAxis(Math.max(...means.map((mean) => mean.length)), training),
    yaxis: isScore ? scoreAxis(curves.units, "validation", means.flat()) : fittingAxis(title, means.flat()),
    showlegend: true,
    uirevision: key,
  };
  const note = `The baseline and the best ${MOST_SHOWN} of ${others.length} arms are drawn: the legend adds more.`;
  return { traces, layout, note: hidden.size > 0 && note };
}

export function trialCurvesFigure(trial) {
  const { curves, units, training } = trial;
  const known = curveTitles(trial).filter(([key]) => curves[key]?.length);
  if (!known.length) return null;
  const isLoss = (key) => key === "val_loss" || key === "train_loss";
  const [scoreKey] = known.map(([key]) => key).filter((key) => !isLoss(key));
  const traces = known.map(([key, title], index) => ({
    x: epochsOf(curves[key]),
    y: isLoss(key) ? curves[key] : curves[key].map((value) => plotted(units, value)),
    name: label(title),
    yaxis: scoreKey && isLoss(key) ? "y2" : "y",
    mode: curves[key].length > 20 ? "lines" : "lines+markers",
    line: { ...lineStyle(index), dash: ["solid", "dash", "dot"][index] },
  }));
  const losses = fittingAxis("loss", [curves.val_loss, curves.train_loss].flat());
  const layout = { xaxis: epochAxis(traces[0].x.length, training), yaxis: losses };
  if (scoreKey) {
    layout.yaxis = scoreAxis(units, "validation", curves[scoreKey]);
    layout.yaxis2 = { ...losses, overlaying: "y", side: "right", showgrid: false, tickmode: "auto" };
  }
  return { traces, layout, legendBelow: true };
}
