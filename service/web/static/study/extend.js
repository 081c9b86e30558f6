// The form that adds seeds, tune trials or arms to a finished study.

import { problemPlace, showProblems } from "../form/problems.js";
import { h, fill } from "../parts/dom.js";
import { api } from "../shell/api.js";
import { refreshNow } from "../shell/polling.js";

// What this study can take more of.
export function roomToExtend(study, board, search) {
  if (!["completed", "failed", "cancelled"].includes(study.state)) return null;
  const tuned = search.arms.length > 0 && study.spec.search.sampler !== "grid";
  return {
    id: study.id,
    seeds: board.seeds,
    trials: tuned ? Math.max(...search.arms.map((arm) => arm.budget)) : null,
    arms: study.spec.mode === "compare",
  };
}

function field(name, title, attributes) {
  return h("div.field", {}, h("label", {}, title, h("input", { name, ...attributes })), problemPlace(name));
}

function total(name, title, now) {
  return field(name, title, { type: "number", placeholder: `now ${now}` });
}

function additionsIn(form) {
  const filled = [...form.querySelectorAll("input")].filter((input) => input.value.trim());
  const read = (input) => (input.type === "number" ? Number(input.value) : input.value.match(/[^\s,]+/g));
  return Object.fromEntries(filled.map((input) => [input.name, read(input)]));
}

export function extendForm(room) {
  if (!room) return null;
  const fields = h(
    "div.fields",
    {},
    total("seeds", "Seeds in all", room.seeds),
    room.trials && total("trials_per_arm", "Tune trials per arm", room.trials),
    room.arms && field("activations", "More activations", { placeholder: "silu, mish" }),
    room.arms && field("placements", "More placements", { placeholder: "all, each" }),
  );
  const refusal = h("div.error", { role: "alert" });
  const form = h("form", { onsubmit }, fields, refusal, h("button.primary", {}, "Train what is new"));

  async function onsubmit(event) {
    event.preventDefault();
    const additions = additionsIn(form);
    showProblems(form, []);
    if (!Object.keys(additions).length) {
      fill(refusal, "Fill in what to add.");
      return;
    }
    try {
      await api(`studies/${room.id}/extend`, "POST", additions);
      refreshNow();
    } catch (error) {
      const { loose } = showProblems(form, error.errors);
      fill(refusal, error.errors.length ? loose.join(" ") : error.message);
    }
  }
  return h("details.changes", {}, h("summary", {}, "Extend this study"), form);
}
