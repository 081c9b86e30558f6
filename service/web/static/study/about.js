// Where a study's results came from, and its downloads.

import { h } from "../parts/dom.js";
import { moment, settings, spaced } from "../parts/format.js";
import { whichWay } from "../parts/units.js";
import { code, facts, heading } from "../parts/widgets.js";
import { yaml } from "../parts/yaml.js";
import { REPORT } from "../shell/report.js";

const EXPORTS = {
  html: "Report",
  csv: "CSV",
  markdown: "Markdown",
  latex: "LaTeX",
  trials: "Trials",
  curves: "Curves",
  optuna: "Optuna",
  tensorboard: "TensorBoard",
};

function downloads(study, firstArm) {
  const offered = Object.entries({ ...EXPORTS, ...(firstArm && { model: `Model of ${firstArm}` }) });
  const link = ([format, text]) => h("a", { href: `api/v1/studies/${study.id}/export?format=${format}` }, text);
  return h("p.row", {}, "Download:", offered.map(link));
}

export function judgedBy({ task, units }) {
  return `${spaced(task)}, judged by ${units.label} (${whichWay(units)})`;
}

// `firstArm` names the leaderboard's first row, if that has a model.
export function aboutCard(study, firstArm) {
  const { data, hardware, numerics, versions } = study.execution;
  return [
    heading("About this study"),
    facts({
      Submitted: `${moment(study.created_at)} by ${study.submitted_by}`,
      Task: judgedBy(study),
      Data: data && `${study.dataset}: ${settings(data.sizes)}; fingerprint ${data.fingerprint}`,
      Hardware: hardware && `${hardware.name}, ${numerics.precision}`,
      Versions: settings(versions),
    }),
    h("details", {}, h("summary", {}, "Spec"), code(yaml(study.spec))),
    !REPORT && downloads(study, firstArm),
  ];
}
