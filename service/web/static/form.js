"use strict";
// The form for a new study. It edits a spec in place, and the server checks that spec as it changes.

function flow(value) {
  if (Array.isArray(value)) return `[${value.map(flow).join(", ")}]`;
  if (value && typeof value === "object") {
    const entries = Object.entries(value).filter(([, inner]) => inner != null);
    return entries.length === 1 && typeof value.name === "string" ? flow(value.name) : `{${entries.map(([key, inner]) => `${flow(key)}: ${flow(inner)}`).join(", ")}}`;
  }
  return typeof value === "string" && /^[a-z_][\w.-]*$/i.test(value) && !/^(true|false|null|yes|no|on|off)$/i.test(value) ? value : JSON.stringify(value);
}

const yaml = (spec) => Object.entries(spec).filter(([, value]) => value != null && flow(value) !== "{}").map(([key, value]) => `${key}: ${flow(value)}`).join("\n");

// In a field, "0.01..0.3 log" is a range, "64 | 128" lists choices, and "2, 2, 2" is a list.
function typed(value) {
  if (value?.choices) return value.choices.map(typed).join(" | ");
  if (value?.low !== undefined) return `${value.low}..${value.high}${value.log ? " log" : value.step ? ` step ${value.step}` : ""}`;
  return Array.isArray(value) ? value.join(", ") : String(value ?? "");
}

function parsed(text, setting) {
  const numeric = ["integer", "number"].includes(setting.kind);
  const one = (word) => (numeric && word && Number.isFinite(+word) ? +word : setting.kind === "boolean" && /^(true|false)$/.test(word) ? word === "true" : word);
  const range = numeric && text.match(/^(\S+?)\s*\.\.\s*(\S+)(\s+log)?(?:\s+step\s+(\S+))?$/);
  if (range) return { low: one(range[1]), high: one(range[2]), ...(range[3] && { log: true }), ...(range[4] && { step: one(range[4]) }) };
  if ((numeric || setting.kind === "boolean" || setting.choices?.length) && text.includes("|")) return { choices: text.split("|").map((part) => parsed(part.trim(), setting)) };
  return setting.length ? text.split(",").map((word) => one(word.trim())).filter((word) => word !== "") : one(text);
}

