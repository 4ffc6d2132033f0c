// The first view: what is stored, and the last minutes of traffic and training.

import { curl } from "./api.js";
import { byId, element, figures, note, table, update } from "./dom.js";
import { brief, counted, duration, whole } from "./format.js";
import { LiveChart } from "./live_chart.js";
import { failedCalls, gauge, totals } from "./traffic.js";
import { trainerCard } from "./trainer.js";

const FEW_SCORED = 500; // Below this, the interval of an NDCG near 0.1 is about ±0.02 or wider.

const charts = {
  traffic: new LiveChart("Traffic", ["lists/s", "events/s"], brief),
  failures: new LiveChart("Failures", ["calls/s", "rejected events/s"], brief),
  quality: new LiveChart("Live NDCG@10", ["Tiderank", "trending"], (ndcg) => ndcg.toFixed(3)),
  lag: new LiveChart("Trainer lag", ["events to learn"], whole),
  ages: new LiveChart("Age", ["model", "index"], duration),
};
byId("charts").append(...Object.values(charts).map((chart) => chart.figure));

let last;

function drawCharts({ live_scored, live_ndcg, trending_ndcg }, page) {
  const now = { ...totals(page), seconds: performance.now() / 1000 };
  const rate = (name) => last && Math.max(now[name] - last[name], 0) / (now.seconds - last.seconds);
  charts.traffic.add([rate("lists"), rate("events")]);
  charts.failures.add([rate("failed"), rate("rejected")]);
  last = now;
  const sample = [
    `on ${counted(live_scored, "event")}`,
    live_scored < FEW_SCORED && ", too few to judge",
  ];
  charts.quality.add(live_scored ? [live_ndcg, trending_ndcg] : [], sample);
  charts.lag.add([gauge(page, "trainer_lag_events")]);
  charts.ages.add([gauge(page, "model_age_seconds"), gauge(page, "index_age_seconds")]);
}

function eventTypes({ event_types }) {
  const rows = Object.entries(event_types)
    .sort(([a, first], [b, second]) => second.count - first.count || a.localeCompare(b))
    .map(([name, { count, treatment, weight }]) => [
      name,
      whole(count),
      treatment,
      weight > 0 ? brief(weight) : "–",
    ]);
  return rows.length ? table(["Type", "Events", "Treated as", "Weight"], rows) : note("None yet.");
}

function failures(page) {
  const { rejected } = totals(page);
  const rows = failedCalls(page)
    .map(({ method, code, value }) => [method, code, whole(value)])
    .sort();
  return [
    rows.length ? table(["Call", "Code", "Times"], rows) : note("No call has failed."),
    rejected
      ? element(
          "p.warning",
          `${counted(rejected, "event")} rejected. The reply to each batch says why.`,
        )
      : note("No event has been rejected."),
  ];
}

export function showOverview(status, page) {
  byId("first-steps").hidden = status.events > 0;
  update(byId("first-event"), curl("events", { events: [{ user_id: "42", item_id: "tent" }] }));
  update(
    byId("stored"),
    figures({
      Events: whole(status.events),
      Users: whole(status.users),
      Items: whole(status.items),
    }),
  );
  update(byId("trainer"), trainerCard(status));
  update(byId("types"), element("h2", "Event types"), eventTypes(status));
  update(byId("failures"), element("h2", "Failures since the server started"), failures(page));
  drawCharts(status, page);
}

/** Nothing is known of this moment, so no line may cross it. */
export function showGap() {
  last = undefined;
  for (const chart of Object.values(charts)) chart.add([]);
  update(byId("trainer"), element("h2", "Trainer"), element("p.legend", element("b", "unknown")));
}
