// Keeps the current view fresh. A view has a `node`, and a `refresh` that says whether to call it again.

import { h } from "../parts/dom.js";
import { heading } from "../parts/widgets.js";
import { warn } from "./alert.js";
import { Refusal } from "./api.js";

const POLL_MS = 1500;
let current;
let timer;
let offline = false;

function notFound(message) {
  return h("section.card.empty", {}, heading("Not found", message), h("a", { href: "#/" }, "Back"));
}

function retryAfter(error, view) {
  offline = error.status !== 404;
  if (offline) warn(`${error.message} Trying again…`);
  else view.node.replaceChildren(notFound(error.message));
  return offline;
}

export async function refreshNow() {
  const view = current;
  let again = true;
  clearTimeout(timer);
  try {
    if (!document.hidden || !view.loaded) again = await view.refresh();
    view.loaded = true;
    if (offline) warn(null);
    offline = false;
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    if (view === current) again = retryAfter(error, view);
  }
  if (view !== current) return;
  clearTimeout(timer);
  if (again) timer = setTimeout(refreshNow, POLL_MS);
}

export function watch(view) {
  current = view;
  return refreshNow();
}
