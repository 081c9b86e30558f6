// What a task shows of a trained model. Each kind of picture is a row of the table below.

import { stillChart } from "../charts/chart.js";
import { confusionFigure, regionsFigure, scatterFigure } from "../charts/predictions.js";
import { h } from "../parts/dom.js";
import { heading } from "../parts/widgets.js";

function charted(figureOf) {
  return (title, help, picture) => stillChart(title, help, figureOf(picture));
}

function imageCard(title, help, { fitted, original }) {
  const shown = (png, name) => {
    const image = h("img", { src: `data:image/png;base64,${png}`, alt: `The ${name} image` });
    return h("figure", {}, image, h("figcaption.muted", {}, name));
  };
  const pair = h("div.images", {}, shown(fitted, "fitted"), shown(original, "original"));
  return h("section.card", {}, heading(title, help), pair);
}

function textCard(title, help, { prompt, sample }) {
  const text = h("pre", { tabindex: 0, role: "region", "aria-label": title }, h("mark", {}, prompt), sample);
  return h("section.card", {}, heading(title, help), text);
}

const KINDS = {
  regions: ["Decision regions", "The predicted class, under some validation examples.", charted(regionsFigure)],
  confusion: ["Confusion matrix", "Validation examples, shaded by share of the true class.", charted(confusionFigure)],
  scatter: ["Predicted against true", "Validation examples. On the line is exact.", charted(scatterFigure)],
  image: ["Fitted image", "The network's colour for every pixel.", imageCard],
  text: ["Sample text", "What the model wrote after the marked prompt.", textCard],
};

// Null for a kind that only a plug-in knows.
export function pictureCard(picture, whose) {
  if (!Object.hasOwn(KINDS, picture?.kind)) return null;
  const [title, help, card] = KINDS[picture.kind];
  return card(title, whose ? `From ${whose}. ${help}` : help, picture);
}
