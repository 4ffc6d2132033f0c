// This tab's API key, and the dialog that asks for it.

import { byId } from "./dom.js";

const dialog = byId("key-dialog");

export const currentKey = () => sessionStorage.getItem("key");

/** Ends when the dialog closes. Calls that are refused together share one dialog. */
export function askForKey(reason) {
  if (!dialog.open) {
    byId("key-reason").textContent = reason;
    dialog.showModal();
  }
  return new Promise((resolve) => dialog.addEventListener("close", resolve, { once: true }));
}

byId("key-form").onsubmit = ({ target }) => {
  sessionStorage.setItem(
    "key",
    byId("key")
      .value.trim()
      .replace(/^bearer +/i, ""),
  );
  target.reset();
};
