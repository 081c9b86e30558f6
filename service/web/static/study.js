"use strict";
// One study. A view gives its node, and a `refresh` that says whether to keep polling.

const EXPORTS = { html: "Report", csv: "CSV", markdown: "Markdown", latex: "LaTeX", trials: "Trials", curves: "Curves", optuna: "Optuna", tensorboard: "TensorBoard", model: "First row's model" };

function picker(name, options, onchange) {
  return h("select", { "aria-label": name, onchange }, Object.entries(options).map(([value, text]) => h("option", { value }, text)));
}

function jobLink(study, cluster, text) {
  return study.job && cluster?.ready && h("a", { href: `${cluster.dashboard_url}/#/jobs/${study.job}`, target: "_blank", rel: "noreferrer", title: cluster.dashboard_sign_in }, text);
}

function trialsTable(name, trials) {
  const link = (t) => (!REPORT || `trials/${t.id}` in REPORT.answers ? h("a", { href: `#/trials/${t.id}` }, t.number) : t.number);
  return table(name, [">Trial", "Arm", "Stage", ">Seed", "State", ">Val %", ">Test %", "Settings, or error"], trials.map((t) => [
    link(t), h("div.wrap", {}, t.arm), t.stage, t.seed, h(`span.tag.${t.state}`, {}, t.state),
    percent(t.val_accuracy), percent(t.test_accuracy), h("div.wrap", {}, t.error ?? settings(t.params)),
  ]));
}

function extendForm(study, act) {
  const inputs = {
    seeds: h("input", { type: "number", min: study.spec.seeds + 1, placeholder: `now ${study.spec.seeds}` }),
    trials_per_arm: h("input", { type: "number", min: 1 }), activations: h("input", { placeholder: "silu, mish" }), placements: h("input", { placeholder: "all, each" }),
  };
  const names = { seeds: "Seeds in all", trials_per_arm: "Tune trials per arm", activations: "More activations", placements: "More placements" };
  function onsubmit(event) {
    event.preventDefault();
    const given = Object.entries(inputs).filter(([, input]) => input.value.trim());
    act("extend", Object.fromEntries(given.map(([key, input]) => [key, input.type === "number" ? +input.value : input.value.split(/[\s,]+/).filter(Boolean)])));
  }
  return h("details.changes", {}, h("summary", {}, "Extend this study"), h("form", { onsubmit },
    h("div.fields", {}, Object.entries(inputs).map(([key, input]) => h("label.field", {}, names[key], input))),
    h("button.primary", {}, "Train what is new")));
}

function studyHeader(study, cluster, act) {
  const button = (name, text, states) => states.includes(study.state) && h("button.changes", { onclick: () => act(name) }, text);
  return [
    h("div.row", {}, h("h1", {}, study.name), stateTag(study.state), h("span.spacer"),
      button("pause", "Pause", ["queued", "running"]), button("resume", "Resume", ["paused", "cancelled", "failed"]),
      button("cancel", "Cancel", ["queued", "running", "paused"]), button("delete", "Delete", ["completed", "cancelled", "failed"])),
    h("p.row", {}, progressOf(study), h("span.muted", {}, jobLink(study, cluster, "Ray job"))),
    study.reason && h(study.state === "failed" ? "p.card.worse" : "p.card", {}, study.reason[0].toUpperCase() + study.reason.slice(1)),
    finished(study) && extendForm(study, act),
  ];
}

function aboutCard(study, hasModel) {
  const { data, hardware, numerics, versions } = study.execution;
  return [
    heading("About this study"),
    facts({
      Submitted: `${new Date(study.created_at).toLocaleString()} by ${study.submitted_by}`,
      Data: data && `${study.spec.dataset.name}: ${settings(data.sizes)}; fingerprint ${data.fingerprint}`,
      Hardware: hardware && `${hardware.name}, ${numerics.precision}`, Versions: versions && settings(versions),
    }),
    h("details", {}, h("summary", {}, "Spec"), code(yaml(study.spec))),
    !REPORT && h("p.row", {}, "Download:", Object.entries(EXPORTS).filter(([format]) => format !== "model" || hasModel).map(([format, text]) => h("a", { href: `api/v1/studies/${study.id}/export?format=${format}` }, text))),
  ];
}

