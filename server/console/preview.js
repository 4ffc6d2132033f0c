// The lists that a draft would give, before it is saved.

import { call } from "./api.js";
import { LIST, TEXT, choice, input } from "./controls.js";
import { element, note } from "./dom.js";
import { fill } from "./panel.js";
import { NEWCOMER } from "./visit.js";

const CALLS = [
  [undefined, "Recommend"],
  ["similar", "Similar"],
  ["together", "Bought together"],
  ["trending", "Trending"],
];

const asked = {}; // It stays from one scenario to the next.

function variantList({ variant, items, use_old_row }) {
  const rows = items.map(({ item_id, title }) =>
    element("li", element("span.name", { title: item_id }, title || item_id)),
  );
  const empty = use_old_row ? "Your backend shows its old row." : "No item passes these rules.";
  return element(
    "div",
    variant && element("h3", variant),
    rows.length ? element("ol.items", rows) : note(empty),
  );
}

export function preview(draft) {
  const panel = element("div", { id: "preview" });
  const refresh = () =>
    fill(panel, `Preview for ${asked.user_id ?? "a newcomer"}`, async () => {
      const { rules, variants } = draft.parsed();
      const { lists } = await call("scenarios/preview", {
        user_id: NEWCOMER,
        ...asked,
        rules,
        variants,
      });
      return element("div.previews", lists.map(variantList));
    });
  const onsubmit = (event) => {
    event.preventDefault();
    refresh();
  };
  const form = element(
    "form.fields",
    { onsubmit },
    input("For the user", asked, "user_id", TEXT, "a newcomer"),
    choice("Call", asked, "call", CALLS),
    input("With the item ids", asked, "item_ids", LIST, "id, id"),
    element("button", "Preview"),
  );
  refresh();
  return { card: element("section.card", form, panel), refresh };
}
