"use strict";
// The list of studies, and the cluster.

function clusterCard(cluster) {
  const meter = (kind, name) => cluster.total[kind] > 0 && h("span", {},
    h("progress", { value: cluster.used[kind], max: cluster.total[kind], "aria-label": `${name} in use` }), ` ${brief(cluster.used[kind])} of ${cluster.total[kind]} ${name} in use`);
  const count = cluster.nodes.length;
  return [heading("Cluster"), !cluster.ready ? h("p", {}, `Waiting: ${cluster.reason}.`) : [
    h("p.row", {}, meter("cpus", "CPUs"), meter("gpus", "GPUs"), h("span.muted", {}, `${count} node${count === 1 ? "" : "s"}`)),
    h("p.muted", {}, h("a", { href: cluster.dashboard_url, target: "_blank", rel: "noreferrer" }, "Ray dashboard"), ". ", cluster.dashboard_sign_in),
  ]];
}

function studiesView() {
  const cursors = [null], turn = (change) => () => { change(); refresh(); };
  const cluster = slot("section.card", clusterCard);
  const list = slot("section.card", (page, known, first) => (!page.items.length && first
    ? h("div.empty", {}, heading("No studies yet", "A study trains your model with each activation at each placement, and says which differences are real."),
      h("p.changes", {}, h("a.button.primary", { href: "#/new/demo" }, "Start with the one-minute demo")))
    : [table("Studies", ["Study", "State", "Progress", "Submitted", "Ray"], page.items.map((study) => [
      h("div.wrap", {}, h("a", { href: `#/studies/${study.id}` }, study.name), study.reason && h("span.muted", {}, study.reason)),
      stateTag(study.state), progressOf(study),
      [new Date(study.created_at).toLocaleString([], { dateStyle: "medium", timeStyle: "short" }), h("span.muted", {}, study.submitted_by)],
      jobLink(study, known, "Job"),
    ])), (page.next || !first) && h("p.row", {}, h("button", { disabled: first, onclick: turn(() => cursors.pop()) }, "Newer"),
      h("button", { disabled: !page.next, onclick: turn(() => cursors.push(page.next)) }, "Older"))]));
  async function refresh() {
    const [page, known] = await Promise.all([api(`studies?limit=25${cursors.at(-1) ? `&cursor=${cursors.at(-1)}` : ""}`), api("cluster")]);
    list.show(page, known, cursors.length === 1);
    cluster.show(known);
    return true;
  }
  const top = h("div.row", {}, h("h1", {}, "Studies"), h("span.spacer"), h("a.button.primary.changes", { href: "#/new" }, "New study"));
  return { node: h("div", {}, top, list, cluster), refresh };
}
