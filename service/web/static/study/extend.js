// The form that adds seeds, tune trials or arms to a finished study.

import { FORMULA_EXAMPLES } from "../form/choices.js";
import { FROZEN } from "../form/more.js";
import { problemPlace, showProblems } from "../form/problems.js";
import { parsed } from "../form/values.js";
import { h, fill } from "../parts/dom.js";
import { api } from "../shell/api.js";
import { refreshNow } from "../shell/polling.js";

const PARAMETERS = { kind: "number", names: true };

// What this study can take more of. One of the first release has no margin, no rounds and no frozen control.
export function roomToExtend(study, board, search) {
  if (!["completed", "failed", "cancelled"].includes(study.state)) return null;
  const tuned = search.arms.length > 0 && study.spec.search.sampler !== "grid";
  const hasRounds = board.margin != null;
  return {
    id: study.id,
    leastSeeds: board.least_seeds,
    mostSeeds: hasRounds ? board.seeds : null,
    trials: tuned ? Math.max(...search.arms.map((arm) => arm.budget)) : null,
    arms: study.spec.mode === "compare",
    frozen: hasRounds && !study.spec.frozen_control,
    cutShort: study.state === "completed" && Boolean(study.reason),
  };
}

function field(name, title, attributes) {
  const input = h("input", { name, autocomplete: "off", spellcheck: "false", ...attributes });
  return h("div.field", {}, h("label", {}, title, input), problemPlace(name));
}

function total(name, title, now) {
  return now && field(name, title, { type: "number", placeholder: `now ${now}` });
}

function fieldsFor(room) {
  const totals = [
    total("seeds", "Seeds for every arm", room.leastSeeds),
    total("seeds.max", "Most seeds, until settled", room.mostSeeds),
    total("trials_per_arm", "Tune trials per arm", room.trials),
  ];
  const arms = [
    field("activations", "More activations", { placeholder: "silu, mish" }),
    field("placements", "More placements", { placeholder: "all, each" }),
    field("formula", "An activation as a formula", { placeholder: `such as ${FORMULA_EXAMPLES.f}` }),
    field("parameters", "Its parameters", { placeholder: `such as ${FORMULA_EXAMPLES.parameters}` }),
  ];
  const frozen = h("label.tick", {}, h("input", { type: "checkbox", name: "frozen_control" }), FROZEN);
  return [h("div.fields.roomy", {}, totals, room.arms && arms), room.frozen && frozen];
}

function additionsIn(form) {
  const given = new FormData(form);
  const text = (name) => given.get(name)?.trim() || undefined;
  const number = (name) => text(name) && Number(text(name));
  const names = (name) => text(name)?.match(/[^\s,]+/g) ?? undefined;
  const parameters = parsed(text("parameters") ?? "", PARAMETERS);
  const formula = (text("formula") || parameters) && { name: "formula", f: text("formula"), parameters };
  return {
    seeds: text("seeds.max") ? { min: number("seeds"), max: number("seeds.max") } : number("seeds"),
    trials_per_arm: number("trials_per_arm"),
    activations: formula ? [...(names("activations") ?? []), formula] : names("activations"),
    placements: names("placements"),
    frozen_control: given.has("frozen_control") || undefined,
  };
}

// The formula is sent among the activations, and a lone `max` as the seeds, but each has a field of its own.
function atOwnField(error, additions) {
  const [, setting] = error.field.match(/^activations\.\d+\.(f|parameters)\b/) ?? [];
  if (setting) return { ...error, field: setting === "f" ? "formula" : setting };
  const onlyMost = error.field === "seeds" && additions.seeds?.max != null && additions.seeds.min == null;
  return onlyMost ? { ...error, field: "seeds.max" } : error;
}

export function extendForm(room) {
  if (!room) return null;
  const refusal = h("div.error", { role: "alert" });
  const copy = h("a", { href: `#/new?copy=${room.id}` }, "start a new study from this one");
  const fixed = h("p.muted", {}, "The folds and the margin stay as they were. To change them, ", copy, ".");
  const carryOn = room.cutShort && h("p.muted", {}, "With nothing filled in, it carries on from where it stopped.");
  const button = h("button.primary", {}, "Train what is new");
  const form = h("form.card", { onsubmit }, fieldsFor(room), fixed, carryOn, refusal, button);

  async function onsubmit(event) {
    event.preventDefault();
    const additions = additionsIn(form);
    showProblems(form, []);
    if (!room.cutShort && Object.values(additions).every((value) => value === undefined)) {
      fill(refusal, "Fill in what to add.");
      return;
    }
    try {
      await api(`studies/${room.id}/extend`, "POST", additions);
      refreshNow();
    } catch (error) {
      const { loose } = showProblems(form, error.errors.map((each) => atOwnField(each, additions)));
      fill(refusal, error.errors.length ? loose.join(" ") : error.message);
    }
  }
  return h("details.extend.changes", {}, h("summary", {}, "Extend this study"), form);
}
