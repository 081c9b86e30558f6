// A study's name and progress, and the buttons that change it.

import { h } from "../parts/dom.js";
import { capitalised } from "../parts/format.js";
import { jobLink, progressOf } from "../parts/progress.js";
import { actionButton, stateTag } from "../parts/widgets.js";
import { warn } from "../shell/alert.js";
import { api } from "../shell/api.js";
import { refreshNow } from "../shell/polling.js";
import { REPORT } from "../shell/report.js";

async function move(study, name) {
  await api(`studies/${study.id}/${name}`, "POST");
  refreshNow();
}

async function remove(study) {
  if (!confirm("Delete this study, with its trials and models?")) return;
  await api(`studies/${study.id}`, "DELETE");
  location.hash = "#/";
}

const ACTIONS = [
  { text: "Pause", from: ["queued", "running"], run: (study) => move(study, "pause") },
  { text: "Resume", from: ["paused", "cancelled", "failed"], run: (study) => move(study, "resume") },
  { text: "Cancel", from: ["queued", "running", "paused"], run: (study) => move(study, "cancel") },
  { text: "Delete", from: ["completed", "cancelled", "failed"], run: remove },
];

function buttonFor(study, { text, run }) {
  return actionButton("button.changes", text, () => {
    warn(null);
    run(study).catch((error) => warn(error.message));
  });
}

function links({ id }, rename) {
  return [
    h("a", { href: `#/logs/${id}` }, "Log"),
    actionButton("button.link.changes", "Rename", rename),
    h("a.changes", { href: `#/new?copy=${id}` }, "Copy into the form"),
    h("a", { href: `#/compare?a=${id}` }, "Compare with another"),
  ];
}

export function studyHeader(study, cluster, rename) {
  const possible = ACTIONS.filter((action) => action.from.includes(study.state));
  const buttons = possible.map((action) => buttonFor(study, action));
  const elsewhere = h("span.row.muted", {}, jobLink(study, cluster, "Ray job"), links(study, () => rename(study)));
  return [
    h("div.row", {}, h("h1", {}, study.name), stateTag(study.state), h("span.spacer"), buttons),
    h("p.row", {}, progressOf(study), !REPORT && elsewhere),
    study.reason && h(study.state === "failed" ? "p.card.worse" : "p.card", {}, capitalised(study.reason)),
  ];
}
