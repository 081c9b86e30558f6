// A card with a Plotly chart in the page's colours. Plotly is loaded only once the tables are on screen.

import { h, fill } from "../parts/dom.js";
import { GREY } from "./marks.js";

const CLEAR = "#0000";
const HEIGHT = 320;
const NARROW = 560; // below this width a legend goes under the chart
const LEGEND_ROW = 19;
const MOST_LEGEND_ROWS = 9;
const CONFIG = { displaylogo: false, modeBarButtons: [["toImage", "resetScale2d"]] };
const touch = matchMedia("(pointer: coarse)");
let loading;

function loadPlotly() {
  if (window.Plotly) return Promise.resolve();
  loading ??= new Promise((onload) => {
    const script = h("script", { src: new URL("../plotly.js", import.meta.url), onload });
    script.onerror = () => {
      loading = undefined;
    };
    setTimeout(() => document.head.append(script), 50);
  });
  return loading;
}

function legendRows({ traces, layout }) {
  const named = traces.filter((trace) => trace.name && trace.showlegend !== false);
  return layout.showlegend === false ? 0 : Math.min(named.length, MOST_LEGEND_ROWS);
}

function legendLayout(figure, below) {
  const legend = { font: { size: 11 }, tracegroupgap: 0 };
  if (!below) return legend;
  const maxheight = Math.max(2, legendRows(figure)) * LEGEND_ROW + 12;
  return { ...legend, orientation: "h", x: 0, y: 0, yref: "container", yanchor: "bottom", maxheight };
}

function heightOf(figure, below) {
  const room = below ? Math.ceil(legendRows(figure) / 2) * LEGEND_ROW : 0;
  return (figure.height ?? HEIGHT) + room;
}

function themed(figure, card, below) {
  const { color, borderTopColor, fontFamily } = getComputedStyle(card);
  const axis = {
    gridcolor: borderTopColor,
    zerolinecolor: GREY,
    zeroline: false,
    automargin: true,
    fixedrange: touch.matches,
  };
  return {
    font: { color, family: fontFamily, size: 12 },
    paper_bgcolor: CLEAR,
    plot_bgcolor: CLEAR,
    margin: { l: 10, r: 10, t: 20, b: 10 },
    hovermode: "closest",
    dragmode: touch.matches ? false : "zoom", // a finger scrolls the page
    modebar: { bgcolor: CLEAR, color: GREY, activecolor: color },
    legend: legendLayout(figure, below),
    uirevision: "kept", // the reader's zoom and legend choices, across updates
    ...figure.layout,
    xaxis: { ...axis, ...figure.layout.xaxis },
    yaxis: { ...axis, ...figure.layout.yaxis },
    ...(figure.layout.yaxis2 && { yaxis2: { ...axis, ...figure.layout.yaxis2 } }),
  };
}

// A point whose `customdata` is an address is a link.
function linkPoints(plot) {
  plot.on("plotly_click", ({ points: [point] }) => {
    if (point.customdata) location.hash = point.customdata;
  });
  plot.on("plotly_hover", ({ points: [point] }) => plot.classList.toggle("on-link", Boolean(point.customdata)));
  plot.on("plotly_unhover", () => plot.classList.remove("on-link"));
}

// `figureOf(...data)` gives {traces, layout}, or nothing if there is nothing to draw.
// It may add a `note`, a `height`, a `leastWidth` below which the chart scrolls, and `legendBelow`.
export function chart(title, help, figureOf, ...controls) {
  const plot = h("div.chart", { role: "img", "aria-label": title });
  const caption = h("p.muted");
  const top = h("div.row", {}, h("h2", {}, title), h("span.spacer"), controls);
  const card = h("section.card", { hidden: true }, top, caption, h("div.frame", {}, plot));
  let figure;
  let drawn;
  let near = false;

  async function paint() {
    if (!figure) return;
    plot.style.minWidth = `${figure.leastWidth ?? 0}px`;
    const below = figure.legendBelow || card.offsetWidth < NARROW;
    plot.style.height = `${heightOf(figure, below)}px`;
    if (!near) return;
    await loadPlotly();
    if (!figure || !plot.offsetWidth) return;
    const layout = { ...themed(figure, card, below), width: plot.offsetWidth, height: plot.offsetHeight };
    const wanted = JSON.stringify({ data: figure.traces, layout, config: CONFIG });
    if (wanted === drawn) return;
    Plotly.react(plot, JSON.parse(wanted)); // a copy, as Plotly writes to what it is given
    if (!drawn) linkPoints(plot);
    drawn = wanted;
  }
  function approached(entries) {
    near = entries.at(-1).isIntersecting;
    paint();
  }
  new IntersectionObserver(approached, { rootMargin: "1500px" }).observe(card);
  new ResizeObserver(() => requestAnimationFrame(paint)).observe(card);
  plot.repaint = paint;
  card.show = (...data) => {
    figure = figureOf(...data);
    card.hidden = !figure;
    fill(caption, [help, figure?.note].filter(Boolean).join(" "));
    paint();
  };
  return card;
}

// A chart whose data will not change.
export function stillChart(title, help, figure) {
  const card = chart(title, help, () => figure);
  card.show();
  return card;
}

export function repaintCharts() {
  document.querySelectorAll(".chart").forEach((plot) => plot.repaint());
}

export function releaseCharts(within) {
  within.querySelectorAll(".js-plotly-plot").forEach((plot) => Plotly.purge(plot));
}
