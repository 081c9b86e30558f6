"use strict";
// What each chart draws, from the API's documents.

const times100 = (values) => values.map((value) => (value == null ? null : value * 100));
const CURVE_NAMES = { val_accuracy: "validation accuracy, %", val_loss: "validation loss", train_loss: "training loss" };
const COST_NAMES = { train_seconds: "seconds to train", latency_ms: "inference ms", parameters: "parameters" };
const epochAxis = (count) => axis("epoch", count <= 8 ? { dtick: 1 } : {});

// Arms keep their colour as their ranks change.
function armStyle(arm, arms) {
  return arm === "baseline" ? { color: GREY, width: 3 } : lineStyle(arms.filter((name) => name !== "baseline").sort().indexOf(arm));
}

function curvesFigure(curves, board, name) {
  if (!curves.arms.length) return null;
  const scale = name === "val_accuracy" ? times100 : (values) => values;
  const arms = board.rows.map((row) => row.arm);
  const traces = curves.arms.flatMap(({ arm, curves: { [name]: { mean, low, high } } }, index) => {
    const x = mean.map((_, epoch) => epoch + 1), line = armStyle(arm, arms), visible = index < 15 || "legendonly";
    return [{ ...band(x, scale(low), scale(high), line.color, `arm${index}`), visible },
      { x, y: scale(mean), line, visible, name: legend(arm), legendgroup: `arm${index}`, mode: x.length > 1 ? "lines" : "markers" }];
  });
  return { traces, layout: { xaxis: epochAxis(traces[1].x.length), yaxis: axis(CURVE_NAMES[name]), uirevision: name } };
}

function costFigure(board, cost) {
  const rows = board.rows.filter((row) => row.runs), arms = board.rows.map((row) => row.arm);
  const traces = rows.map((row) => {
    const { color, dash } = armStyle(row.arm, arms);
    return { x: [row[cost]], y: [row.test_accuracy * 100], name: legend(row.arm), mode: "markers",
      marker: { color, size: 11, symbol: dash ? SYMBOLS[DASHES.indexOf(dash)] : "star" } };
  });
  return rows.length && { traces, layout: { xaxis: axis(COST_NAMES[cost]), yaxis: axis("test accuracy, %"), uirevision: cost } };
}

function depthFigure({ depth }) {
  const groups = [...Map.groupBy(depth.filter((e) => e.delta != null), (e) => e.label)].filter(([, effects]) => effects.length > 1);
  const traces = groups.map(([name, effects], index) => ({
    x: effects.map((e) => e.site + (index - (groups.length - 1) / 2) * 0.06), y: effects.map((e) => e.delta * 100),
    error_y: { array: effects.map((e) => ((e.delta_high ?? e.delta) - e.delta) * 100), thickness: 1, width: 3 },
    name: legend(name), mode: "lines+markers", line: lineStyle(index), marker: { symbol: SYMBOLS[index % SYMBOLS.length], size: 8 },
  }));
  return groups.length && { traces, layout: { showlegend: true, xaxis: axis("site", { dtick: 1 }), yaxis: axis("points over the baseline", { zeroline: true }) } };
}

function historyFigure(arm) {
  const tried = arm?.history.map((t, index) => ({ ...t, x: index + 1 })).filter((t) => !["running", "pending", "cancelled"].includes(t.state));
  if (!tried?.length) return null;
  const markers = { completed: [COLOURS[0], "circle"], pruned: [GREY, "circle-open"], diverged: [COLOURS[5], "x"], failed: [COLOURS[5], "square-open"] };
  const traces = [...Map.groupBy(tried, (t) => t.state)].map(([state, group]) => ({
    x: group.map((t) => t.x), y: group.map((t) => (t.val_accuracy ?? 0) * 100), name: state, mode: "markers",
    hovertext: group.map((t) => label(settings(t.params))), marker: { color: markers[state][0], symbol: markers[state][1], size: 8 },
  }));
  let best = null;
  const record = tried.map((t) => (best = t.state === "completed" ? Math.max(best, t.val_accuracy) : best));
  traces.push({ x: tried.map((t) => t.x), y: times100(record), name: "best so far", mode: "lines", line: { ...lineStyle(1), shape: "hv" } });
  return { traces, layout: { xaxis: axis("trial"), yaxis: axis(CURVE_NAMES.val_accuracy), uirevision: arm.arm } };
}

function importanceFigure(arm) {
  const shares = Object.entries(arm?.importances ?? {}).slice(0, 12).reverse();
  const bars = { type: "bar", orientation: "h", x: shares.map(([, share]) => share), y: shares.map(([name]) => legend(name)), marker: { color: COLOURS[0] } };
  return shares.length > 1 && { traces: [bars], layout: { bargap: 0.5, xaxis: axis("share of importance", { tickformat: ".0%" }), yaxis: { type: "category", ticksuffix: " " } } };
}

