"use strict";
// Building blocks. Text enters the page only as text nodes, so no name can become markup.

const REPORT = JSON.parse(document.getElementById("report")?.textContent ?? "null");

function h(tag, attributes = {}, ...children) {
  const [name, ...classes] = tag.split(".");
  const node = document.createElement(name);
  node.classList.add(...classes);
  for (const [key, value] of Object.entries(attributes)) {
    if (key.startsWith("on")) node[key] = value;
    else if (value != null && value !== false) node.setAttribute(key, value === true ? "" : value);
  }
  node.append(...nodes(children));
  return node;
}

const nodes = (children) => [children].flat(Infinity).filter((child) => child || child === 0);

// A place whose content is rebuilt only when its data changes, keeping scroll, focus and open details.
function slot(tag, build) {
  const node = h(tag, { hidden: true });
  const all = (selector) => [...node.querySelectorAll(selector)];
  let shown;
  node.show = (...data) => {
    const key = JSON.stringify(data);
    if (key === shown) return;
    shown = key;
    const controls = "a, button, input, select, summary, [tabindex]";
    const focused = all(controls).indexOf(document.activeElement);
    const scrolled = all(".scroll").map((box) => box.scrollLeft);
    const open = all("details").map((details) => details.open);
    node.replaceChildren(...nodes(build(...data)));
    node.hidden = !node.firstChild;
    all(".scroll").forEach((box, index) => (box.scrollLeft = scrolled[index] ?? 0));
    all("details").forEach((details, index) => (details.open = open[index] ?? details.open));
    all(controls)[focused]?.focus({ preventScroll: true });
  };
  return node;
}

// A header that starts with ">" is a column of numbers.
function table(label, headers, rows, kind = "") {
  const align = (index) => (headers[index].startsWith(">") ? ".number" : "");
  return h("div.scroll", { tabindex: 0, role: "region", "aria-label": label },
    h(`table${kind}`, {},
      h("thead", {}, h("tr", {}, headers.map((text, i) => h(`th${align(i)}`, { scope: "col" }, text.replace(/^>/, ""))))),
      h("tbody", {}, rows.map((cells) => h("tr", {}, cells.map((cell, i) => h(`td${align(i)}`, {}, cell)))))));
}

const heading = (title, help) => [h("h2", {}, title), help && h("p.muted", {}, help)];
const code = (text) => h("pre", { tabindex: 0 }, text);
const facts = (pairs) => h("dl", {}, Object.entries(pairs).map(([k, v]) => v != null && v !== "" && [h("dt", {}, k), h("dd", {}, v)]));
const stateTag = (state) => h(`span.tag.state.${state}`, {}, state);
const percent = (value) => (value == null ? "" : (value * 100).toFixed(2));
const points = (value) => (value == null ? "" : (value < 0 ? "−" : "+") + percent(Math.abs(value)));
const rounded = (value) => (Math.abs(value) < 1e-4 ? (+value.toPrecision(3)).toExponential() : +value.toPrecision(3));
const brief = (value) => (typeof value === "number" ? String(Number.isInteger(value) ? value : rounded(value)) : typeof value === "string" ? value : JSON.stringify(value));
const settings = (params) => Object.entries(params ?? {}).filter(([, v]) => v != null).map(([k, v]) => `${k} ${brief(v)}`).join(", ");
const duration = (s) => (s < 90 ? `${Math.ceil(s)} s` : s < 5400 ? `${Math.round(s / 60)} min` : `${(s / 3600).toFixed(1)} h`);
const finished = (study) => ["completed", "failed", "cancelled"].includes(study.state);

function progressOf({ state, position, progress }) {
  const parts = [`${progress.finished} of ${progress.total} trials`];
  for (const kind of ["pruned", "diverged", "failed"]) if (progress[kind]) parts.push(`${progress[kind]} ${kind}`);
  if (position) parts.push(`number ${position} in the queue`);
  if (progress.phase) parts.push(progress.phase);
  if (state === "running" && progress.seconds_left) parts.push(`about ${duration(progress.seconds_left)} left`);
  const bar = state !== "completed" && h("progress", { value: progress.finished, max: progress.total, "aria-label": "Trials finished" });
  return [bar, h("span.muted", {}, parts.join(" · "))];
}

function warn(message) {
  const alert = document.getElementById("alert");
  alert.textContent = message ?? "";
  alert.hidden = !message;
}

function embedded(path) {
  const [base, query] = path.split("?");
  if (base.endsWith("/trials")) {
    const asked = new URLSearchParams(query);
    const kept = REPORT.trials.filter((t) => t.number > +(asked.get("cursor") ?? -1) && t.state === (asked.get("state") ?? t.state));
    const items = kept.slice(0, +asked.get("limit"));
    return { items, next: kept.length > items.length ? String(items.at(-1).number) : null };
  }
  if (!(base in REPORT.answers)) throw Object.assign(new Error("That is not in this report."), { status: 404 });
  return REPORT.answers[base];
}

async function api(path, method = "GET", body = undefined, headers = {}) {
  if (REPORT) return embedded(path);
  const response = await fetch(`api/v1/${path}`, { method, body: JSON.stringify(body), headers: { "X-Actune-Page": "1", ...headers } })
    .catch(() => Promise.reject(new Error("The server is not answering.")));
  if (response.status === 401) location.reload();
  const answer = response.status === 204 ? null : await response.json();
  if (!response.ok) throw Object.assign(new Error(answer.detail), answer);
  return answer;
}