function formView(presetName) {
  let catalog, spec, timer, latest = 0, key;
  const fields = h("div"), status = h("p", { role: "status" }), yamlText = code(""), curlText = code("");
  const understood = slot("div", dataSummary);
  const submit = h("button.primary", { disabled: true }, "Queue the study");
  const problemAt = (path) => h("p.error", { "data-path": path, id: `problem-${path}`, hidden: true });
  const named = (choice) => (typeof choice === "string" ? { name: choice } : choice);

  function field(holder, name, setting, path) {
    function oninput({ target }) {
      if (target.value.trim()) holder[name] = parsed(target.value.trim(), setting);
      else delete holder[name];
      changed();
    }
    const words = setting.kind === "boolean" ? ["true", "false"] : setting.choices ?? [];
    const input = h("input", { name: path, value: typed(holder[name]), placeholder: typed(setting.default), title: setting.help, oninput,
      list: words.length > 0 && `words-${path}`, autocomplete: "off", "aria-describedby": `problem-${path}` });
    return h("label.field", {}, name.replaceAll("_", " "), input, h("datalist", { id: `words-${path}` }, words.map((value) => h("option", { value }))), problemAt(path));
  }
  const group = (holder, settingsByName, path) => h("div.fields", {}, Object.entries(settingsByName).map(([name, setting]) => field(holder, name, setting, path ? `${path}.${name}` : name)));

  // `holder[place]` is one of `rows`, with its settings. With `otherwise`, it may be left out.
  function choice(rows, holder, place, path, otherwise) {
    const chosen = holder[place] && (holder[place] = named(holder[place])), row = rows.find(({ name }) => name === chosen?.name);
    function onchange({ target }) {
      if (target.value) holder[place] = { name: target.value };
      else delete holder[place];
      build(path);
    }
    const options = [otherwise && h("option", { value: "" }, otherwise), rows.map(({ name }) => h("option", { selected: name === chosen?.name }, name))];
    const remove = Array.isArray(holder) && h("button.quiet", { type: "button", onclick: () => { holder.splice(place, 1); build(`add-${path.split(".")[0]}`); } }, "Remove");
    const open = row && (Object.keys(chosen).length > 1 || Object.values(row.settings).some((setting) => setting.required));
    return h("div.choice", {}, h("div.row", {}, h("select", { name: path, "aria-label": path, onchange }, options), h("span.spacer"), remove),
      row && h("p.muted", {}, row.help), problemAt(path),
      row && Object.keys(row.settings).length > 0 && h("details", { open }, h("summary", {}, "Settings"), group(chosen, row.settings, path)));
  }
  function choices(rows, name, text) {
    const list = (spec[name] ?? []), onclick = () => { (spec[name] = list).push(rows[0].name); build(`${name}.${list.length - 1}`); };
    return [list.map((_, index) => choice(rows, list, index, `${name}.${index}`)), problemAt(name), h("p", {}, h("button", { type: "button", name: `add-${name}`, onclick }, text))];
  }

  function build(focus) {
    const card = (title, help, ...content) => h("section.card", {}, heading(title, help), content);
    const whole = { kind: "integer" }, word = (list, fallback) => ({ kind: "string", choices: list, default: fallback });
    const placements = { kind: "string", length: true, default: ["early", "late"], choices: catalog.placements.map(({ name }) => name) };
    const presets = h("select", { name: "preset", onchange: ({ target }) => start(target.value, "preset") },
      h("option", { value: "" }, "nothing"), catalog.presets.map(({ name, help }) => h("option", { selected: name === presetName, title: help }, name)));
    fields.replaceChildren(
      card("Study", null, h("div.fields", {}, h("label.field", {}, "start from", presets), field(spec, "name", { kind: "string" }, "name"), field(spec, "mode", word(["compare", "search"], "compare"), "mode"))),
      card("Data", null, choice(catalog.datasets, spec, "dataset", "dataset"), understood),
      card("Model", null, choice(catalog.models, spec, "model", "model", "one that suits the data")),
      card("Activations", null, choices(catalog.activations, "activations", "Add an activation")),
      card("Placements", catalog.placements.map(({ name }) => name).join(", "), group(spec, { placements })),
      card("Training", "Any value may be a range, such as 0.01..0.3 log, or choices, such as 64 | 128. Each arm is then tuned.", group((spec.training ??= {}), catalog.training, "training")),
      card("Evidence", null, group(spec, { seeds: { ...whole, default: 5 }, seed: { ...whole, default: 0 }, priority: { ...whole, default: 0 } }),
        group((spec.search ??= {}), { trials_per_arm: whole, sampler: word(catalog.samplers, "tpe"), pruner: word(catalog.pruners, "asha") }, "search")),
      card("Baseline", null, choice(catalog.activations, spec, "baseline", "baseline", "the model's own activations")),
      card("Reference models", "Trained on the same seeds and splits.", choices(catalog.models, "references", "Add a model")),
    );
    fields.querySelector(`[name="${focus}"]`)?.focus({ preventScroll: true });
    changed();
  }
  function start(name, focus) {
    presetName = name;
    spec = structuredClone(catalog.presets.find((preset) => preset.name === name)?.study ?? { dataset: "digits", activations: ["gelu", "fractional_relu", "gated"] });
    build(focus);
  }

  function showProblems(error) {
    const places = [...fields.querySelectorAll("[data-path]")], loose = [];
    places.forEach((place) => (place.hidden = true));
    for (const { field: path, message } of error?.errors ?? []) {
      const place = places.filter(({ dataset }) => `${path}.`.startsWith(`${dataset.path}.`)).sort((a, b) => b.dataset.path.length - a.dataset.path.length)[0];
      if (place) Object.assign(place, { hidden: false, textContent: message }).closest("details")?.setAttribute("open", "");
      else loose.push(`${path}: ${message}`);
    }
    for (const place of places) fields.querySelector(`[name="${place.dataset.path}"]`)?.setAttribute("aria-invalid", !place.hidden);
    status.className = error ? "error" : "";
    if (error) status.textContent = loose.join(" ") || (error.errors?.length ? `Mend ${error.errors.map((e) => e.field).join(", ")}.` : error.message);
  }
  function changed() {
    const turn = ++latest;
    key = crypto.getRandomValues(new Uint32Array(4)).join("-"); // a second click on the same form queues nothing more
    yamlText.textContent = yaml(spec);
    curlText.textContent = `curl ${new URL("api/v1/studies", location.href)} \\\n  -H "Authorization: Bearer $ACTUNE_TOKEN" \\\n  --data-binary @- <<'STUDY'\n${yaml(spec)}\nSTUDY`;
    clearTimeout(timer);
    timer = setTimeout(async () => {
      const preview = await api("studies/validate", "POST", spec).catch((error) => error);
      if (turn !== latest) return;
      submit.disabled = preview.status === 422;
      showProblems(preview instanceof Error ? preview : null);
      understood.show(preview.data);
      if (preview.arms) status.replaceChildren(h("b", {}, `${preview.trials.toLocaleString("en")} trials`), `: ${preview.arms.length} arms, ${preview.seeds} seeds, on ${preview.model.name} with ${preview.sites.length} sites.`);
    }, 200);
  }
  function onsubmit(event) {
    event.preventDefault();
    api("studies", "POST", spec, { "Idempotency-Key": key }).then((study) => (location.hash = `#/studies/${study.id}`), showProblems);
  }
  async function refresh() {
    status.textContent = "Checking…";
    catalog = await api("catalog");
    start(presetName);
  }
  const side = h("aside", {}, h("section.card", {}, status, h("p", {}, submit), h("h2", { style: "margin-top:1rem" }, "As a file"), yamlText, h("h2", {}, "With curl"), curlText));
  return { node: h("form", { onsubmit }, h("h1", {}, "New study"), h("div.layout", {}, fields, side)), refresh };
}