// Drawn with lines: Plotly's own parallel coordinates need WebGL and eval.
function parallelFigure(arm) {
  const tried = (arm?.history ?? []).filter((t) => ["completed", "pruned"].includes(t.state));
  if (tried.length < 2) return null;
  const names = [...new Set([...Object.keys(arm.importances), ...tried.flatMap((t) => Object.keys(t.params))])].slice(0, 8);
  const columns = [...names.map((name) => tried.map((t) => t.params[name])), tried.map((t) => t.val_accuracy * 100)];
  const annotations = [];
  const heights = columns.map((values, x) => {
    const present = values.filter((value) => value !== undefined), low = Math.min(...present), high = Math.max(...present);
    const numeric = present.every((value) => typeof value === "number"), kinds = [...new Set(present.map(brief))].sort();
    const stretch = low > 0 && high / low > 20 ? Math.log : (value) => value;
    const height = (value) => (numeric ? (stretch(value) - stretch(low)) / (stretch(high) - stretch(low) || 1) : kinds.indexOf(brief(value)) / (kinds.length - 1 || 1));
    for (const value of !present.length ? [] : numeric ? [low, high] : kinds.slice(0, 8)) {
      annotations.push({ x, y: height(value), text: legend(brief(value), 16), showarrow: false, yshift: height(value) ? 9 : -9, font: { size: 11 } });
    }
    return values.map((value) => (value === undefined ? null : height(value)));
  });
  const ranked = [...tried.keys()].filter((i) => tried[i].state === "completed").sort((a, b) => tried[b].val_accuracy - tried[a].val_accuracy);
  const best = ranked.slice(0, Math.ceil(tried.length / 10));
  const lines = (members, name, line) => ({ name, line, mode: "lines", hoverinfo: "skip",
    x: members.flatMap(() => [...columns.keys(), null]), y: members.flatMap((i) => [...heights.map((column) => column[i]), null]) });
  return {
    traces: [lines([...tried.keys()].filter((i) => !best.includes(i)), "the rest", { color: `${GREY}66`, width: 1 }), lines(best, "best tenth", lineStyle(1))],
    layout: { annotations, uirevision: arm.arm, yaxis: { visible: false, range: [-0.12, 1.12] },
      xaxis: { tickvals: [...columns.keys()], ticktext: [...names.map((name) => legend(name, 16)), "accuracy, %"], gridcolor: GREY, range: [-0.3, names.length + 0.3] } },
  };
}

function paretoFigure({ objectives, arms, pareto }) {
  if (objectives.length < 2 || !pareto.length) return null;
  const cost = objectives[1] === "latency" ? "latency_ms" : "parameters";
  const trace = (group, more) => ({ x: group.map((t) => t[cost]), y: group.map((t) => t.val_accuracy * 100), hovertext: group.map((t) => label(settings(t.params))), ...more });
  const tried = arms.find((arm) => arm.arm === "search").history.filter((t) => t.state === "completed");
  return {
    traces: [trace(tried, { name: "tried", mode: "markers", marker: { color: GREY } }), trace(pareto, { name: "front", mode: "lines+markers", line: lineStyle(0) })],
    layout: { xaxis: axis(COST_NAMES[cost], { type: "log", dtick: "D2", minorloglabels: "complete" }), yaxis: axis(CURVE_NAMES.val_accuracy) },
  };
}

function trialCurvesFigure({ curves }) {
  const x = (curves.val_accuracy ?? []).map((_, epoch) => epoch + 1);
  const traces = Object.entries(CURVE_NAMES).map(([key, name], index) => ({
    x, name, y: index ? curves[key] : times100(curves[key] ?? []), yaxis: index ? "y2" : "y", mode: x.length > 20 ? "lines" : "lines+markers",
    line: { ...lineStyle(index), dash: DASHES[index] },
  }));
  const loss = axis("loss", { overlaying: "y", side: "right", showgrid: false, zeroline: false, automargin: true, tickmode: "auto" });
  return x.length && { traces, layout: { legend: { orientation: "h", y: -0.25 }, xaxis: epochAxis(x.length), yaxis: axis("accuracy, %"), yaxis2: loss } };
}

function ordersFigure({ epochs, sites }) {
  const single = sites.filter((site) => site.activation !== "gated");
  const traces = single.flatMap((site, index) => {
    const { mean, min, max } = Object.values(site.history)[0], line = lineStyle(index);
    return [band(epochs, min, max, line.color, `site${index}`), { x: epochs, y: mean, line, mode: "lines", name: `site ${site.site}`, legendgroup: `site${index}` }];
  });
  const names = [...new Set(single.flatMap((site) => Object.keys(site.history)))];
  return single.length && { traces, layout: { showlegend: true, xaxis: epochAxis(epochs.at(-1)), yaxis: axis(names.join(" or ")) } };
}

function usageFigure({ sites }) {
  const gated = sites.filter((site) => site.activation === "gated");
  const traces = [...new Set(gated.flatMap((site) => Object.keys(site.history)))].map((branch, index) => ({
    type: "bar", name: branch, x: gated.map((site) => site.site), y: times100(gated.map((site) => site.history[branch]?.mean.at(-1))),
    marker: { color: lineStyle(index).color },
  }));
  return gated.length && { traces, layout: { showlegend: true, xaxis: axis("site", { type: "category" }), yaxis: axis("mean opening, %", { range: [0, 100] }) } };
}

function shapesFigure(x, site) {
  const traces = site.shapes.map((y, index) => ({ x, y, mode: "lines", line: lineStyle(index), hoverinfo: "x+y" }));
  return { traces, layout: { showlegend: false, xaxis: { zeroline: true }, yaxis: { zeroline: true } } };
}

function regionsFigure({ regions }) {
  if (!regions) return null;
  const { x, y, predicted, points: samples, labels, classes } = regions;
  const colorscale = classes.flatMap((_, i) => [i, i + 1].map((edge) => [edge / classes.length, lineStyle(i).color]));
  const traces = classes.map((name, index) => {
    const own = samples.filter((_, i) => labels[i] === index);
    return { x: own.map((p) => p[0]), y: own.map((p) => p[1]), name: legend(`class ${name}`), mode: "markers",
      marker: { color: lineStyle(index).color, symbol: SYMBOLS[index % SYMBOLS.length] } };
  });
  const map = { type: "heatmap", x, y, z: predicted, zmin: -0.5, zmax: classes.length - 0.5, colorscale, opacity: 0.25, showscale: false, hoverinfo: "skip" };
  return { traces: [map, ...traces], layout: { xaxis: { showgrid: false }, yaxis: { showgrid: false } } };
}
