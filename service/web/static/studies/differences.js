// The tables that set two studies against each other. Each side is {study, board}.

import { h } from "../parts/dom.js";
import { table, wrapped } from "../parts/table.js";
import { score, scoreHeading } from "../parts/units.js";
import { verdictTag } from "../parts/verdicts.js";
import { heading } from "../parts/widgets.js";
import { flow } from "../parts/yaml.js";
import { differenceCell, differenceTitle } from "../study/leaderboard.js";

const LETTERS = ["A", "B"];

// A spec's values by their paths, such as training.lr.
function settingsOf(spec) {
  const paths = ([key, value]) => {
    if (!value || typeof value !== "object" || Array.isArray(value) || key === "seeds") return [[key, value]];
    return Object.entries(value).map(([name, inner]) => [`${key}.${name}`, inner]);
  };
  const given = Object.entries(spec).flatMap(paths).filter(([path, value]) => path !== "name" && value != null);
  return new Map(given.map(([path, value]) => [path, flow(value)]));
}

export function specsCard(sides) {
  const [a, b] = sides.map(({ study }) => settingsOf(study.spec));
  const paths = [...new Set([...a.keys(), ...b.keys()])].filter((path) => a.get(path) !== b.get(path));
  if (!paths.length) return heading("What differs", "Nothing: the two specs are the same.");
  const columnOf = (values, side) => ({
    title: LETTERS[side],
    cell: (path) => wrapped(values.get(path) ?? "not set"),
  });
  const columns = [{ title: "Setting", cell: (path) => path }, ...[a, b].map(columnOf)];
  return [heading("What differs"), table("What differs", columns, paths.sort(), ".narrow")];
}

function caveat([a, b]) {
  if (a.study.metric !== b.study.metric) return "The metrics differ, so the scores cannot be compared.";
  const [first, second] = [a, b].map(({ study }) => study.execution.data?.fingerprint);
  return first && second && first !== second && "The data or its splits differ, so the scores cannot be compared.";
}

function sideColumns({ board: { rows, units } }, side) {
  const byArm = new Map(rows.map((row) => [row.arm, row]));
  const column = (title, kind, cell, absent) => ({
    title: `${LETTERS[side]}: ${title}`,
    kind,
    cell: (arm) => (byArm.has(arm) ? cell(byArm.get(arm), units) : absent && h("span.muted", {}, absent)),
  });
  return [
    column("Verdict", "divided", verdictTag, "not in the study"),
    column(differenceTitle(units), "number", differenceCell),
    column(scoreHeading(units, "Test"), "number", (row) => score(units, row.test_score)),
  ];
}

export function armsCard(sides) {
  const arms = new Set(sides.flatMap(({ board }) => board.rows.map((row) => row.arm)));
  const columns = [{ title: "Arm", cell: (arm) => wrapped(arm) }, ...sides.flatMap(sideColumns)];
  const warning = caveat(sides);
  return [
    heading("Arms", "A verdict is against that study's own baseline. It is no test of A against B."),
    warning && h("p.warning", {}, warning),
    table("Arms of both studies", columns, [...arms]),
  ];
}
