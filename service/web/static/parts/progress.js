// How far a study has come, and where its job is.

import { h } from "./dom.js";
import { duration } from "./format.js";

export function progressOf({ state, position, progress }) {
  const parts = [`${progress.finished} of ${progress.total} trials`];
  for (const kind of ["pruned", "diverged", "failed"]) {
    if (progress[kind]) parts.push(`${progress[kind]} ${kind}`);
  }
  if (position) parts.push(`number ${position} in the queue`);
  if (progress.phase) parts.push(progress.phase);
  if (state === "running" && progress.seconds_left) parts.push(`about ${duration(progress.seconds_left)} left`);
  const bar = h("progress", { value: progress.finished, max: progress.total, "aria-label": "Trials finished" });
  return [state !== "completed" && bar, h("span.muted", {}, parts.join(" · "))];
}

export function dashboardLink(cluster, path, text) {
  const href = cluster.dashboard_url + path;
  return h("a", { href, target: "_blank", rel: "noreferrer", title: cluster.dashboard_sign_in }, text);
}

export function jobLink(study, cluster, text) {
  return study.job && cluster?.ready && dashboardLink(cluster, `/#/jobs/${study.job}`, text);
}
