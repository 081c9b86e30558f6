// Charts of what a trained model predicts.

import { axis, ends } from "./axes.js";
import { COLOURS, GREY, hoverLines, lineStyle, markerStyle, shortLabel } from "./marks.js";

const MOST_WRITTEN = 12; // classes whose counts still fit in their cells
const MOST_TICKS = 24;
const CELL_WIDTH = 30;

export function regionsFigure({ x, y, predicted, points, labels, classes }) {
  const stripe = (index) => [index, index + 1].map((edge) => [edge / classes.length, lineStyle(index).color]);
  const map = {
    type: "heatmap",
    x,
    y,
    z: predicted,
    zmin: -0.5,
    zmax: classes.length - 0.5,
    colorscale: classes.flatMap((_, index) => stripe(index)),
    opacity: 0.25,
    showscale: false,
    hoverinfo: "skip",
  };
  const examples = classes.map((name, index) => {
    const own = points.filter((_, example) => labels[example] === index);
    return {
      x: own.map((point) => point[0]),
      y: own.map((point) => point[1]),
      name: shortLabel(`class ${name}`),
      mode: "markers",
      marker: markerStyle(index, 6),
    };
  });
  return { traces: [map, ...examples], layout: { xaxis: { showgrid: false }, yaxis: { showgrid: false } } };
}

// Cells are placed by index, as two long names may be shortened to the same text.
function classAxis(title, classes) {
  const every = Math.ceil(classes.length / MOST_TICKS);
  const tickvals = [...classes.keys()].filter((index) => index % every === 0);
  const ticktext = tickvals.map((index) => shortLabel(String(classes[index]), 16));
  return axis(title, { tickvals, ticktext, showgrid: false });
}

export function confusionFigure({ classes, counts }) {
  const shares = (row) => {
    const total = row.reduce((sum, cell) => sum + cell, 0);
    return row.map((cell) => cell / (total || 1));
  };
  const described = (row, actual) =>
    row.map((cell, guess) => hoverLines(`true: ${classes[actual]}`, `predicted: ${classes[guess]}`, String(cell)));
  const written = classes.length <= MOST_WRITTEN;
  const map = {
    type: "heatmap",
    z: counts.map(shares),
    zmin: 0,
    zmax: 1,
    colorscale: [[0, "rgba(0,114,178,0.04)"], [1, "rgba(0,114,178,0.75)"]],
    showscale: false,
    hovertext: counts.map(described),
    hoverinfo: "text",
    xgap: written ? 2 : 0,
    ygap: written ? 2 : 0,
  };
  // Annotations take the page's text colour, which suits both themes.
  const numbers = (row, y) => row.map((cell, x) => ({ x, y, text: String(cell), showarrow: false }));
  const layout = {
    annotations: written ? counts.flatMap(numbers).filter(({ text }) => text !== "0") : [],
    xaxis: classAxis("predicted", classes),
    yaxis: { ...classAxis("true", classes), autorange: "reversed" },
  };
  return { traces: [map], layout, height: written ? 320 : 460, leastWidth: written ? classes.length * CELL_WIDTH : 0 };
}

export function scatterFigure({ target, true: actual, predicted }) {
  const span = ends(actual);
  const exact = { x: span, y: span, mode: "lines", line: { color: GREY, dash: "dash", width: 1 }, hoverinfo: "skip" };
  const marker = { color: COLOURS[0], size: 6, opacity: 0.6 };
  const examples = { x: actual, y: predicted, mode: "markers", marker, hoverinfo: "x+y" };
  const layout = { xaxis: axis(`true ${target}`), yaxis: axis(`predicted ${target}`), showlegend: false };
  return { traces: [exact, examples], layout };
}
