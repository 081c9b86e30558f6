// Light or dark: the reader's choice, or else the system's.

import { repaintCharts } from "../charts/chart.js";

const system = matchMedia("(prefers-color-scheme: dark)");
const button = document.getElementById("theme");
const root = document.documentElement;

function apply() {
  root.dataset.theme = localStorage.getItem("theme") ?? (system.matches ? "dark" : "light");
  button.textContent = root.dataset.theme === "dark" ? "Light" : "Dark";
  repaintCharts();
}

function toggle() {
  localStorage.setItem("theme", root.dataset.theme === "dark" ? "light" : "dark");
  apply();
}

export function startTheme() {
  button.onclick = toggle;
  system.onchange = apply;
  apply();
}
