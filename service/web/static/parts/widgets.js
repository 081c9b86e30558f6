// Small pieces that every view uses.

import { recalled, remember } from "../shell/address.js";
import { h, fill } from "./dom.js";

const COPIED_MS = 1500;

export function heading(title, help) {
  return [h("h2", {}, title), help && h("p.muted", {}, help)];
}

export function facts(pairs) {
  const known = Object.entries(pairs).filter(([, value]) => value != null && value !== "" && value !== false);
  return h("dl", {}, known.map(([name, value]) => [h("dt", {}, name), h("dd", {}, value)]));
}

export function stateTag(state) {
  return h(`span.tag.state.${state}`, {}, state);
}

export function code(text) {
  const block = h("pre", { tabindex: 0 }, text);
  const button = h("button.quiet", { type: "button", onclick: copy }, "Copy");
  function copy() {
    getSelection().selectAllChildren(block);
    // The clipboard API is missing over plain HTTP, which is how a server on the local network is reached.
    if (document.execCommand("copy")) button.textContent = "Copied";
    setTimeout(() => fill(button, "Copy"), COPIED_MS);
  }
  return h("div.code", {}, block, button);
}

// Ignores the second half of a double click, which would land on whatever button has taken this one's place.
export function actionButton(tag, text, action, attributes = {}) {
  function onclick(event) {
    if (event.detail < 2) action();
  }
  return h(tag, { type: "button", onclick, ...attributes }, text);
}

// A menu whose choice is kept in the address, under `key`. `offer` takes [value, text] pairs.
export function picker(name, key, changed) {
  const menu = h("select", { "aria-label": name });
  let offered;
  menu.onchange = () => {
    remember(key, menu.value);
    changed();
  };
  menu.offer = (pairs, usual) => {
    if (JSON.stringify(pairs) === offered) return;
    offered = JSON.stringify(pairs);
    const chosen = recalled(key) ?? usual;
    fill(menu, pairs.map(([value, text]) => h("option", { value, selected: value === chosen }, text)));
  };
  return menu;
}
