"use strict";
// One trial, with the papers' figures drawn from it.

function trialHeader(trial) {
  return [
    h("p", {}, h("a", { href: `#/studies/${trial.study}` }, "← The study")),
    h("div.row", {}, h("h1", {}, trial.arm), stateTag(trial.state), h("span.spacer"),
      trial.has_model && !REPORT && h("a.button", { href: `api/v1/trials/${trial.id}/model` }, "Download the model")),
    trial.error && h("p.card.worse", {}, trial.error),
    h("section.card", {}, facts({
      Trial: `${trial.number}, ${trial.stage} stage, seed ${trial.seed}`,
      Accuracy: trial.val_accuracy == null ? null : `${percent(trial.val_accuracy)}% validation${trial.test_accuracy == null ? "" : `, ${percent(trial.test_accuracy)}% test`}`,
      Cost: trial.parameters && `${trial.parameters.toLocaleString("en")} parameters, ${trial.train_seconds.toFixed(1)} s to train, ${brief(trial.latency_ms)} ms to infer a batch`,
      Model: [trial.network.model.name, settings({ ...trial.network.model, name: null })].filter(Boolean).join(": "), Training: settings(trial.training), Tuned: settings(trial.params),
    })),
  ];
}

function trialView(id) {
  const header = slot("div", trialHeader), curves = chart("Learning curves", null, trialCurvesFigure);
  const learnedCharts = [
    chart("Learned parameters over epochs", "Each site's mean; a band spans its lowest and highest unit.", ordersFigure),
    chart("Gate usage by site", "How far each branch's gates are open at the end.", usageFigure),
    chart("Decision regions", "The predicted class, under some validation examples.", regionsFigure),
  ];
  const shapes = slot("div", ({ x, sites }) => sites.length > 0 && [
    h("div", { style: "margin-top:1.5rem" }, heading("Learned shapes", "Up to five units of each adaptive site.")),
    h("div.grid.small", {}, sites.map((site) => {
      const card = chart(`Site ${site.site}`, `${site.activation}, moved ${site.movement.toFixed(3)}`, shapesFigure);
      card.show(x, site);
      return card;
    })),
  ]);
  async function refresh() {
    const [trial, learned] = await Promise.all([api(`trials/${id}`), api(`trials/${id}/activations`)]);
    document.title = `${trial.arm} · Actune`;
    header.show(trial);
    curves.show(trial);
    learnedCharts.forEach((figure) => figure.show(learned));
    shapes.show(learned);
    return ["pending", "running"].includes(trial.state);
  }
  return { node: h("div", {}, header, h("div.grid", {}, curves, learnedCharts), shapes), refresh };
}
