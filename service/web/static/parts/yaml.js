// Writes a spec as a study file.

const PLAIN = /^[a-z_][\w.-]*$/i;
const RESERVED = /^(true|false|null|yes|no|on|off)$/i;

function given(mapping) {
  return Object.entries(mapping).filter(([, value]) => value != null);
}

export function flow(value) {
  if (Array.isArray(value)) return `[${value.map(flow).join(", ")}]`;
  if (value && typeof value === "object") {
    const entries = given(value);
    if (entries.length === 1 && typeof value.name === "string") return flow(value.name);
    return `{${entries.map(([key, inner]) => `${flow(key)}: ${flow(inner)}`).join(", ")}}`;
  }
  const bare = typeof value === "string" && PLAIN.test(value) && !RESERVED.test(value);
  return bare ? value : JSON.stringify(value);
}

export function yaml(spec) {
  const filled = given(spec).filter(([, value]) => flow(value) !== "{}");
  return filled.map(([key, value]) => `${flow(key)}: ${flow(value)}`).join("\n");
}
