// Reading the page at /metrics.

// The console makes these calls, so their failures are not the backend's.
const TOOLS_CALLS = new Set([
  "GetStatus",
  "GetHistory",
  "GetItem",
  "FindItems",
  "Explain",
  "ListScenarios",
  "PutScenario",
  "DeleteScenario",
  "PreviewScenario",
  "GetReport",
]);

function samples(page, name) {
  const lines = page.matchAll(new RegExp(`^tiderank_${name}(\\{.*\\})? (\\S+)$`, "gm"));
  return Array.from(lines, ([, labels = "", value]) => ({
    ...Object.fromEntries(Array.from(labels.matchAll(/(\w+)="(.*?)"/g), (match) => match.slice(1))),
    value: Number(value),
  }));
}

const sum = (found) => found.reduce((total, { value }) => total + value, 0);

export const gauge = (page, name) => samples(page, name)[0]?.value;

export const failedCalls = (page) =>
  samples(page, "calls_total").filter(
    ({ method, code }) => code !== "OK" && !TOOLS_CALLS.has(method),
  );

/** Since the server started. */
export function totals(page) {
  const events = (outcome) =>
    sum(samples(page, "events_total").filter((sample) => sample.outcome === outcome));
  return {
    lists: sum(samples(page, "lists_total")),
    events: events("accepted"),
    failed: sum(failedCalls(page)),
    rejected: events("rejected"),
  };
}
