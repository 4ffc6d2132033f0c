// Asking before something that cannot be undone.

import { element } from "./dom.js";

export function confirmed(question, consequence, action) {
  const dialog = element(
    "dialog",
    { ariaLabel: question },
    element("h2", question),
    element("p", consequence),
    element(
      "form.actions",
      { method: "dialog" },
      element("button", "Cancel"),
      element("button.primary", { value: "yes" }, action),
    ),
  );
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      dialog.remove();
      resolve(dialog.returnValue === "yes");
    };
  });
}
