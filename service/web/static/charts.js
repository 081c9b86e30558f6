"use strict";
// Plotly in the page's colours. It is loaded only once the tables are on screen.

const COLOURS = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#b8a900"]; // Okabe and Ito
const DASHES = ["solid", "dash", "dot", "dashdot"];
const SYMBOLS = ["circle", "diamond", "square", "triangle-up", "x"];
const GREY = "#808a96";
let plotly;

// Plotly reads a subset of HTML in every label.
const label = (text) => String(text).replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
const legend = (text, most = 40) => label(text.length > most ? `${text.slice(0, most / 2)}…${text.slice(1 - most / 2)}` : text);
const lineStyle = (index) => ({ color: COLOURS[index % COLOURS.length], dash: DASHES[Math.floor(index / COLOURS.length) % DASHES.length], width: 2 });
const axis = (text, more = {}) => ({ title: { text, standoff: 8 }, ...more });

function loadPlotly() {
  return (plotly ??= window.Plotly ? Promise.resolve() : new Promise((onload) => {
    setTimeout(() => document.head.append(h("script", { src: "static/plotly.js", onload, onerror: () => (plotly = undefined) })), 50);
  }));
}

function band(x, low, high, color, group) {
  return { x: [...x, ...x.toReversed()], y: [...high, ...low.toReversed()], fill: "toself", fillcolor: `${color}24`,
    mode: "none", hoverinfo: "skip", showlegend: false, legendgroup: group };
}

// `figure(...data)` gives {traces, layout}, or nothing if there is nothing to draw.
function chart(title, help, figure, ...controls) {
  const plot = h("div.chart", { role: "img", "aria-label": title });
  const card = h("section.card", { hidden: true }, h("div.row", {}, h("h2", {}, title), h("span.spacer"), controls), help && h("p.muted", {}, help), plot);
  let latest, drawn, visible = false;
  async function paint() {
    if (!visible || !latest) return;
    await loadPlotly();
    const { color, borderTopColor, fontFamily } = getComputedStyle(card);
    const key = JSON.stringify([latest, color]);
    if (key === drawn || !plot.isConnected) return;
    drawn = key;
    const { traces, layout } = structuredClone(latest);
    const lines = { gridcolor: borderTopColor, zerolinecolor: GREY, automargin: true };
    Plotly.react(plot, traces, {
      font: { color, family: fontFamily, size: 12 }, paper_bgcolor: "#0000", plot_bgcolor: "#0000",
      margin: { l: 10, r: 10, t: 20, b: 10 }, hovermode: "closest", modebar: { bgcolor: "#0000", color: GREY, activecolor: color },
      legend: innerWidth < 600 ? { orientation: "h", y: -0.3, font: { size: 10 } } : { font: { size: 11 }, tracegroupgap: 0 },
      uirevision: title, // keeps the reader's zoom and legend choices across updates
      ...layout, xaxis: { ...lines, zeroline: false, ...layout.xaxis }, yaxis: { ...lines, zeroline: false, ...layout.yaxis },
    }, { displaylogo: false, modeBarButtons: [["toImage", "resetScale2d"]] });
  }
  new IntersectionObserver((entries) => { visible = entries.at(-1).isIntersecting; paint(); }, { rootMargin: "1500px" }).observe(plot);
  new ResizeObserver(() => drawn && plot.offsetWidth && Plotly.Plots.resize(plot)).observe(plot); // a neighbour came or went
  plot.repaint = paint;
  card.show = (...data) => {
    latest = figure(...data);
    card.hidden = !latest;
    paint();
  };
  return card;
}
