// The form for a new study.

import { h, fill, slot } from "../parts/dom.js";
import { api } from "../shell/api.js";
import { READ_ONLY } from "../shell/session.js";
import { dataCard } from "./data.js";
import { Draft } from "./draft.js";
import { moreCards, showTrainingDefaults } from "./more.js";
import { followAddress, originCard, ownChanges, pasteBox } from "./origin.js";
import { loadStored } from "./source.js";
import { submissionPanel } from "./submission.js";
import { dropZone } from "./upload.js";

const MORE = "More: task, model, activations, training, seeds";
const MAY_NOT_QUEUE = "Your token may only read. You can write and check a study here, but not queue it.";

export function formView(presetName) {
  const form = { draft: new Draft(), changed, rebuild };
  const first = h("div");
  const rest = h("div");
  const more = h("details.more", { hidden: true, open: form.draft.unfolded }, h("summary", {}, MORE), rest);
  const changes = slot("p.muted", (...state) => ownChanges(form, ...state));
  const paste = pasteBox(form);
  const drop = dropZone(form);
  const panel = submissionPanel(form, checked);
  let data;

  function changed() {
    changes.show(form.draft.edited, Boolean(form.draft.earlier));
    panel.changed();
  }
  function checked(answer) {
    data.show(answer);
    showTrainingDefaults(rest, answer);
  }
  function rebuild(focus) {
    data = dataCard(form, drop.node);
    fill(first, data.node, originCard(form, changes, paste));
    fill(rest, moreCards(form, data.more));
    more.hidden = false;
    form.node.querySelector(`[name="${focus}"]`)?.focus({ preventScroll: true });
    changed();
  }
  async function refresh() {
    [form.catalog, form.schema] = await Promise.all([api("catalog"), api("schema"), loadStored(form)]);
    drop.showLimit();
    await followAddress(form, presetName);
    rebuild();
    return false;
  }
  function onkeydown(event) {
    if (event.key === "Enter" && event.target.matches("input") && !READ_ONLY) panel.enterPressed();
  }

  more.ontoggle = () => form.draft.save({ unfolded: more.open });
  form.node = h(
    "div",
    { role: "form", "aria-label": "New study", onkeydown, ...drop.listeners },
    h("h1", {}, "New study"),
    READ_ONLY && h("p.card.warning", {}, MAY_NOT_QUEUE),
    h("div.layout", {}, h("div", {}, first, more), panel.node),
  );
  return { node: form.node, refresh };
}
