// Axes that several charts share.

import { brief, count } from "../parts/format.js";
import { plotted, scoreHeading } from "../parts/units.js";
import { label } from "./marks.js";

const LOG_FROM = 20; // largest over smallest

export const COSTS = { train_seconds: "seconds to train", latency_ms: "inference ms", parameters: "parameters" };

export function axis(title, more = {}) {
  return { title: { text: label(title), standoff: 8 }, ...more };
}

export function ends(values) {
  const known = values.filter((value) => value != null);
  const low = known.reduce((least, value) => Math.min(least, value), Infinity);
  const high = known.reduce((most, value) => Math.max(most, value), -Infinity);
  return [low, high];
}

export function suitsLog(values) {
  const [low, high] = ends(values);
  return low > 0 && high / low > LOG_FROM;
}

// Logarithmic where the values span decades. Over less, such an axis may have no tick at all.
export function fittingAxis(title, values) {
  const [low, high] = ends(values);
  const exponentformat = low >= 1 ? "B" : "e"; // 20k is read at a glance, but 20μ is not
  if (!suitsLog(values)) return axis(title, { type: "linear", exponentformat });
  const dtick = high / low < 300 ? "D2" : undefined;
  return axis(title, { type: "log", dtick, minorloglabels: "complete", exponentformat });
}

export function scoreAxis(units, split, scores) {
  const title = scoreHeading(units, split);
  return units.percent ? axis(title) : fittingAxis(title, scores.map((value) => plotted(units, value)));
}

export function wholeAxis(title, span) {
  return axis(title, span <= 8 ? { dtick: 1 } : {});
}

// A run that is counted in steps is scored at even intervals, which the API calls epochs.
export function epochAxis(epochs, training) {
  if (!training?.steps) return wholeAxis("epoch", epochs);
  const every = training.steps / training.epochs;
  return wholeAxis(`evaluation, one every ${every < 100 ? brief(every) : count(Math.round(every))} steps`, epochs);
}
