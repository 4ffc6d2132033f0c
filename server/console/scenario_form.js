// The form for a scenario's usual rules, and for its variants.

import { COUNT, DAYS, LIST, NUMBER, PERCENT, TEXT, choice, input, rows } from "./controls.js";
import { element, note } from "./dom.js";

const IN_FORM = new Set([
  "k",
  "explore_share",
  "include_seen",
  "seen",
  "boosts",
  "diversity",
  "all_tags",
  "any_tags",
  "no_tags",
  "ranges",
  "added_within",
]);
const LISTS = [
  [undefined, "Tiderank"],
  ["trending", "Trending"],
  ["none", "Your old row"],
];

/** A variant's empty field means the scenario's, so it does not show the server's default. */
function rulesForm(owner, isVariant) {
  const rule = (label, path, kind, usual) =>
    input(label, owner, `rules.${path}`, kind, isVariant ? "" : usual);
  const seen = [
    [undefined, isVariant ? "As the scenario" : "Leave out"],
    [true, "Include"],
  ];
  if (isVariant) seen.push([false, "Leave out"]);
  const { filter, ...rest } = owner.rules ?? {};
  const others = Object.keys({ ...filter, ...rest }).filter((name) => !IN_FORM.has(name));
  return [
    element(
      "div.fields",
      rule("Items in the list", "k", COUNT, "10"),
      rule("Kept for new items, %", "explore_share", PERCENT, "0"),
      choice("Seen items", owner, "rules.include_seen", seen),
      rule("With all of these tags", "filter.all_tags", LIST, "tag, tag"),
      rule("With any of these tags", "filter.any_tags", LIST, "tag, tag"),
      rule("With none of these tags", "filter.no_tags", LIST, "tag, tag"),
      rule("Added in the last days", "filter.added_within", DAYS, "any time"),
      rule("Most items per tag", "diversity.max_per_tag", COUNT, "no limit"),
      rule("…for tags that start with", "diversity.tag_prefix", TEXT, "anything"),
    ),
    rows("range", owner, "rules.filter.ranges", (range) => [
      input("Number", range, "name", TEXT, "price"),
      input("At least", range, "min", NUMBER),
      input("At most", range, "max", NUMBER),
    ]),
    rows("boost", owner, "rules.boosts", (boost) => [
      input("Boost the tag", boost, "tag", TEXT),
      input("or the item id", boost, "item_id", TEXT),
      input("By", boost, "amount", NUMBER, "1 nudges, 100 pins"),
    ]),
    rows("rule for what counts as seen", owner, "rules.seen", (event) => [
      input("Seen after an event of type", event, "type", TEXT, "any but impression"),
      input("For days", event, "within", DAYS, "for ever"),
    ]),
    others.length > 0 &&
      note(`Also set, and kept: ${others.join(", ")}. Edit as JSON to change that.`),
  ];
}

const variantForm = (variant) => [
  input("Variant", variant, "name", TEXT),
  input("Share of users, %", variant, "share", PERCENT),
  choice("List", variant, "list", LISTS),
  element(
    "details",
    { open: Object.keys(variant.rules ?? {}).length > 0 },
    element("summary", "Its own rules"),
    note("Its filter narrows the scenario's. Its other fields replace the scenario's."),
    rulesForm(variant, true),
  ),
];

const evenly = (variants) =>
  variants.map((variant) => ({ ...variant, share: 1 / variants.length }));

/** One variant has nothing to be compared with, so an experiment starts with two. */
const added = (variants) =>
  evenly(
    variants.length ? [...variants, {}] : [{ name: "control", list: "none" }, { name: "tiderank" }],
  );

export const scenarioForm = (draft) => [
  element("fieldset", element("legend", "Rules"), rulesForm(draft, false)),
  element(
    "fieldset.variants",
    element("legend", "Experiment"),
    note(
      "Variants split the users, and each is compared with the first. ",
      "Any change to them starts a new experiment.",
    ),
    rows("variant", draft, "variants", variantForm, { added, removed: evenly }),
  ),
];
