// Puts each of the server's complaints at the field that it is about.

import { h, fill } from "../parts/dom.js";

const QUOTED = 24; // characters after a mistake, as in actune/formulas/parser.py

export function problemPlace(path) {
  return h("div.error", { "data-path": path, id: `problem-${path}`, hidden: true });
}

// The place with the longest path that the field's path begins with.
function placeFor(places, field) {
  const fitting = places.filter((place) => `${field}.`.startsWith(`${place.dataset.path}.`));
  return fitting.sort((a, b) => b.dataset.path.length - a.dataset.path.length)[0];
}

function controlOf(form, place) {
  return form.querySelector(`[name="${CSS.escape(place.dataset.path)}"]`);
}

// A mistake in a formula names its position and quotes the text there. It is shown as the formula with that marked.
function explained(message, control) {
  const [, position, rest] = message.match(/^at position (\d+) \((.*)$/s) ?? [];
  if (!position || !control?.value) return h("p", {}, message);
  const text = [...control.value.trim()];
  const after = text.slice(position - 1, position - 1 + QUOTED).join("");
  const problem = rest.split(`>>>${after.trimEnd()}): `)[1];
  const mark = h("mark", {}, text[position - 1] ?? " ");
  const formula = h("pre", {}, text.slice(0, position - 1).join(""), mark, text.slice(position).join(""));
  return [formula, h("p", {}, problem ? `At position ${position}: ${problem}` : message)];
}

export function unfold(node) {
  const details = node.parentElement.closest("details");
  if (!details) return;
  details.open = true;
  unfold(details);
}

// Returns the places that now have a message, and the messages that have no place.
export function showProblems(form, errors) {
  const places = [...form.querySelectorAll("[data-path]")];
  const byPlace = Map.groupBy(errors, (error) => placeFor(places, error.field));
  for (const place of places) {
    const own = byPlace.get(place) ?? [];
    const control = controlOf(form, place);
    fill(place, own.map((error) => explained(error.message, control)));
    place.hidden = !own.length;
    if (own.length) unfold(place);
    // A menu offers only what is valid: its complaints are about a file or a setting.
    if (!control?.matches(".kinds")) control?.setAttribute("aria-invalid", own.length > 0);
  }
  const loose = (byPlace.get(undefined) ?? []).map(({ field, message }) => (field ? `${field}: ${message}` : message));
  return { marked: places.filter((place) => !place.hidden), loose };
}

export function goTo(form, place) {
  unfold(place);
  place.scrollIntoView({ block: "center" });
  controlOf(form, place)?.focus({ preventScroll: true });
}