function studyView(id) {
  const path = `studies/${id}`, cursors = [-1];
  let results, version, cluster;
  async function act(name, body) {
    if (name === "delete" && !confirm("Delete this study, with its trials and models?")) return;
    try {
      await (name === "delete" ? api(path, "DELETE") : api(`${path}/${name}`, "POST", body));
    } catch (error) {
      return warn(error.message);
    }
    warn(null);
    if (name === "delete") location.hash = "#/";
    else poll();
  }
  const turn = (change) => () => { change(); showTrials(); };
  const header = slot("div", (study, known) => studyHeader(study, known, act));
  const answer = slot("section.card.answer", answerCard), board = slot("section.card", leaderboardCard), heat = slot("section.card", heatCard);
  const failures = slot("section.card", (trials) => trials.length > 0 && [heading("Trials that failed or diverged"), trialsTable("Failures", trials)]);
  const trials = slot("section.card", (page, first) => page.items.length > 0 && [heading("Trials"), trialsTable("Trials", page.items),
    (page.next || !first) && h("p.row", {}, h("button", { disabled: first, onclick: turn(() => cursors.pop()) }, "Earlier"),
      h("button", { disabled: !page.next, onclick: turn(() => cursors.push(page.next)) }, "Later"))]);
  const about = slot("section.card", aboutCard);
  const curveName = picker("Curve", CURVE_NAMES, draw), costName = picker("Cost", COST_NAMES, draw), armName = picker("Arm", {}, draw);
  const depth = chart("Effect by depth", "The activation at one site alone, with 95% intervals.", depthFigure);
  const curves = chart("Learning curves", "Means over seeds; a band spans the lowest and highest.", curvesFigure, curveName);
  const cost = chart("Accuracy against cost", null, costFigure, costName);
  const pareto = chart("Pareto front", "Networks that no other beats on every objective.", paretoFigure);
  const tuning = [chart("Search history", null, historyFigure), chart("What mattered", null, importanceFigure), chart("Parallel coordinates", null, parallelFigure)];
  tuning.at(-1).classList.add("wide");
  const tuningHeader = h("div.row", { hidden: true, style: "margin-top:1.5rem" }, h("h2", {}, "Tuning of"), armName);

  function draw() {
    const { leaderboard, placement, search } = results;
    depth.show(placement);
    curves.show(results.curves, leaderboard, curveName.value);
    cost.show(leaderboard, costName.value);
    pareto.show(search);
    armName.append(...search.arms.slice(armName.length).map(({ arm }) => h("option", { value: arm, selected: arm === "search" }, arm)));
    tuning.forEach((figure) => figure.show(search.arms[armName.selectedIndex]));
    tuningHeader.hidden = tuning[0].hidden;
  }
  async function showTrials() {
    trials.show(await api(`${path}/trials?limit=25${cursors.length > 1 ? `&cursor=${cursors.at(-1)}` : ""}`), cursors.length === 1);
  }
  async function refresh() {
    const study = await api(path);
    document.title = `${study.name} · Actune`;
    header.show(study, cluster);
    if (study.version !== version) {
      const [leaderboard, placement] = await Promise.all([api(`${path}/leaderboard`), api(`${path}/placement`)]);
      answer.show(leaderboard, placement);
      board.show(leaderboard);
      heat.show(leaderboard);
      const parts = ["curves", "search", "trials?limit=10&state=failed", "trials?limit=10&state=diverged"];
      const [bands, search, failed, diverged] = await Promise.all(parts.map((part) => api(`${path}/${part}`)));
      results = { leaderboard, placement, curves: bands, search };
      failures.show([...failed.items, ...diverged.items]);
      draw();
      version = study.version;
    }
    await showTrials();
    about.show({ ...study, progress: null }, Boolean(results.leaderboard.rows[0].trial));
    if (!REPORT && !cluster?.ready) header.show(study, (cluster = await api("cluster")));
    return !REPORT;
  }
  const node = h("div", {}, header, answer, board, h("div.grid", {}, heat, depth, curves, cost), failures, tuningHeader, h("div.grid", {}, pareto, tuning), trials, about);
  return { node, refresh };
}
