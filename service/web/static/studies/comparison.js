// Two studies side by side.

import { h, slot } from "../parts/dom.js";
import { moment } from "../parts/format.js";
import { picker, stateTag } from "../parts/widgets.js";
import { recalled } from "../shell/address.js";
import { api } from "../shell/api.js";
import { refreshNow } from "../shell/polling.js";
import { judgedBy } from "../study/about.js";
import { armsCard, specsCard } from "./differences.js";

const MOST_OFFERED = 1000;

function summary(side) {
  if (!side) return null;
  const { study, board } = side;
  return [
    h("p.row", {}, h("a", { href: `#/studies/${study.id}` }, study.name), stateTag(study.state)),
    h("p.lead", {}, board.conclusion),
    h("p.muted", {}, judgedBy(study)),
  ];
}

function column(key) {
  const menu = picker(`Study ${key.toUpperCase()}`, key, refreshNow);
  const about = slot("div", summary);
  let side;

  async function load(listed) {
    const id = recalled(key);
    const study = id && (await api(`studies/${encodeURIComponent(id)}`));
    if (!study) side = null;
    else if (side?.study.id !== id || side.study.version !== study.version) {
      side = { study, board: await api(`studies/${study.id}/leaderboard`) };
    }
    const offered = !study || listed.some((other) => other.id === id) ? listed : [study, ...listed];
    const options = offered.map((other) => [other.id, `${other.name} (${moment(other.created_at)})`]);
    menu.offer([["", "choose a study"], ...options]);
    about.show(side);
    return side;
  }
  return { node: h("section.card", {}, h("div.pick", {}, h("h2", {}, key.toUpperCase()), menu), about), load };
}

export function comparisonView() {
  const columns = ["a", "b"].map(column);
  const specs = slot("section.card", (sides) => sides.every(Boolean) && specsCard(sides));
  const arms = slot("section.card", (sides) => sides.every(Boolean) && armsCard(sides));
  let listed;

  async function refresh() {
    listed ??= (await api(`studies?limit=${MOST_OFFERED}`)).items;
    const sides = await Promise.all(columns.map(({ load }) => load(listed)));
    specs.show(sides);
    arms.show(sides);
    return true;
  }
  const pair = h("div.grid", {}, columns.map(({ node }) => node));
  return { node: h("div", {}, h("h1", {}, "Two studies"), pair, specs, arms), refresh };
}
