// The API's answers that an offline report carries.

export const REPORT = JSON.parse(document.getElementById("report")?.textContent ?? "null");

function pageOfTrials(query) {
  const cursor = Number(query.get("cursor") ?? -1);
  const state = query.get("state");
  const kept = REPORT.trials.filter((trial) => trial.number > cursor && (!state || trial.state === state));
  const items = kept.slice(0, Number(query.get("limit")));
  return { items, next: kept.length > items.length ? String(items.at(-1).number) : null };
}

export function embedded(path) {
  const [base, query] = path.split("?");
  return base.endsWith("/trials") ? pageOfTrials(new URLSearchParams(query)) : REPORT.answers[base];
}

// Null for a trial that a report leaves out.
export function trialAddress(id) {
  return !REPORT || `trials/${id}` in REPORT.answers ? `#/trials/${id}` : null;
}
