// Colours, lines, markers and labels. No two indices get the same line or the same marker.

// Okabe and Ito's, which stay apart under the common colour blindnesses.
export const COLOURS = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#b8a900"];
export const GREY = "#808a96";
const DASHES = ["solid", "dash", "dot", "dashdot", "longdash", "longdashdot"];
const FILLED_SYMBOLS = 25; // Plotly numbers its symbols, and adding 100 gives the open one

export function lineStyle(index) {
  const round = Math.floor(index / COLOURS.length);
  const dash = DASHES[round] ?? `${round}px,3px,2px,3px,2px,3px`;
  return { color: COLOURS[index % COLOURS.length], dash, width: 2 };
}

export function markerStyle(index, size) {
  const round = Math.floor(index / COLOURS.length);
  const symbol = (round % FILLED_SYMBOLS) + 100 * Math.floor(round / FILLED_SYMBOLS);
  return { color: COLOURS[index % COLOURS.length], symbol, size };
}

// The arms in the order that gives them their colours: by rank, but by name while ranks still change.
export function colourOrder(board) {
  const arms = board.rows.filter((row) => row.role !== "baseline").map((row) => row.arm);
  return board.provisional ? arms.sort() : arms;
}

// Plotly reads a subset of HTML in every label.
export function label(text) {
  return String(text).replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
}

export function shortLabel(text, most = 40) {
  return label(text.length > most ? `${text.slice(0, most / 2)}…${text.slice(1 - most / 2)}` : text);
}

export function hoverLines(...lines) {
  return lines.filter(Boolean).map((line) => shortLabel(line, 100)).join("<br>");
}

export function band(x, low, high, color, group) {
  return {
    x: [...x, ...x.toReversed()],
    y: [...high, ...low.toReversed()],
    fill: "toself",
    fillcolor: `${color}1a`,
    mode: "none",
    hoverinfo: "skip",
    showlegend: false,
    legendgroup: group,
  };
}
