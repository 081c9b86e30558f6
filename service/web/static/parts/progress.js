// How far a study has come, and where its job is.

import { h } from "./dom.js";
import { duration } from "./format.js";

// Arms that are settled get no more seeds, so a study usually ends well short of its `total`.
export function progressOf({ state, position, progress }) {
  const expected = Math.max(progress.finished, progress.likely ?? progress.total);
  const parts = [`${progress.finished} of ${expected < progress.total ? "about " : ""}${expected} trials`];
  for (const kind of ["pruned", "diverged", "failed"]) {
    if (progress[kind]) parts.push(`${progress[kind]} ${kind}`);
  }
  if (position) parts.push(`number ${position} in the queue`);
  if (progress.phase) parts.push(progress.phase);
  if (state === "running" && progress.seconds_left) parts.push(`about ${duration(progress.seconds_left)} left`);
  if (state === "queued" && progress.seconds_left) parts.push(`to take about ${duration(progress.seconds_left)}`);
  const bar = h("progress", { value: progress.finished, max: expected, "aria-label": "Trials finished" });
  return [state !== "completed" && bar, h("span.muted", {}, parts.join(" · "))];
}

export function dashboardLink(cluster, path, text) {
  const href = cluster.dashboard_url + path;
  return h("a", { href, target: "_blank", rel: "noreferrer", title: cluster.dashboard_sign_in }, text);
}

// A cluster forgets its jobs when it restarts, so only a running study's is sure to be there.
export function jobLink(study, cluster, text) {
  const isThere = study.state === "running" && study.job && cluster?.ready;
  return isThere && dashboardLink(cluster, `/#/jobs/${study.job}`, text);
}
