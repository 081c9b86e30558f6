// The list of studies.

import { h, slot } from "../parts/dom.js";
import { moment } from "../parts/format.js";
import { Pager } from "../parts/pager.js";
import { jobLink, progressOf } from "../parts/progress.js";
import { table, wrapped } from "../parts/table.js";
import { heading, stateTag } from "../parts/widgets.js";
import { api } from "../shell/api.js";
import { clusterCard } from "./cluster.js";

function welcome() {
  const help =
    "A study trains your model with each activation at each placement, and says which differences are real.";
  const demo = h("a.button.primary", { href: "#/new/demo" }, "Start with the demo");
  return h("div.empty", {}, heading("No studies yet", help), h("p.changes", {}, demo));
}

function columnsOf(cluster) {
  const link = (study) => h("a", { href: `#/studies/${study.id}` }, study.name);
  return [
    { title: "Study", cell: (study) => wrapped(link(study), study.reason) },
    { title: "State", cell: (study) => stateTag(study.state) },
    { title: "Progress", cell: progressOf },
    { title: "Submitted", cell: (study) => [moment(study.created_at), h("span.muted", {}, study.submitted_by)] },
    { title: "Ray", cell: (study) => jobLink(study, cluster, "Job") },
  ];
}

export function studiesView() {
  const pager = new Pager("page", 25, ["Newer", "Older"]);
  const load = slot("section.card", clusterCard);
  const list = slot("section.card", (page, cluster) => {
    if (!page.items.length && !page.before) return welcome();
    return [table("Studies", columnsOf(cluster), page.items), pager.buttons(page)];
  });

  async function refresh() {
    const [page, cluster] = await Promise.all([pager.load("studies"), api("cluster")]);
    list.show(page, cluster);
    load.show(cluster);
    return true;
  }
  const top = h(
    "div.row",
    {},
    h("h1", {}, "Studies"),
    h("span.spacer"),
    h("a.button", { href: "#/compare" }, "Compare two"),
    h("a.button.primary.changes", { href: "#/new" }, "New study"),
  );
  return { node: h("div", {}, top, list, load), refresh };
}
