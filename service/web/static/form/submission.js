// The form's side panel. It has the server check the draft as it changes, and queues it.

import { h, fill, slot } from "../parts/dom.js";
import { actionButton, code } from "../parts/widgets.js";
import { yaml } from "../parts/yaml.js";
import { api } from "../shell/api.js";
import { askingForTarget } from "./columns.js";
import { showProblems } from "./problems.js";
import { complaints, doubtsAbout, sizeOf, warnings } from "./status.js";

const PAUSE_MS = 200; // in typing, before a check

function asText(spec) {
  const file = yaml(spec);
  const curl = [
    `curl ${new URL("api/v1/studies", location.href)} \\`,
    '  -H "Authorization: Bearer $ACTUNE_TOKEN" \\',
    "  --data-binary @- <<'STUDY'",
    file,
    "STUDY",
  ];
  const folded = (title, text) => h("details", {}, h("summary", {}, title), code(text));
  return [folded("As a file", file), folded("With curl", curl.join("\n"))];
}

// `checked` is given each answer about the latest draft: a preview, or a refusal.
export function submissionPanel(form, checked) {
  const status = h("div", { role: "status" }, h("p", {}, "Checking…"));
  const hint = h("p.warning", { hidden: true }, "Enter does not queue the study: use the button.");
  const button = actionButton("button.primary.changes", "Queue the study", queue, { disabled: true });
  const text = slot("section.card", asText);
  let timer;
  let key; // of this draft: a second click queues nothing more

  function refused(error) {
    const found = showProblems(form.node, askingForTarget(error.errors, form.draft));
    fill(status, error.errors.length ? complaints(form.node, found) : h("p.error", {}, error.message));
    button.disabled = error.status === 422;
  }
  function accepted(preview) {
    showProblems(form.node, []);
    fill(status, sizeOf(preview), warnings(doubtsAbout(form.draft.spec, preview)));
    button.disabled = false;
  }
  // The preview, or null if the draft was refused or has changed since.
  async function check() {
    const asked = key;
    clearTimeout(timer);
    const answer = await api("studies/validate", "POST", form.draft.spec).catch((error) => error);
    if (asked !== key) return null;
    form.node.classList.remove("checking");
    checked(answer);
    if (answer instanceof Error) {
      refused(answer);
      return null;
    }
    accepted(answer);
    return answer;
  }
  // It checks once more, as the click may come before the last change was checked.
  async function queue() {
    const preview = await check();
    if (!preview) return;
    const doubts = doubtsAbout(form.draft.spec, preview);
    if (doubts.length && !confirm(`${doubts.join("\n\n")}\n\nQueue it anyway?`)) return;
    try {
      const study = await api("studies", "POST", form.draft.spec, { "Idempotency-Key": key });
      location.hash = `#/studies/${study.id}`;
    } catch (error) {
      refused(error);
    }
  }
  function changed() {
    key = crypto.getRandomValues(new Uint32Array(4)).join("-");
    hint.hidden = true;
    form.node.classList.add("checking");
    text.show(form.draft.spec);
    clearTimeout(timer);
    timer = setTimeout(check, PAUSE_MS);
  }
  function enterPressed() {
    hint.hidden = false;
  }
  return { node: h("aside", {}, h("section.card.queue", {}, status, hint, button), text), changed, enterPressed };
}
