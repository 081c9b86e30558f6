// One trial: its curves, its picture, and what its activations learned.

import { chart, stillChart } from "../charts/chart.js";
import { trialCurvesFigure } from "../charts/curves.js";
import { gateUsageFigure, isGated, ordersFigure, shapesFigure } from "../charts/learned.js";
import { sharesChart, siteHistoryFigure } from "../charts/learned.js";
import { h, slot } from "../parts/dom.js";
import { heading } from "../parts/widgets.js";
import { api } from "../shell/api.js";
import { trialHeader } from "./header.js";
import { pictureCard } from "./picture.js";

const BANDS = "A line is the mean over a site's units, and its band spans the lowest and highest.";

function gallery(title, help, kind, cards) {
  return cards.length > 0 && [h("div.section", {}, heading(title, help)), h(`div.grid.${kind}`, {}, cards)];
}

function histories(learned, training) {
  const card = (site) => {
    const title = `${isGated(site) ? "Gates" : "Parameters"} of site ${site.site}`;
    return stillChart(title, null, siteHistoryFigure(learned, site, training));
  };
  const sites = learned.sites.filter((site) => !sharesChart(site));
  return gallery("Each site over epochs", BANDS, "medium", sites.map(card));
}

function shapes({ x, sites }) {
  const card = (site) => {
    const help = `${site.activation}, moved ${site.movement.toFixed(3)}`;
    return stillChart(`Site ${site.site}`, help, shapesFigure(x, site));
  };
  return gallery("Learned shapes", "Up to five units of each adaptive site.", "small", sites.map(card));
}

export function trialView(id) {
  const header = slot("div", trialHeader);
  const curves = chart("Learning curves", null, trialCurvesFigure);
  const picture = slot("div.holder", pictureCard);
  const orders = chart("Learned parameters over epochs", BANDS, ordersFigure);
  const usage = chart("Gate usage by site", "How far each branch's gates are open at the end.", gateUsageFigure);
  const bySite = slot("div", (learned, training) => [histories(learned, training), shapes(learned)]);

  async function refresh() {
    const [trial, learned] = await Promise.all([api(`trials/${id}`), api(`trials/${id}/activations`)]);
    document.title = `${trial.arm} · Actune`;
    header.show(trial);
    curves.show(trial);
    picture.show(learned.picture);
    orders.show(learned, trial.training);
    usage.show(learned);
    bySite.show(learned, trial.training);
    return ["pending", "running"].includes(trial.state);
  }
  return { node: h("div", {}, header, h("div.grid", {}, curves, picture, orders, usage), bySite), refresh };
}
