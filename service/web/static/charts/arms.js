// The arms against their cost, and against depth.

import { capitalised } from "../parts/format.js";
import { differenceHeading, plotted, whichWay } from "../parts/units.js";
import { trialAddress } from "../shell/report.js";
import { COSTS, axis, fittingAxis, scoreAxis } from "./axes.js";
import { GREY, colourOrder, lineStyle, markerStyle, shortLabel } from "./marks.js";

const BASELINE = { color: GREY, symbol: "star", size: 13 };
const DODGE = 0.06; // so that the intervals at one site do not hide each other

export function costFigure(board, cost) {
  const { units } = board;
  const rows = board.rows.filter((row) => row.runs);
  if (!rows.length) return null;
  const order = colourOrder(board);
  const traces = rows.map((row) => ({
    x: [row[cost]],
    y: [plotted(units, row.test_score)],
    customdata: [row.trial && trialAddress(row.trial)],
    name: shortLabel(row.arm),
    mode: "markers",
    marker: row.role === "baseline" ? BASELINE : markerStyle(order.indexOf(row.arm), 11),
  }));
  const layout = {
    xaxis: fittingAxis(COSTS[cost], rows.map((row) => row[cost])),
    yaxis: scoreAxis(units, "test", rows.map((row) => row.test_score)),
    showlegend: true,
    uirevision: cost,
  };
  return { traces, layout, note: `${capitalised(whichWay(units))}.` };
}

export function depthFigure({ depth, units }) {
  const measured = depth.filter((effect) => effect.delta != null);
  const groups = [...Map.groupBy(measured, (effect) => effect.label)].filter(([, effects]) => effects.length > 1);
  if (!groups.length) return null;
  const reach = (effect) => plotted(units, (effect.delta_high ?? effect.delta) - effect.delta);
  const dodge = Math.min(DODGE, 0.5 / groups.length);
  const traces = groups.map(([name, effects], index) => ({
    x: effects.map((effect) => effect.site + (index - (groups.length - 1) / 2) * dodge),
    y: effects.map((effect) => plotted(units, effect.delta)),
    error_y: { array: effects.map(reach), thickness: 1, width: 3 },
    name: shortLabel(name),
    mode: "lines+markers",
    line: lineStyle(index),
    marker: markerStyle(index, 8),
  }));
  const layout = {
    xaxis: axis("site", { dtick: 1 }),
    yaxis: axis(differenceHeading(units), { zeroline: true }),
    showlegend: true,
  };
  return { traces, layout, note: `${capitalised(whichWay(units))}.` };
}
