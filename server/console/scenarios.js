// The list of scenarios, and the chosen one's report or editor.

import { link } from "./address.js";
import { call } from "./api.js";
import { byId, element, note } from "./dom.js";
import { editor } from "./editor.js";
import { fill } from "./panel.js";
import { report } from "./report.js";

const tab = (fields, isCurrent, ...children) =>
  element(
    "a",
    { href: link("scenarios", fields), ariaCurrent: isCurrent ? "page" : null },
    children,
  );

function menu(scenarios, chosen, isNew) {
  const entries = scenarios.map(({ name, variants }) =>
    tab(
      { name },
      name === chosen?.name,
      name,
      variants.length > 0 && element("small", "experiment running"),
    ),
  );
  return element(
    "nav.menu",
    { ariaLabel: "Scenarios" },
    entries,
    tab({ tab: "new" }, isNew, "+ New scenario"),
  );
}

function scenarioPage(scenario, params) {
  const { name } = scenario;
  const isEditing = params.get("tab") === "edit";
  return [
    element(
      "div.heading",
      element("h2", name),
      element(
        "nav.tabs",
        { ariaLabel: "Scenario" },
        tab({ name }, !isEditing, "Report"),
        tab({ name, tab: "edit" }, isEditing, "Rules and variants"),
      ),
    ),
    isEditing ? editor(scenario) : report(scenario, Number(params.get("experiment"))),
  ];
}

const newPage = () => [
  element("div.heading", element("h2", "New scenario")),
  note(
    "A scenario is a named set of rules for one row, such as the home page or the cart. " +
      "Your backend sends the name. Tiderank counts what the row earns, " +
      "and you change it here, with no release.",
  ),
  editor({ name: "", variants: [] }),
];

async function contents(params) {
  const { scenarios } = await call("scenarios/list", {});
  const name = params.get("name") ?? scenarios[0]?.name;
  const isNew = params.get("tab") === "new" || name === undefined;
  const chosen = isNew ? undefined : scenarios.find((scenario) => scenario.name === name);
  const page = isNew
    ? newPage()
    : chosen
      ? scenarioPage(chosen, params)
      : note(`There is no scenario “${name}”.`);
  return [menu(scenarios, chosen, isNew), element("div.stack", page)];
}

export const showScenarios = (params) => fill(byId("scenarios"), "", () => contents(params));
