// Numbers, settings and times as text. Scores are in units.js.

export function brief(value) {
  if (typeof value === "string") return value;
  if (typeof value !== "number") return JSON.stringify(value);
  if (Number.isInteger(value)) return String(value);
  const short = Number(value.toPrecision(3));
  return Math.abs(short) < 1e-4 ? short.toExponential() : String(short);
}

export function settings(values) {
  const given = Object.entries(values ?? {}).filter(([, value]) => value != null);
  return given.map(([name, value]) => `${name} ${brief(value)}`).join(", ");
}

export function count(number) {
  return number?.toLocaleString("en");
}

export function counted(number, noun) {
  return `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
}

export function seconds(time) {
  return time < 1 ? time?.toPrecision(2) : time?.toFixed(1);
}

export function duration(time) {
  if (time < 90) return `${Math.ceil(time)} s`;
  if (time < 5400) return `${Math.round(time / 60)} min`;
  return `${(time / 3600).toFixed(1)} h`;
}

export function size(bytes) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(1, bytes)) / 10));
  return `${Number((bytes / 1024 ** power).toFixed(1))} ${["bytes", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

export function moment(time) {
  return new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
}

export function pValue(p) {
  if (p == null) return "";
  return p < 0.001 ? "<0.001" : p.toFixed(3);
}

export function capitalised(text) {
  return text.charAt(0).toUpperCase() + text.slice(1);
}

export function spaced(name) {
  return name.replaceAll("_", " ");
}
