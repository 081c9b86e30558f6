// The list of studies.

import { h, slot } from "../parts/dom.js";
import { moment } from "../parts/format.js";
import { Pager } from "../parts/pager.js";
import { jobLink, progressOf } from "../parts/progress.js";
import { table, wrapped } from "../parts/table.js";
import { heading, stateTag } from "../parts/widgets.js";
import { recalled, remember } from "../shell/address.js";
import { api } from "../shell/api.js";
import { clusterCard } from "./cluster.js";

const PAUSE_MS = 150; // in typing, before a search

function welcome() {
  const help =
    "A study trains your model with each activation at each placement, and says which differences are real.";
  const demo = h("a.button.primary", { href: "#/new/demo" }, "Start with the demo");
  const own = h("a.button", { href: "#/new" }, "Bring your own data");
  return h("div.empty", {}, heading("No studies yet", help), h("p.changes", {}, demo, " ", own));
}

function recommended({ recommendation }) {
  if (!recommendation) return null;
  const { arm, reason } = recommendation;
  const text = arm === "baseline" ? "keep the baseline" : arm;
  return h("div.wrap", { title: reason }, arm ? h("b", {}, text) : h("span.tag", {}, "not settled"));
}

function columnsOf(cluster) {
  const link = (study) => h("a", { href: `#/studies/${study.id}` }, study.name);
  const status = (study) => [progressOf(study), study.reason && wrapped(null, study.reason)];
  const submitted = (study) => [moment(study.created_at), h("span.muted", {}, study.submitted_by)];
  return [
    { title: "Study", cell: (study) => wrapped(link(study), `${study.dataset} · ${study.model}`) },
    { title: "Recommended", cell: recommended },
    { title: "State", cell: (study) => [stateTag(study.state), " ", jobLink(study, cluster, "Ray job")] },
    { title: "Progress", cell: status },
    { title: "Submitted", cell: submitted },
  ];
}

// What is typed is kept in the address, so that Back returns to the same results.
function searchBox(changed) {
  let timer;
  function oninput() {
    remember("search", input.value.trim());
    clearTimeout(timer);
    timer = setTimeout(() => input.isConnected && changed(), PAUSE_MS);
  }
  const input = h("input.search", {
    type: "search",
    value: recalled("search"),
    maxlength: 200,
    placeholder: "Search by name, data set, model or state",
    "aria-label": "Search studies",
    oninput,
  });
  return input;
}

export function studiesView() {
  const pager = new Pager("page", 25, ["Newer", "Older"]);
  const load = slot("section.card", clusterCard);
  const list = slot("section.card", (page, cluster, search) => {
    const nothing = search ? h("p.empty", {}, `No study matches “${search}”.`) : welcome();
    if (!page.items.length && !page.before) return nothing;
    return [table("Studies", columnsOf(cluster), page.items, ".narrow"), pager.buttons(page)];
  });

  async function refresh() {
    const search = recalled("search") ?? "";
    const [page, cluster] = await Promise.all([pager.load("studies", { search }), api("cluster")]);
    if (search === (recalled("search") ?? "")) list.show(page, cluster, search);
    load.show(cluster);
    return true;
  }
  const top = h(
    "div.row",
    {},
    h("h1", {}, "Studies"),
    h("span.spacer"),
    searchBox(() => pager.restart()),
    h("a.button", { href: "#/compare" }, "Compare two"),
    h("a.button.primary.changes", { href: "#/new" }, "New study"),
  );
  return { node: h("div", {}, top, list, load), refresh };
}
