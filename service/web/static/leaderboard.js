"use strict";
// The answer, the leaderboard and the heat map.

const SIGNS = { better: "▲ ", worse: "▼ ", unstable: "⚠ " };
const verdictTag = (verdict) => h(`span.tag.${verdict}`, {}, (SIGNS[verdict] ?? "") + verdict);

function answerCard(board, placement) {
  if (!board.rows.some((row) => row.runs || row.diverged)) return null;
  const winner = !board.provisional && board.rows.find((row) => row.verdict === "better" && row.adapt);
  const settled = placement.rows.filter((row) => ["better", "worse"].includes(row.verdict));
  const open = placement.rows.filter((row) => row.verdict === "inconclusive" && row.delta != null);
  return [
    h("p.lead", {}, board.conclusion),
    winner && [h("p", {}, "To do the same in your own model:"), code(winner.adapt)],
    settled.map((row) => h("p", {}, row.sentence)),
    open.length > 0 && h("p", {}, `Early against late is not settled for ${open.map((row) => row.label).join(", ")}.`),
    board.notes.map((note) => h("p.muted", {}, note)),
  ];
}

// What sets a scale. An unstable arm's huge interval would flatten all the others.
const extent = (rows) => rows.flatMap((row) => (row.verdict === "unstable" ? [row.delta] : [row.delta, row.delta_low, row.delta_high]));

function intervalCell(row, low, high) {
  const at = (value) => (high === low ? 50 : Math.min(100, Math.max(0, 4 + (92 * (value - low)) / (high - low))));
  const text = row.delta_low == null ? "no interval" : `95% interval ${points(row.delta_low)} to ${points(row.delta_high)} points`;
  return h(`div.interval.${row.verdict}`, { role: "img", "aria-label": text, title: text },
    h("i.zero", { style: `left:${at(0)}%` }),
    row.delta_low != null && h("i.span", { style: `left:${at(row.delta_low)}%;right:${100 - at(row.delta_high)}%` }),
    row.delta != null && h("i.point", { style: `left:${at(row.delta)}%` }));
}

function leaderboardCard(board) {
  const { rows } = board, ends = extent(rows);
  const low = Math.min(0, ...ends), high = Math.max(0, ...ends);
  const cells = (row) => [
    row.runs ? row.rank : "",
    h("div.wrap", {}, row.trial ? h("a", { href: `#/trials/${row.trial}` }, row.arm) : row.arm,
      h("span.muted", {}, [["baseline", "finalist"].includes(row.role) && row.activation, row.role !== "finalist" && settings(row.params),
        row.barely_moved && "barely moved", row.runs < board.seeds && `${row.runs} of ${board.seeds} runs`].filter(Boolean).join(" · "))),
    row.runs || row.diverged ? [verdictTag(row.verdict), row.seeds_needed && h("span.muted", {}, `≈ ${row.seeds_needed} seeds would settle it`)] : h("span.tag", {}, row.failed ? "failed" : "no runs"),
    intervalCell(row, low, high),
    row.role === "baseline" ? "" : [points(row.delta), row.delta_low != null && h("span.muted", {}, `${points(row.delta_low)} to ${points(row.delta_high)}`)],
    row.p_value == null ? "" : row.p_value < 0.001 ? "<0.001" : row.p_value.toFixed(3),
    percent(row.val_accuracy), percent(row.test_accuracy), row.parameters?.toLocaleString("en"), row.train_seconds?.toFixed(1),
  ];
  const noted = rows.filter((row) => row.notes.length || row.adapt);
  return [
    heading(board.provisional ? "Leaderboard (provisional)" : "Leaderboard",
      "Ranked by validation accuracy, judged on test data. A bar is the 95% interval of the difference from the baseline, over seeds and test examples; p is corrected for the number of arms."),
    table("Leaderboard", [">#", "Arm", "Verdict", "Against the baseline", ">Points", ">p", ">Val %", ">Test %", ">Parameters", ">Train s"], rows.map(cells), ".board"),
    noted.length > 0 && h("details", {}, h("summary", {}, "Notes and code for each arm"),
      noted.map((row) => [h("p", {}, h("b", {}, row.arm), " ", row.notes.join(" ")), row.adapt && code(row.adapt)])),
  ];
}

function heatCard(board) {
  const rows = board.rows.filter((row) => row.role === "activation");
  if (!rows.some((row) => row.delta != null)) return null;
  const places = [...new Set(rows.toSorted((a, b) => (a.sites?.[0] - b.sites?.[0]) || a.placement.localeCompare(b.placement)).map((row) => row.placement))];
  // Scaled by the intervals too, so that differences within the noise stay pale.
  const most = Math.max(1e-9, ...extent(rows).map(Math.abs));
  const cell = (row) => row?.delta != null && h("div.cell", {
    title: row.verdict, style: `background:color-mix(in srgb, var(--${row.delta < 0 ? "worse" : "better"}) ${(45 * Math.abs(row.delta)) / most}%, var(--page))`,
  }, (SIGNS[row.verdict] ?? "") + points(row.delta));
  const groups = [...Map.groupBy(rows, (row) => row.label)].sort(([a], [b]) => a.localeCompare(b));
  return [
    heading("Activation by placement", "Points of test accuracy over the baseline. ▲ and ▼ mark the differences that are settled."),
    table("Activation by placement", ["Activation", ...places], groups.map(([name, own]) => [h("div.wrap", {}, name), ...places.map((place) => cell(own.find((row) => row.placement === place)))]), ".heat"),
  ];
}
