// A part of the page whose content comes from the server.

import { button, element, note, put } from "./dom.js";

const loads = new WeakMap();

/**
 * Shows what `load` returns, or why it failed. The title names whom the panel describes, so the
 * old content goes as soon as the title changes. Returns false if a later load has taken over.
 */
export async function fill(panel, title, load) {
  loads.get(panel)?.turn.abort();
  const turn = new AbortController();
  const hadFocus = panel.contains(document.activeElement);
  const heading = title && element("h2", title);
  if (loads.get(panel)?.title !== title) put(panel, heading, note("Loading…"));
  loads.set(panel, { title, turn });
  panel.ariaBusy = true;

  const content = await load().catch((error) => {
    const retry = () => fill(panel, title, load);
    addEventListener("recovered", retry, { signal: turn.signal });
    return [problem(error), error.code !== "INVALID_ARGUMENT" && button("Try again", retry)];
  });
  if (turn.signal.aborted) return false;
  put(panel, heading, content);
  panel.ariaBusy = false;
  if (hadFocus && document.activeElement === document.body) focus(panel);
  return true;
}

export const problem = (error) => element("p.problem", { role: "alert" }, error.message);

export function focus(panel) {
  panel.tabIndex = -1;
  panel.focus({ preventScroll: true });
}
