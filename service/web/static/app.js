"use strict";
// Routes by the address's fragment, and keeps the current view fresh.

const POLL_MS = 1500;
let view, pollTimer, offline = false;

async function poll() {
  const mine = view;
  let again = true;
  clearTimeout(pollTimer);
  try {
    if (!document.hidden || !mine.loaded) again = await mine.refresh();
    mine.loaded = true;
    if (offline) warn(null);
    offline = false;
  } catch (error) {
    if (mine !== view) return;
    again = offline = error.status !== 404;
    if (again) warn(`${error.message} Trying again…`);
    else mine.node.replaceChildren(h("section.card.empty", {}, heading("Not found", error.message), h("a", { href: "#/" }, "Back")));
  }
  if (mine !== view) return;
  clearTimeout(pollTimer);
  if (again) pollTimer = setTimeout(poll, POLL_MS);
}

function route() {
  const [, kind, id] = location.hash.match(/^#\/(\w+)\/?(\w*)$/) ?? [];
  document.querySelectorAll(".js-plotly-plot").forEach((plot) => Plotly.purge(plot));
  document.title = "Actune";
  warn(null);
  view = kind === "trials" && id ? trialView(id) : REPORT ? studyView(REPORT.study)
    : kind === "studies" && id ? studyView(id) : kind === "new" ? formView(id) : studiesView();
  document.getElementById("view").replaceChildren(view.node);
  scrollTo(0, 0);
  poll();
}

function applyTheme() {
  const dark = matchMedia("(prefers-color-scheme: dark)").matches;
  const theme = (document.documentElement.dataset.theme = localStorage.getItem("theme") ?? (dark ? "dark" : "light"));
  document.getElementById("theme").textContent = theme === "dark" ? "Light" : "Dark";
  document.querySelectorAll(".chart").forEach((plot) => plot.repaint());
}

document.getElementById("theme").onclick = () => {
  localStorage.setItem("theme", document.documentElement.dataset.theme === "dark" ? "light" : "dark");
  applyTheme();
};
document.getElementById("sign-out")?.addEventListener("click", async () => {
  await fetch("sign-out", { method: "POST", headers: { "X-Actune-Page": "1" } });
  location.reload();
});
matchMedia("(prefers-color-scheme: dark)").onchange = applyTheme;
addEventListener("hashchange", () => { route(); document.getElementById("view").focus({ preventScroll: true }); });
applyTheme();
route();
