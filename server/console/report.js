// What a scenario has earned, and how its variants compare.

import { go, link } from "./address.js";
import { call, curl } from "./api.js";
import { button, element, figures, note, table } from "./dom.js";
import { brief, change, clock, counted, day, decimal, interval, percent, whole } from "./format.js";
import { fill } from "./panel.js";
import { upliftChart } from "./uplift_chart.js";

function experimentChoice({ name, experiments }, shown) {
  const options = experiments.toReversed().map(({ number, started_at, ended_at }) => {
    const span = ended_at ? `${day(started_at)} to ${day(ended_at)}` : `since ${day(started_at)}`;
    return element(
      "option",
      { value: number, selected: number === shown.number },
      `Experiment ${number}, ${span}`,
    );
  });
  const onchange = ({ target }) => go(link("scenarios", { name, experiment: target.value }));
  return element("select", { ariaLabel: "Experiment", onchange }, options);
}

/** It has a colour only once its interval leaves out zero. */
function comparison({ uplift, low, high } = {}) {
  if (uplift === undefined) return undefined;
  const tone = low > 0 ? "good" : high < 0 ? "bad" : "quiet";
  return element(`small.${tone}`, element("b", change(uplift)), " ", interval(low, high));
}

function variantRow(variant, place) {
  const { name, share, users, lists, uplift, uplift_low: low, uplift_high: high } = variant;
  const perUser = (total, format, compared) => [
    users > 0 ? format(total / users) : "–",
    place > 0 && comparison(compared),
  ];
  return [
    [element("b", name), element("small", `${percent(share)} of users`)],
    [whole(users), element("small", counted(lists, "list"))],
    perUser(variant.revenue, decimal, { uplift, low, high }),
    perUser(variant.purchases, brief, variant.purchases_uplift),
    perUser(variant.clicks, brief, variant.clicks_uplift),
  ];
}

function experimentResult({ variants, measure, final }) {
  const [first, ...others] = variants;
  return [
    others.map(({ name, looks }) =>
      upliftChart(`${name} versus ${first.name}: ${measure} per user`, looks),
    ),
    table(
      ["Variant", "Users", "Revenue per user", "Purchases per user", "Clicks per user"],
      variants.map(variantRow),
    ),
    note(
      "All that users did from their first list on, less refunds. ",
      "The 95% intervals hold however often you look.",
      final && " This report is final.",
    ),
  ];
}

const totalsCard = ({ lists, clicks, purchases, refunds, revenue }) =>
  element(
    "section.card",
    element("h2", "All of this scenario's lists, and the events that quote them"),
    figures({
      Lists: whole(lists),
      Clicks: whole(clicks),
      Purchases: whole(purchases),
      Refunds: whole(refunds),
      Revenue: decimal(revenue),
    }),
  );

const usageCard = ({ name, variants }) =>
  element(
    "section.card",
    element("h2", "What your backend sends"),
    element("pre", curl("recommend", { user_id: "42", scenario: name })),
    note(
      "Send the reply's ",
      element("code", "recommendation_id"),
      " with the events that it leads to, and a ",
      element("code", "value"),
      " with each purchase.",
      variants.some(({ list }) => list === "none") && [
        " When the reply has ",
        element("code", "use_old_row"),
        ", show the row that you had before.",
      ],
    ),
  );

function resultCard(scenario, made, refresh) {
  const href = link("scenarios", { name: scenario.name, tab: "edit" });
  const invitation = note(
    element("a", { href }, "Add variants"),
    " to measure what this row adds.",
  );
  const age = element("small", `As of ${clock(Date.now())} `, button("Refresh", refresh, "link"));
  return element(
    "section.card",
    element("div.heading", made.experiment && experimentChoice(scenario, made.experiment), age),
    element("p.summary", made.summary),
    made.warnings.map((warning) => element("p.banner.warning", warning)),
    made.experiment ? experimentResult(made) : invitation,
  );
}

/** A report takes the server some work, so it is made only when it is asked for. */
export function report(scenario, experiment) {
  const panel = element("div.stack", { id: "report" });
  const refresh = () =>
    fill(panel, "", async () => {
      const made = await call("scenarios/report", { name: scenario.name, experiment });
      return [resultCard(scenario, made, refresh), totalsCard(made.totals), usageCard(scenario)];
    });
  refresh();
  return panel;
}
