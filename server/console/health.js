// The summary and the charts, from the status and from /metrics.

import { Chart } from "./charts.js";
import { byId, call, request, whole } from "./page.js";

const PERIOD_MS = 2000;

const age = (seconds) =>
  seconds < 120 ? `${seconds.toFixed(0)} s`
  : seconds < 7200 ? `${(seconds / 60).toFixed(0)} min`
  : `${(seconds / 3600).toFixed(0)} h`;

const traffic = new Chart("Traffic", ["lists/s", "events/s"], (rate) => rate.toFixed(rate < 10 ? 1 : 0));
const lag = new Chart("Trainer lag", ["events to learn"], whole);
const ages = new Chart("Age", ["model", "index"], age);
const quality = new Chart("Live NDCG@10", ["Tiderank", "trending"], (ndcg) => ndcg.toFixed(3));
byId("charts").append(...[traffic, lag, ages, quality].map((chart) => chart.figure));

/** The sum of the samples whose name and labels start so, or undefined if there are none. */
function metric(page, start) {
  const samples = page.split("\n").filter((line) => line.startsWith(`tiderank_${start}`));
  const values = samples.map((line) => Number(line.split(" ").at(-1)));
  return values.length ? values.reduce((sum, value) => sum + value) : undefined;
}

let last;

function draw(page) {
  const time = performance.now() / 1000;
  const totals = ["lists_total", 'events_total{outcome="accepted"}'].map((name) => metric(page, name) ?? 0);
  traffic.add(time, totals.map((total, n) => last && Math.max(total - last.totals[n], 0) / (time - last.time)));
  last = { time, totals };
  lag.add(time, [metric(page, "trainer_lag_events")]);
  ages.add(time, [metric(page, "model_age_seconds"), metric(page, "index_age_seconds")]);
  quality.add(time, ["tiderank", "trending"].map((list) => metric(page, `live_ndcg{list="${list}"}`)));
}

function fitProgress({ fit_stage, fit_progress, fit_seconds_left }) {
  const left = fit_seconds_left ? `, about ${age(fit_seconds_left)} left` : "";
  return fit_stage ? [`fit: ${fit_stage}, ${(100 * fit_progress).toFixed(0)}%${left}`] : [];
}

function summarise(status) {
  const counts = ["events", "users", "items"].map((name) => `${whole(status[name])} ${name}`);
  const device = status.training_device && ` on ${status.training_device}`;
  const trainer = `trainer ${status.training_state}${device}`;
  byId("summary").textContent = [...counts, trainer, ...fitProgress(status)].join(" · ");
  byId("types").textContent = Object.entries(status.event_types)
    .sort(([, a], [, b]) => b.count - a.count)
    .map(([name, { count, treatment, weight }]) =>
      `${name}: ${whole(count)} (${treatment}${weight > 0 ? `, weight ${weight}` : ""})`)
    .join(" · ");
  const gpu = Object.entries(status.gpu_problems).map(([path, problem]) => `GPU, ${path}: ${problem}`);
  byId("trouble").textContent = [status.training_error, status.last_refusal, ...gpu].filter(Boolean).join(" · ");
}

async function refresh() {
  try {
    draw(await (await request("metrics")).text());
    summarise(await call("status"));
  } catch (error) {
    byId("trouble").textContent = error.code ? error.message : `The server does not answer: ${error.message}`;
  }
  setTimeout(refresh, PERIOD_MS);
}

refresh();
