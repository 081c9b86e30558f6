// The form that renames a study. It stands apart from the header, which is drawn anew as the study runs.

import { h, fill } from "../parts/dom.js";
import { actionButton } from "../parts/widgets.js";
import { api } from "../shell/api.js";
import { refreshNow } from "../shell/polling.js";

export function renameForm(path) {
  const input = h("input", { required: true, maxlength: 200, "aria-label": "New name" });
  const refusal = h("span.error", { role: "alert" });
  const buttons = [h("button.primary", {}, "Save"), actionButton("button", "Keep the name", close)];
  const node = h("form.card.row.rename", { hidden: true, onsubmit }, input, buttons, refusal);

  function open({ name }) {
    input.value = name;
    fill(refusal);
    node.hidden = false;
    input.focus();
    input.select();
  }
  function close() {
    node.hidden = true;
  }
  async function onsubmit(event) {
    event.preventDefault();
    try {
      await api(path, "PATCH", { name: input.value });
    } catch (error) {
      fill(refusal, error.message);
      return;
    }
    close();
    refreshNow();
  }
  return { node, open };
}
