// Shows the view that the URL names, and starts watching the server.

import { address } from "./address.js";
import { metricsPage } from "./api.js";
import { byId, element, note } from "./dom.js";
import { showExplore } from "./explore.js";
import { watch } from "./health.js";
import { fill } from "./panel.js";
import { showScenarios } from "./scenarios.js";

// A plain link to /metrics could not send the key.
const showMetrics = () =>
  fill(byId("metrics"), "Metrics", async () => [
    note(
      "What Prometheus reads at /metrics. The calls are in ",
      element("a", { href: "openapi.json" }, "OpenAPI"),
      ".",
    ),
    element("pre", await metricsPage()),
  ]);

const VIEWS = {
  overview() {},
  explore: showExplore,
  scenarios: showScenarios,
  metrics: showMetrics,
};

function show() {
  const { view, params } = address();
  const shown = Object.hasOwn(VIEWS, view) ? view : "overview";
  for (const tab of byId("views").children) {
    const own = address(tab.hash).view;
    tab.ariaCurrent = own === shown ? "page" : null;
    byId(own).hidden = own !== shown;
    if (own === view) tab.href = location.hash; // A view's tab leads back to where it was left.
  }
  VIEWS[shown](params);
}

addEventListener("hashchange", show);
show();
watch();
