// The cluster's load.

import { h } from "../parts/dom.js";
import { brief, counted } from "../parts/format.js";
import { dashboardLink } from "../parts/progress.js";
import { heading } from "../parts/widgets.js";

function meter({ used, total }, kind, name) {
  if (!total[kind]) return null;
  const bar = h("progress", { value: used[kind], max: total[kind], "aria-label": `${name} in use` });
  return h("span", {}, bar, ` ${brief(used[kind])} of ${total[kind]} ${name} in use`);
}

export function clusterCard(cluster) {
  if (!cluster.ready) return [heading("Cluster"), h("p", {}, `Waiting: ${cluster.reason}.`)];
  const nodes = h("span.muted", {}, counted(cluster.nodes.length, "node"));
  return [
    heading("Cluster"),
    h("p.row", {}, meter(cluster, "cpus", "CPUs"), meter(cluster, "gpus", "GPUs"), nodes),
    h("p.muted", {}, dashboardLink(cluster, "", "Ray dashboard"), ". ", cluster.dashboard_sign_in),
  ];
}
