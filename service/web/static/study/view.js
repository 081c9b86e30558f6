// One study.

import { h, slot } from "../parts/dom.js";
import { api } from "../shell/api.js";
import { REPORT } from "../shell/report.js";
import { aboutCard } from "./about.js";
import { extendForm, roomToExtend } from "./extend.js";
import { studyHeader } from "./header.js";
import { renameForm } from "./rename.js";
import { resultsSection } from "./results.js";
import { searchSection } from "./search.js";
import { allTrials, lostTrials } from "./trials.js";

export function studyView(id) {
  const path = `studies/${id}`;
  const renaming = renameForm(path);
  const header = slot("div", (study, cluster) => studyHeader(study, cluster, renaming.open));
  const extend = slot("div", extendForm);
  const results = resultsSection(path, extend);
  const tuning = searchSection();
  const lost = ["failed", "diverged"].map((state) => lostTrials(path, state));
  const trials = allTrials(path);
  const about = slot("section.card", aboutCard);
  const sections = [results, tuning, ...lost, trials].map((section) => section.node);
  const node = h("div", {}, header, renaming.node, sections, about);
  let version;
  let board;
  let search;
  let cluster;

  async function refresh() {
    const study = await api(path);
    if (node.isConnected) document.title = `${study.name} · Actune`;
    header.show(study, cluster);
    if (study.version !== version) {
      board = await results.refresh();
      search = await api(`${path}/search`);
      tuning.show(search);
      version = study.version;
    }
    extend.show(roomToExtend(study, board, search));
    await Promise.all([...lost, trials].map((list) => list.refresh(study)));
    about.show({ ...study, progress: null }, board.rows[0].trial && board.rows[0].arm);
    if (!REPORT && !cluster?.ready) {
      cluster = await api("cluster");
      header.show(study, cluster);
    }
    return !REPORT;
  }
  return { node, refresh };
}
