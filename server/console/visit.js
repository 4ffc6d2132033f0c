// The visit that Explore shows: a user, the items clicked in their name, and the item asked about.

import { address, go, link } from "./address.js";
import { call } from "./api.js";
import { button, element } from "./dom.js";

export const NEWCOMER = "console-newcomer";
export const LIST_SIZE = 12;

export const readVisit = (params) => ({
  user: params.get("user") ?? "",
  clicked: params.getAll("clicked"),
  find: params.get("find") ?? "",
  item: params.get("item") ?? "",
});

export const who = (visit) => visit.user || "a newcomer";

/** A panel may be older than the URL, so the change is made to what the URL says now. */
export function changeVisit(changes) {
  go(link("explore", { ...readVisit(address().params), ...changes }));
}

/** An item that has been deleted is shown by its id. */
export const getItem = (item_id) =>
  call("items/get", { item_id }).catch((error) => {
    if (error.code !== "NOT_FOUND") throw error;
    return { item_id };
  });

/** It is a preview, so that it counts as no traffic. */
export async function getList(k, fields) {
  const { lists } = await call("scenarios/preview", { rules: { k }, ...fields });
  return lists[0].items;
}

const askWhy = ({ item_id }) => changeVisit({ find: "", item: item_id });

function click({ item_id }) {
  changeVisit({ clicked: [...new Set([...readVisit(address().params).clicked, item_id])] });
}

export function itemRow(item, aside, act = askWhy) {
  // By the second click of a double click, another item may be under the pointer.
  const onclick = (event) => event.detail > 1 || act(item);
  return element(
    "li",
    element("button.name", { title: item.item_id, onclick }, item.title || item.item_id),
    aside,
  );
}

export const listedRow = (item) =>
  itemRow(
    item,
    [element(`small.${item.reason}`, item.reason), button("why?", () => askWhy(item), "link")],
    click,
  );
