// One study.

import { h, slot } from "../parts/dom.js";
import { api } from "../shell/api.js";
import { REPORT } from "../shell/report.js";
import { aboutCard } from "./about.js";
import { extendForm, roomToExtend } from "./extend.js";
import { studyHeader } from "./header.js";
import { resultsSection } from "./results.js";
import { searchSection } from "./search.js";
import { allTrials, lostTrials } from "./trials.js";

export function studyView(id) {
  const path = `studies/${id}`;
  const header = slot("div", studyHeader);
  const extend = slot("div", extendForm);
  const results = resultsSection(path);
  const tuning = searchSection();
  const lost = ["failed", "diverged"].map((state) => lostTrials(path, state));
  const trials = allTrials(path);
  const about = slot("section.card", aboutCard);
  const sections = [results, tuning, ...lost, trials].map((section) => section.node);
  const node = h("div", {}, header, extend, sections, about);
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
    about.show({ ...study, progress: null }, Boolean(board.rows[0].trial));
    if (!REPORT && !cluster?.ready) {
      cluster = await api("cluster");
      header.show(study, cluster);
    }
    return !REPORT;
  }
  return { node, refresh };
}
