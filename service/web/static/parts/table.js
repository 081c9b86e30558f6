// Tables, which scroll sideways where they do not fit.

import { h } from "./dom.js";

// A column is {title, cell(item)}. With `kind`, its cells get that class: "number", or "number.wide-only".
export function table(label, columns, items, kind = "") {
  const tag = (name, column) => (column.kind ? `${name}.${column.kind}` : name);
  const titles = columns.map((column) => h(tag("th", column), { scope: "col" }, column.title));
  const cells = (item) => columns.map((column) => h(tag("td", column), {}, column.cell(item)));
  const head = h("thead", {}, h("tr", {}, titles));
  const body = h("tbody", {}, items.map((item) => h("tr", {}, cells(item))));
  return h("div.scroll", { tabindex: 0, role: "region", "aria-label": label }, h(`table${kind}`, {}, head, body));
}

// A cell's text that may run over several lines, with a quieter line below it.
export function wrapped(text, below) {
  return h("div.wrap", {}, text, below && h("span.muted", {}, below));
}
