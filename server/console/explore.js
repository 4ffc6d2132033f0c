// Looking up users and items, and clicking as a visitor. Clicks travel as `recent_item_ids`.

import { byId, call, element, whole } from "./page.js";

const NEWCOMER = "console-newcomer";
const REMOVALS = {
  unknown: "the catalogue has no such id",
  deleted: "it was deleted",
  hidden: "it is hidden",
  missing: "the last feed lacked it",
  available_from: "it is not available yet",
  available_until: "it is no longer available",
  disliked: "this visitor disliked it",
  seen: "this visitor has seen it",
};

const state = { userId: "", clicked: [], itemId: "" };

const visit = () => ({
  user_id: state.userId || NEWCOMER,
  recent_item_ids: state.clicked.map((item) => item.item_id),
});
const heading = (text) => element("h3", {}, text);
const line = (...children) => element("p", {}, ...children);
const note = (text, className = "quiet") => element("span", { className }, text);
const signed = (number) => `${number < 0 ? "−" : "+"}${Math.abs(number).toFixed(2)}`;
const when = (time) => (Date.parse(time) ? time.slice(0, 16).replace("T", " ") : "undated");

function row(item, aside, onclick = () => change({ itemId: item.item_id })) {
  const name = element("button", { className: "name", title: item.item_id, onclick }, item.title || item.item_id);
  return element("li", {}, name, ...aside);
}

function listed(item) {
  const why = { className: "ask", onclick: () => change({ itemId: item.item_id }) };
  const aside = [note(item.reason, item.reason), element("button", why, "why?")];
  return row(item, aside, () => change({ clicked: [...state.clicked, item] }));
}

const titled = (title, rows) => (rows.length ? [heading(title), element("ol", { className: "items" }, ...rows)] : []);

function findItem(itemId) {
  return call("items/get", { item_id: itemId }).catch((error) => {
    if (error.code !== "NOT_FOUND") throw error;
  });
}

async function visitorPanels() {
  const { userId, clicked } = state;
  const list = await call("recommend", { ...visit(), k: 12 });
  const { events, total } = userId ? await call("users/history", { user_id: userId, page_size: 8 }) : { events: [] };
  const items = await Promise.all(events.map((event) => findItem(event.item_id)));
  const past = events.map((event, n) => row(items[n] ?? event, [note(`${event.type}, ${when(event.time)}`)]));
  const undo = element("button", { onclick: () => change({ clicked: [] }) }, "Forget these clicks");
  return {
    list: list.items.map(listed),
    "list-note": list.items.length ? [] : ["No item is eligible. Send items or events, and look again."],
    clicked: clicked.length ? [...titled("Clicked here", clicked.map((item) => row(item, []))), line(undo)] : [],
    history: userId && !total ? [line("This user has no events.")] : titled(`Newest of ${whole(total)} events`, past),
  };
}

function describe(item) {
  const facts = [
    ...item.tags,
    ...Object.entries(item.numbers).map(([name, value]) => `${name} ${value}`),
    ...["from", "until"].filter((end) => item[`available_${end}`]).map((end) => `${end} ${when(item[`available_${end}`])}`),
  ];
  return [heading(item.title || item.item_id), line(...facts.map((fact) => note(fact, "tag")))];
}

function reasons(why) {
  if (why.removed_by) return [line(`Not in their list: ${REMOVALS[why.removed_by] ?? why.removed_by}.`)];
  return [
    line(element("b", {}, `Number ${whole(why.rank)}`), ` of ${whole(why.eligible)} for this visitor.`),
    line(`Score ${why.score.toFixed(2)}: `, note(`taste ${signed(why.taste)}`, "taste"), ", ", note(`trend ${signed(why.trend)}`, "trending")),
    ...why.because.map((sentence) => line(sentence)),
    ...titled("Because of", why.influences.map((past) => row(past, [note(signed(past.weight))]))),
  ];
}

async function itemPanels() {
  const { itemId } = state;
  if (!itemId) return { item: [], why: [], similar: [] };
  const [item, why, similar] = await Promise.all([
    findItem(itemId),
    call("explain", { ...visit(), item_id: itemId }),
    call("similar", { item_id: itemId, k: 4 }),
  ]);
  return {
    item: item ? describe(item) : [],
    why: reasons(why),
    similar: item ? titled("Similar items", similar.items.map(listed)) : [],
  };
}

let turn = 0;

function change(changes) {
  Object.assign(state, changes);
  if (changes.itemId) byId("item-id").value = changes.itemId;
  const mine = ++turn; // A slow reply must not replace a newer one.
  for (const [panels, problem] of [[visitorPanels, "user-problem"], [itemPanels, "item-problem"]]) {
    panels()
      .then((contents) => ({ ...contents, [problem]: [] }), (error) => ({ [problem]: [error.message] }))
      .then((contents) => {
        if (mine !== turn) return;
        for (const [id, children] of Object.entries(contents)) byId(id).replaceChildren(...children);
      });
  }
}

function onSubmit(form, changes) {
  byId(form).addEventListener("submit", (event) => {
    event.preventDefault();
    change(changes());
  });
}

onSubmit("user-form", () => ({ userId: byId("user-id").value, clicked: [] }));
onSubmit("item-form", () => ({ itemId: byId("item-id").value }));
change({});
