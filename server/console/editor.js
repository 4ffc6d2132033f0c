// A scenario's editor: its draft as a form or as JSON, beside its preview.

import { TEXT, input } from "./controls.js";
import { button, element, put } from "./dom.js";
import { Draft } from "./draft.js";
import { askForKey } from "./key.js";
import { problem } from "./panel.js";
import { preview } from "./preview.js";
import { discard, remove, save } from "./saving.js";
import { scenarioForm } from "./scenario_form.js";

const NEEDS_ADMIN = "Changing a scenario needs the admin key.";

function complaint(error) {
  if (error.code !== "PERMISSION_DENIED") return problem(error);
  const signIn = async ({ target }) => {
    await askForKey(NEEDS_ADMIN);
    put(target.parentElement);
  };
  return [problem({ message: NEEDS_ADMIN }), button("Use another key", signIn)];
}

function jsonView(draft) {
  const oninput = ({ target }) => (draft.typed = target.value);
  return element("textarea", {
    ariaLabel: "Scenario as JSON",
    spellcheck: false,
    rows: 22,
    value: draft.typed,
    oninput,
  });
}

function formView(fields) {
  try {
    return scenarioForm(fields);
  } catch {
    throw new Error(
      "The form cannot show that JSON. It needs an object with “rules” and a list of “variants”.",
    );
  }
}

export function editor(scenario) {
  const draft = Draft.of(scenario);
  const isStored = Boolean(scenario.name);
  const body = element("div");
  const trouble = element("div.trouble");
  const state = element("small", { role: "status" });
  const lists = preview(draft);

  /** One action runs at a time, and its error is shown beside the buttons. */
  const action = (act) => async (event) => {
    event.preventDefault();
    if (form.ariaBusy === "true") return;
    form.ariaBusy = true;
    put(trouble);
    try {
      await act(draft);
    } catch (error) {
      put(trouble, complaint(error));
    }
    form.ariaBusy = false;
  };

  function switchView() {
    if (draft.typed === undefined) {
      draft.typed = draft.json;
    } else {
      formView(draft.parsed()); // If it throws, the JSON stays to be mended.
      Object.assign(draft, { fields: draft.parsed(), typed: undefined });
    }
    draw();
  }

  function draw() {
    const isJson = draft.typed !== undefined;
    put(body, isJson ? jsonView(draft) : formView(draft.fields));
    put(toggle, isJson ? "Edit in the form" : "Edit as JSON");
    showState();
  }

  function showState() {
    put(state, draft.isChanged ? "Not saved" : isStored && "Saved");
    undo.hidden = !draft.isChanged;
  }

  function onchange() {
    showState();
    lists.refresh();
  }

  const toggle = button("", action(switchView), "link");
  const undo = button("Discard", action(discard));
  const deletion = isStored && button("Delete…", action(remove), "danger");
  const actions = element("div.actions", element("button.primary", "Save"), undo, state, deletion);
  const form = element(
    "form.card",
    { id: "editor", onsubmit: action(save), oninput: showState, onchange },
    toggle,
    !isStored && input("Name", draft, "name", TEXT, "home"),
    body,
    element("footer", trouble, actions),
  );
  draw();
  return element("div.editing", form, lists.card);
}
