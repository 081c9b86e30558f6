// What a trial's adaptive activations learned.

import { axis, epochAxis } from "./axes.js";
import { band, lineStyle, shortLabel } from "./marks.js";

const SMALL = 210;

export function isGated(site) {
  return site.activation === "gated";
}

// A site with one learned value shares a chart with the other such sites. The rest get one each.
export function sharesChart(site) {
  return !isGated(site) && Object.keys(site.history).length === 1;
}

function percent(values) {
  return values.map((value) => value * 100);
}

function historyTraces(epochs, { mean, min, max }, name, index, scale = (values) => values) {
  const line = lineStyle(index);
  const group = `line${index}`;
  const mode = epochs.length > 1 ? "lines" : "markers";
  return [
    band(epochs, scale(min), scale(max), line.color, group),
    { x: epochs, y: scale(mean), line, mode, name: shortLabel(name), legendgroup: group },
  ];
}

// Each name keeps one colour in all of a trial's charts.
function namesIn(sites) {
  return [...new Set(sites.flatMap((site) => Object.keys(site.history)))];
}

export function ordersFigure({ epochs, sites }, training) {
  const sharing = sites.filter(sharesChart);
  if (!sharing.length) return null;
  const traces = sharing.flatMap((site, index) => {
    const [history] = Object.values(site.history);
    return historyTraces(epochs, history, `site ${site.site}`, index);
  });
  const yaxis = axis(namesIn(sharing).join(" or "));
  return { traces, layout: { xaxis: epochAxis(epochs.at(-1), training), yaxis, showlegend: true } };
}

export function siteHistoryFigure({ epochs, sites }, site, training) {
  const names = namesIn(sites.filter((other) => other.activation === site.activation));
  const scale = isGated(site) ? percent : undefined;
  const traces = Object.entries(site.history).flatMap(([name, history]) =>
    historyTraces(epochs, history, name, names.indexOf(name), scale),
  );
  const yaxis = axis(isGated(site) ? "opening, %" : "value");
  return { traces, layout: { xaxis: epochAxis(epochs.at(-1), training), yaxis, showlegend: true }, height: SMALL };
}

export function gateUsageFigure({ sites }) {
  const gated = sites.filter(isGated);
  if (!gated.length) return null;
  const traces = namesIn(gated).map((branch, index) => ({
    type: "bar",
    name: shortLabel(branch),
    x: gated.map((site) => site.site),
    y: percent(gated.map((site) => site.history[branch]?.mean.at(-1))),
    marker: { color: lineStyle(index).color },
  }));
  const xaxis = axis("site", { type: "category" });
  return { traces, layout: { xaxis, yaxis: axis("mean opening, %", { range: [0, 100] }), showlegend: true } };
}

export function shapesFigure(x, site) {
  const traces = site.shapes.map((y, index) => ({ x, y, mode: "lines", line: lineStyle(index), hoverinfo: "x+y" }));
  const layout = { xaxis: { zeroline: true }, yaxis: { zeroline: true }, showlegend: false };
  return { traces, layout, height: SMALL };
}
