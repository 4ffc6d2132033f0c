// Looking up users and items, and clicking as a visitor. Nothing is stored.

import { call } from "./api.js";
import { button, byId, element, note } from "./dom.js";
import { userHistory } from "./history.js";
import { itemAnswer } from "./item.js";
import { fill, focus } from "./panel.js";
import {
  LIST_SIZE,
  NEWCOMER,
  changeVisit,
  getItem,
  getList,
  itemRow,
  listedRow,
  readVisit,
  who,
} from "./visit.js";

async function userList({ user, clicked }) {
  const [items, clicks] = await Promise.all([
    getList(LIST_SIZE, { user_id: user || NEWCOMER, item_ids: clicked }),
    Promise.all(clicked.map(getItem)),
  ]);
  return [
    items.length
      ? [
          note("Click an item to act as this visitor. Nothing is stored."),
          element("ol.items.listed", items.map(listedRow)),
        ]
      : note(
          "No item is eligible. ",
          element("a", { href: "#overview" }, "Send items or events"),
          ", and look again.",
        ),
    clicks.length > 0 && [
      element("h3", "After these clicks"),
      element(
        "ol.items.clicked",
        clicks.map((item) => itemRow(item)),
      ),
      button("Forget these clicks", () => changeVisit({ clicked: [] })),
    ],
  ];
}

let shown = {};

export async function showExplore(params) {
  const [before, visit] = [shown, (shown = readVisit(params))];
  const differs = (...fields) =>
    fields.some((field) => JSON.stringify(before[field]) !== JSON.stringify(visit[field]));
  const isRepeat = !differs(...Object.keys(visit));
  const asked = visit.item || visit.find.trim();
  if (isRepeat || differs("user")) {
    byId("user-id").value = visit.user;
    fill(byId("history"), `History of ${who(visit)}`, () => userHistory(visit.user));
  }
  if (isRepeat || differs("user", "clicked"))
    fill(byId("list"), `List for ${who(visit)}`, () => userList(visit));
  if (differs("item", "find")) byId("item-id").value = asked;

  const title = asked ? `“${asked}” for ${who(visit)}` : "Why, or why not?";
  const isLatest = await fill(byId("item"), title, () => itemAnswer(visit));
  if (isLatest && asked && (isRepeat || differs("item", "find"))) {
    byId("item").scrollIntoView({ block: "nearest" }); // On a phone it is below the list.
    if (!document.activeElement.form) focus(byId("item"));
  }
}

/** Space round an id is a slip of pasting, unless a user really has that id. */
async function meantUser(typed) {
  if (typed === typed.trim()) return typed;
  const { total } = await call("users/history", { user_id: typed, page_size: 1 }).catch(() => ({}));
  return total ? typed : typed.trim();
}

byId("user-form").onsubmit = async (event) => {
  event.preventDefault();
  changeVisit({ user: await meantUser(byId("user-id").value), clicked: [] });
};

byId("item-form").onsubmit = (event) => {
  event.preventDefault();
  const typed = byId("item-id").value; // FindItems tries it with and without its spaces.
  changeVisit({ find: typed.trim() && typed, item: "" });
};
