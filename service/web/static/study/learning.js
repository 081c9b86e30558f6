// A learned activation against the same one frozen at its start.

import { h } from "../parts/dom.js";
import { table, wrapped } from "../parts/table.js";
import { signed } from "../parts/verdicts.js";
import { code, heading } from "../parts/widgets.js";
import { differenceCell, differenceTitle } from "./leaderboard.js";

const TITLE = "Learned against frozen";
const HELP = "Each arm minus the same activation, frozen at its start. Better means that learning helps.";

// Where learning adds nothing, the frozen shape is the simpler thing to use.
function frozenCode({ arm, verdict, adapt }) {
  return adapt && ["equivalent", "worse"].includes(verdict) && [h("p", {}, `To use ${arm} frozen:`), code(adapt)];
}

export function learningCard({ learning, units }) {
  if (!learning.length) return null;
  const columns = [
    { title: "Arm", cell: ({ arm }) => wrapped(arm) },
    { title: "Verdict", cell: ({ verdict }) => h(`span.tag.${verdict}`, {}, signed(verdict, units, verdict)) },
    { title: differenceTitle(units), kind: "number", cell: (row) => differenceCell(row, units) },
  ];
  return [heading(TITLE, HELP), table(TITLE, columns, learning), learning.map(frozenCode)];
}
