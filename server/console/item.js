// Finding an item, and saying why it is or is not in a visitor's list.

import { call } from "./api.js";
import { element, note } from "./dom.js";
import { decimal, moment, signed, whole } from "./format.js";
import { LIST_SIZE, NEWCOMER, getItem, getList, itemRow, listedRow } from "./visit.js";

const SIMILAR = 4;
const REMOVALS = {
  deleted: "it was deleted",
  hidden: "it is hidden",
  missing: "the last feed lacked it",
  events_only: "events name it, but the catalogue's feed does not",
  available_from: "it is not available yet",
  available_until: "it is no longer available",
  disliked: "this visitor disliked it",
  seen: "this visitor has seen it",
};

function describe({ item_id, title, tags = [], numbers = {}, available_from, available_until }) {
  const facts = [
    ...tags,
    ...Object.entries(numbers).map(([name, value]) => `${name} ${value}`),
    available_from && `from ${moment(available_from)}`,
    available_until && `until ${moment(available_until)}`,
  ];
  return [
    element("p.title", title || item_id),
    element(
      "p.tags",
      facts.map((fact) => fact && element("span", fact)),
    ),
  ];
}

const verdict = (bold, rest) => element("p.verdict", element("b", bold), rest);

function reasons(why) {
  if (why.removed_by)
    return verdict("Not in the list: ", `${REMOVALS[why.removed_by] ?? why.removed_by}.`);
  const isListed = why.rank <= LIST_SIZE;
  const place = `${whole(why.rank)} of ${whole(why.eligible)}`;
  const influences = why.influences.map((past) =>
    itemRow(past, element("small", signed(past.weight))),
  );
  return [
    isListed
      ? verdict("In the list: ", `number ${place}.`)
      : verdict("Not in the list: ", `number ${place}, and the list holds ${LIST_SIZE}.`),
    element(
      "p",
      `Score ${decimal(why.score)}: `,
      element("span.taste", `taste ${signed(why.taste)}`),
      ", ",
      element("span.trending", `trend ${signed(why.trend)}`),
    ),
    why.because.length + influences.length > 0 &&
      element("h3", isListed ? "Because of" : "In its favour, but not enough"),
    why.because.map((sentence) => element("p.because", sentence)),
    element("ol.items.influences", influences),
  ];
}

async function explanation(item_id, { user, clicked }) {
  const [item, why, similar] = await Promise.all([
    getItem(item_id),
    call("explain", { user_id: user || NEWCOMER, recent_item_ids: clicked, item_id }),
    getList(SIMILAR, { call: "similar", item_ids: [item_id] }),
  ]);
  if (why.removed_by === "unknown")
    return note("No item has this id, or these words in its title.");
  return [
    describe(item),
    reasons(why),
    similar.length > 0 && [
      element("h3", "Similar items"),
      element("ol.items.similar", similar.map(listedRow)),
    ],
  ];
}

export async function itemAnswer(visit) {
  if (visit.item) return explanation(visit.item, visit);
  if (!visit.find) return note("Find any item, or ask “why?” in the list.");
  const { items, has_more } = await call("items/find", { query: visit.find });
  // A deleted item is not found, and Explain says so.
  if (items.length < 2) return explanation(items[0]?.item_id ?? visit.find.trim(), visit);
  return [
    note(
      has_more
        ? `The first ${items.length} matches. Add a word to narrow them.`
        : `${items.length} matches. Choose one.`,
    ),
    element(
      "ol.items.matches",
      items.map((item) => itemRow(item, element("small", item.item_id))),
    ),
  ];
}
