// A setting as it is typed in a field: "0.01..0.3 log" is a range, "64 | 128" lists choices, and "2, 2, 2" is a list.

const RANGE = /^(\S+?)\s*\.\.\s*(\S+)(\s+log)?(?:\s+step\s+(\S+))?$/;

export function typed(value) {
  if (Array.isArray(value)) return value.map(typed).join(", ");
  if (value === null || typeof value !== "object") return String(value ?? "");
  if (Array.isArray(value.choices)) return value.choices.map(typed).join(" | ");
  if ("low" in value) return `${value.low}..${value.high}${value.log ? " log" : ""}${stepOf(value)}`;
  if ("min" in value && "max" in value) return `${value.min}..${value.max}`;
  return JSON.stringify(value);
}

function stepOf({ step }) {
  return step ? ` step ${step}` : "";
}

function isNumeric({ kind }) {
  return kind === "integer" || kind === "number";
}

// Text that is not of the setting's kind stays text, and the server says what is wrong with it.
function single(word, setting) {
  if (isNumeric(setting) && word && Number.isFinite(Number(word))) return Number(word);
  if (setting.kind === "boolean" && /^(true|false)$/.test(word)) return word === "true";
  return word;
}

function range([, from, to, log, step], setting) {
  const [low, high] = [from, to].map((word) => single(word, setting));
  if (setting.bounds) return { min: low, max: high };
  return { low, high, ...(log && { log: true }), ...(step && { step: single(step, setting) }) };
}

function mapping(text) {
  try {
    return JSON.parse(text);
  } catch {
    return text;
  }
}

// "a: 1, b: 0.5..2" gives each name a value. Other text stays text, and the server says what is wrong with it.
function named(text, setting) {
  const [before, ...pieces] = text.split(/(?:^|[,;])\s*([^\s,;:=]+)\s*[:=]/);
  if (before) return text;
  const entries = [];
  for (let place = 0; place < pieces.length; place += 2) {
    const value = pieces[place + 1].replace(/[[\]]/g, "");
    entries.push([pieces[place], parsed(value, { ...setting, names: null }) ?? null]);
  }
  return Object.fromEntries(entries);
}

// Undefined for an empty field, so that the server's default applies.
export function parsed(given, setting) {
  const text = given.trim();
  if (!text) return undefined;
  if (setting.names && !text.includes('"')) return named(text.replace(/^\{(.*)\}$/, "$1"), setting);
  if (text.startsWith("{") && setting.kind !== "string") return mapping(text);
  if (isNumeric(setting) && RANGE.test(text)) return range(text.match(RANGE), setting);
  const mayList = setting.kind !== "string" || setting.choices?.length;
  if (mayList && text.includes("|")) return { choices: text.split("|").map((part) => parsed(part, setting)) };
  if (!setting.length || (setting.or_one && !text.includes(","))) return single(text, setting);
  const words = text.split(",").map((word) => word.trim());
  return words.filter(Boolean).map((word) => single(word, setting));
}
