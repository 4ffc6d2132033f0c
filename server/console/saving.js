// Saving and deleting a scenario. Whatever cannot be undone is confirmed first.

import { go, link } from "./address.js";
import { call } from "./api.js";
import { confirmed } from "./confirm.js";

async function mayReplace(draft) {
  const { scenarios } = await call("scenarios/list", {});
  const stored = scenarios.find(({ name }) => name === draft.name);
  if (stored && !draft.storedName) throw new Error(`There is a scenario “${draft.name}” already.`);
  if (!stored || draft.isBasedOn(stored)) return true;
  return confirmed(
    "Overwrite a newer change?",
    "The scenario has been changed since you opened it.",
    "Overwrite it",
  );
}

function mayEnd({ ended, started }) {
  const next = started ? ` Experiment ${started} starts in its place.` : "";
  const consequence = `The variants have changed, so it ends for good. Its report is kept.${next}`;
  return !ended || confirmed(`End experiment ${ended}?`, consequence, "End it and save");
}

const isMeant = ({ warnings }) =>
  !warnings.length || confirmed("Is this what you mean?", warnings.join(" "), "Save it anyway");

export async function save(draft) {
  const request = { ...draft.parsed(), name: draft.name };
  const outcome = await call("scenarios", { ...request, dry_run: true });
  if (!((await mayReplace(draft)) && (await isMeant(outcome)) && (await mayEnd(outcome)))) return;
  await call("scenarios", { ...request, dry_run: false });
  leave(draft, { name: request.name, tab: outcome.started ? "" : "edit" });
}

export async function remove(draft) {
  const consequence = "Its counts and reports go with it, and requests that name it will fail.";
  if (!(await confirmed(`Delete “${draft.name}”?`, consequence, "Delete it"))) return;
  await call("scenarios/delete", { name: draft.name });
  leave(draft, {});
}

export const discard = (draft) =>
  leave(draft, { name: draft.storedName, tab: draft.storedName ? "edit" : "new" });

function leave(draft, to) {
  draft.forget();
  go(link("scenarios", to));
}
