// What a study's Ray Jobs printed.

import { h, slot } from "../parts/dom.js";
import { count } from "../parts/format.js";
import { stateTag } from "../parts/widgets.js";
import { api } from "../shell/api.js";

const MOST_LINES = 2000;

function header({ id, name, state }) {
  const whole = h("a.button", { href: `api/v1/studies/${id}/log`, download: `${id}.log` }, "Download");
  return [
    h("p", {}, h("a", { href: `#/studies/${id}` }, "← The study")),
    h("div.row", {}, h("h1", {}, `Log of ${name}`), stateTag(state), h("span.spacer"), whole),
  ];
}

function lastLines(text) {
  if (!text) return h("p.empty", {}, "Nothing has been logged for this study.");
  const lines = text.trimEnd().split("\n");
  const cut = `These are the last ${count(MOST_LINES)} of ${count(lines.length)} lines. The download has all of them.`;
  return [
    lines.length > MOST_LINES && h("p.muted", {}, cut),
    h("pre.log", { tabindex: 0, role: "region", "aria-label": "Log" }, lines.slice(-MOST_LINES).join("\n")),
  ];
}

export function logView(id) {
  const top = slot("div", header);
  const body = slot("section.card", lastLines);

  async function refresh() {
    const study = await api(`studies/${id}`);
    const text = await api(`studies/${id}/log`);
    if (top.isConnected) document.title = `Log of ${study.name} · Actune`;
    top.show({ id, name: study.name, state: study.state });
    body.show(text);
    return ["queued", "running"].includes(study.state);
  }
  return { node: h("div", {}, top, body), refresh };
}
