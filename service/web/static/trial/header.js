// A trial's name, scores and settings.

import { h } from "../parts/dom.js";
import { brief, capitalised, counted, seconds, settings, spaced } from "../parts/format.js";
import { score, whichWay } from "../parts/units.js";
import { facts, stateTag } from "../parts/widgets.js";
import { REPORT } from "../shell/report.js";

function scores({ units, val_score, test_score }) {
  const known = Object.entries({ validation: val_score, test: test_score }).filter(([, value]) => value != null);
  const parts = known.map(([split, value]) => `${score(units, value)}${units.percent ? "%" : ""} ${split}`);
  return known.length ? `${parts.join(", ")} (${whichWay(units)})` : null;
}

function otherScores({ test_scores, metric }) {
  const others = Object.entries(test_scores).filter(([name]) => name !== metric);
  return others.map(([name, value]) => `${spaced(name)} ${score({}, value)}`).join(", ");
}

function costs(trial) {
  const parts = [
    trial.parameters != null && counted(trial.parameters, "parameter"),
    trial.train_seconds != null && `${seconds(trial.train_seconds)} s to train`,
    trial.latency_ms != null && `${brief(trial.latency_ms)} ms to infer a batch`,
  ];
  return parts.filter(Boolean).join(", ");
}

function trialFacts(trial) {
  const { name, ...options } = trial.network.model;
  return facts({
    Trial: `${trial.number}, ${trial.stage} stage, seed ${trial.seed}${trial.fold ? `, fold ${trial.fold}` : ""}`,
    [capitalised(trial.units.label)]: scores(trial),
    "Other test scores": otherScores(trial),
    Cost: costs(trial),
    Model: [name, settings(options)].filter(Boolean).join(": "),
    Training: settings(trial.training),
    Tuned: settings(trial.params),
    "Fast paths": trial.converters && (trial.converters.map(spaced).join(", ") || "none"),
  });
}

export function trialHeader(trial) {
  const download = h("a.button", { href: `api/v1/trials/${trial.id}/model` }, "Download the model");
  const title = [h("h1", {}, trial.arm), stateTag(trial.state)];
  return [
    h("p", {}, h("a", { href: `#/studies/${trial.study}` }, "← The study")),
    h("div.row", {}, title, h("span.spacer"), trial.has_model && !REPORT && download),
    trial.error && h("p.card.worse", {}, trial.error),
    h("section.card", {}, trialFacts(trial)),
  ];
}
