// What stands beside the button: the study's size, what is doubtful about it, or what is wrong with it.

import { h } from "../parts/dom.js";
import { count, counted, duration, spaced } from "../parts/format.js";
import { goTo } from "./problems.js";

// Studies that are valid, but hardly what was meant.
export function doubtsAbout(spec, preview) {
  const doubts = [];
  if (preview.arms.length === 1) {
    doubts.push("There is no activation to compare: only the baseline will be trained.");
  }
  if (spec.search?.trials_per_arm && !preview.arms.some((arm) => arm.tune_trials)) {
    doubts.push("Trials per arm will be ignored, as nothing is tuned. Give a setting a range, such as 0.01..0.3 log.");
  }
  return doubts;
}

function seedsOf({ least_seeds: least, seeds: most }) {
  return least === most ? counted(most, "seed") : `${least} to ${most} seeds`;
}

function timeOf({ seconds, cores, trials, likely_trials: likely }) {
  const time = seconds != null && `About ${duration(seconds)} on ${counted(cores, "CPU core")}.`;
  const most = likely < trials && `If no arm is settled early, there are ${count(trials)} trials.`;
  return [time, most].filter(Boolean).join(" ");
}

export function sizeOf(preview) {
  const trials = `${preview.likely_trials < preview.trials ? "About " : ""}${counted(preview.likely_trials, "trial")}`;
  const arms = counted(preview.arms.length, "arm");
  const network = `${preview.model.name} with ${counted(preview.sites.length, "site")}`;
  const names = new Set(preview.arms.map(({ arm }) => arm.replace(/@[^@]*$/, "")));
  return [
    h("p", {}, h("b", {}, trials), `: ${arms}, ${seedsOf(preview)}, on ${network}.`),
    h("p", {}, timeOf(preview)),
    h("p.muted.wide-only", {}, [...names].join(" · ")),
  ];
}

export function warnings(doubts) {
  return doubts.map((doubt) => h("p.warning", {}, doubt));
}

// Such as "activation 2, order" for activations.1.order.
function titleOf(path) {
  const numbered = path.replace(/s\.(\d+)/, (_, index) => ` ${Number(index) + 1}`);
  const title = numbered.replace(/^(training|search|resources|limits|dataset)\./, "").replaceAll(".", ", ");
  return path === "dataset" ? "data" : spaced(title);
}

export function complaints(form, { marked, loose }) {
  function link(place, index) {
    const onclick = () => goTo(form, place);
    return [index > 0 && "; ", h("button.link", { type: "button", onclick }, titleOf(place.dataset.path))];
  }
  return [
    marked.length > 0 && h("p.error", {}, "Needs a change: ", marked.map(link), "."),
    loose.map((message) => h("p.error", {}, message)),
  ];
}
