// Shows the view that the address names.

import { releaseCharts } from "../charts/chart.js";
import { formView } from "../form/view.js";
import { comparisonView } from "../studies/comparison.js";
import { studiesView } from "../studies/list.js";
import { logView } from "../study/log.js";
import { studyView } from "../study/view.js";
import { trialView } from "../trial/view.js";
import { address } from "./address.js";
import { warn } from "./alert.js";
import { watch } from "./polling.js";
import { REPORT } from "./report.js";

const main = document.getElementById("view");

function viewAt({ kind, id }) {
  if (kind === "trials" && id) return trialView(id);
  if (REPORT) return studyView(REPORT.study);
  if (kind === "studies" && id) return studyView(id);
  if (kind === "logs" && id) return logView(id);
  if (kind === "new") return formView(id);
  if (kind === "compare") return comparisonView();
  return studiesView();
}

async function route() {
  const scroll = history.state?.scroll;
  releaseCharts(main);
  document.title = "Actune";
  warn(null);
  const view = viewAt(address());
  main.replaceChildren(view.node);
  scrollTo(0, 0);
  await watch(view);
  if (scroll && view.node.isConnected) scrollTo(0, scroll);
}

export function startRouter() {
  // The browser would restore the position before the view has its content.
  history.scrollRestoration = "manual";
  addEventListener("click", () => history.replaceState({ scroll: scrollY }, ""), { capture: true });
  addEventListener("hashchange", () => {
    route();
    main.focus({ preventScroll: true });
  });
  route();
}
