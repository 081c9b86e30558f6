// All that the page knows of a metric: which way is better, and how its values are shown (as in actune/units.py).

function rounded(value, options) {
  // Given the exact decimal digits, this breaks ties as Python does.
  const exact = Math.abs(value).toPrecision(100);
  return new Intl.NumberFormat("en", { roundingMode: "halfEven", useGrouping: false, ...options }).format(exact);
}

function withDigits(value, digits) {
  const size = Math.abs(value);
  if (10 ** (digits - 1) - 0.5 <= size && size < 1e12) {
    return rounded(value, { maximumFractionDigits: 0, useGrouping: true });
  }
  const significant = { minimumSignificantDigits: digits, maximumSignificantDigits: digits };
  const [mantissa, power] = rounded(value, { ...significant, notation: "scientific" }).split("E");
  const exponent = Number(power);
  if (exponent >= -4 && exponent < digits) return rounded(value, significant);
  return `${mantissa}e${exponent < 0 ? "-" : "+"}${String(Math.abs(exponent)).padStart(2, "0")}`;
}

function written(units, value, digits, plus) {
  if (value == null) return "";
  const hundredths = { minimumFractionDigits: 2, maximumFractionDigits: 2 };
  const size = units.percent ? rounded(value * 100, hundredths) : withDigits(value, digits);
  return (value < 0 ? "-" : plus) + size;
}

export function score(units, value) {
  return written(units, value, 5, "");
}

export function difference(units, value) {
  return written(units, value, 3, "+");
}

export function interval(units, low, high) {
  return low == null ? "" : `${difference(units, low)} to ${difference(units, high)}`;
}

// The size of a difference, with its unit.
export function amount(units, value) {
  return `${written(units, Math.abs(value), 3, "")} ${units.unit}`.trim();
}

// A score or a difference, signed so that more is better.
export function gain(units, value) {
  return units.direction === "higher" ? value : -value;
}

// A score or a difference, as a chart plots it.
export function plotted(units, value) {
  return value != null && units.percent ? value * 100 : value;
}

// For a column or an axis of scores.
export function scoreHeading(units, split) {
  return `${split} ${units.label}${units.percent ? " %" : ""}`;
}

export function differenceHeading(units) {
  return units.unit ? `${units.label}, ${units.unit}` : units.label;
}

export function whichWay(units) {
  return `${units.direction} is better`;
}
