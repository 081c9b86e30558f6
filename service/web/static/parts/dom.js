// Builds elements. Text enters the page only as text nodes, so no name can become markup.

const CONTROLS = "a, button, input, select, summary, [tabindex]";

function nodes(children) {
  return [children].flat(Infinity).filter((child) => child || child === 0);
}

// `tag` may carry classes, as in "p.muted". Children that are null, false or empty are left out.
export function h(tag, attributes = {}, ...children) {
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

export function fill(node, ...children) {
  node.replaceChildren(...nodes(children));
}

// Fills `node` anew, keeping the reader's focus, scrolling and open details.
function refill(node, children) {
  const all = (selector) => [...node.querySelectorAll(selector)];
  const focused = all(CONTROLS).indexOf(document.activeElement);
  const scrolled = all(".scroll").map((box) => [box.scrollLeft, box.scrollTop]);
  const open = all("details").map((details) => details.open);
  fill(node, children);
  node.hidden = !node.firstChild;
  all("details").forEach((details, index) => details.toggleAttribute("open", open[index] ?? details.open));
  all(".scroll").forEach((box, index) => box.scrollTo(...(scrolled[index] ?? [0, 0])));
  all(CONTROLS)[focused]?.focus({ preventScroll: true });
}

// A place whose `show(...data)` calls `build(...data)` only when the data has changed.
export function slot(tag, build) {
  const node = h(tag, { hidden: true });
  let shown;
  node.show = (...data) => {
    const key = JSON.stringify(data);
    if (key === shown) return;
    shown = key;
    refill(node, build(...data));
  };
  return node;
}
