// A user's events, a page at a time.

import { call } from "./api.js";
import { button, element, note, put } from "./dom.js";
import { counted, decimal, moment, whole } from "./format.js";
import { problem } from "./panel.js";
import { getItem, itemRow } from "./visit.js";

const FIRST_PAGE = 8;
const LATER_PAGES = 50;

async function eventRow({ item_id, type, value, time }) {
  const what = value === undefined ? type : `${type}, ${decimal(value)}`;
  return itemRow(
    await getItem(item_id),
    element("small", element("span", what), element("span", moment(time))),
  );
}

export async function userHistory(user_id) {
  if (!user_id) return note("A newcomer has no events. Look up a user to see theirs.");
  const [count, rows, trouble] = [note(), element("ol.items.events"), element("div")];
  const more = button("Show older events", () =>
    addPage(LATER_PAGES).catch((error) => put(trouble, problem(error))),
  );
  let page_token = "";

  async function addPage(page_size) {
    const asked = page_token;
    const page = await call("users/history", { user_id, page_size, page_token });
    const added = await Promise.all(page.events.map(eventRow));
    if (asked !== page_token) return; // An earlier click has added this page.
    page_token = page.next_page_token;
    rows.append(...added);
    more.hidden = !page_token;
    put(
      count,
      page_token ? `Newest ${whole(rows.childElementCount)} of ` : "",
      counted(page.total, "event"),
    );
    put(trouble);
  }

  await addPage(FIRST_PAGE);
  return rows.childElementCount ? [count, rows, trouble, more] : note("This user has no events.");
}
