// A study's trials, in pages: all of them, or those that ended in one way.

import { h, slot } from "../parts/dom.js";
import { counted, settings } from "../parts/format.js";
import { Pager } from "../parts/pager.js";
import { table, wrapped } from "../parts/table.js";
import { score, scoreHeading } from "../parts/units.js";
import { heading } from "../parts/widgets.js";
import { trialAddress } from "../shell/report.js";

const TURNS = ["Earlier", "Later"];

export function trialLink(id, number) {
  const href = trialAddress(id);
  return href ? h("a", { href }, number) : number;
}

const WHICH = [
  { title: "Trial", kind: "number", cell: (trial) => trialLink(trial.id, trial.number) },
  { title: "Arm", cell: (trial) => wrapped(trial.arm) },
  { title: "Stage", kind: "wide-only", cell: (trial) => trial.stage },
  { title: "Seed", kind: "number.wide-only", cell: (trial) => trial.seed },
];

export function allTrials(path) {
  const pager = new Pager("trials", 25, TURNS);
  const node = slot("section.card", (page, units) => {
    const columns = [
      ...WHICH,
      { title: "State", cell: (trial) => h(`span.tag.${trial.state}`, {}, trial.state) },
      { title: scoreHeading(units, "Val"), kind: "number", cell: (trial) => score(units, trial.val_score) },
      { title: scoreHeading(units, "Test"), kind: "number", cell: (trial) => score(units, trial.test_score) },
      { title: "Tuned settings", cell: (trial) => wrapped(settings(trial.params), trial.error) },
    ];
    if (!page.items.length && !page.before) return null;
    return [heading("Trials"), table("Trials", columns, page.items), pager.buttons(page)];
  });
  async function refresh(study) {
    node.show(await pager.load(`${path}/trials`), study.units);
  }
  return { node, refresh };
}

// `state` is "failed" or "diverged".
export function lostTrials(path, state) {
  const pager = new Pager(state, 50, TURNS);
  const node = slot("section.card", (page, total, training) => {
    if (!page) return null;
    const fixed = Object.entries(training ?? {}).filter(([, value]) => typeof value !== "object");
    const settingsOf = (trial) => [settings(trial.params), settings(Object.fromEntries(fixed))].filter(Boolean);
    const columns = [
      ...WHICH,
      { title: "Settings", cell: (trial) => wrapped(...settingsOf(trial)) },
      { title: "Error", cell: (trial) => wrapped(trial.error) },
    ];
    const title = `${counted(total, "trial")} ${state}`;
    return [heading(title), table(`Trials that ${state}`, columns, page.items), pager.buttons(page)];
  });
  async function refresh(study) {
    const total = study.progress[state];
    node.show(total ? await pager.load(`${path}/trials`, { state }) : null, total, study.spec.training);
  }
  return { node, refresh };
}
