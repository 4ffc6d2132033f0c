// Polls the server, and keeps the banners and the header true in every view.

import { call, metricsPage } from "./api.js";
import { byId, element, update } from "./dom.js";
import { clock } from "./format.js";
import { showGap, showOverview } from "./overview.js";
import { trainerState } from "./trainer.js";

const PERIOD_MS = 2000;
const PATIENCE_SECONDS = 5; // A worker that hangs must not leave healthy figures standing.

const banner = (tone, title, text) => element(`p.banner.${tone}`, element("b", title), " ", text);

function banners(status) {
  const { training_state: state, training_error, last_refusal, gpu_problems } = status;
  const { tone, meaning } = trainerState(status);
  const trainer = state === "failed" ? "The trainer has failed." : `The trainer is ${state}.`;
  const gpu = (path) => `The GPU failed its check for the ${path}, so a slower path runs.`;
  return [
    tone !== "good" && banner(tone, trainer, `${meaning} ${training_error}`),
    last_refusal && banner("warning", "A model was refused.", last_refusal),
    Object.entries(gpu_problems).map(([path, problem]) => banner("warning", gpu(path), problem)),
  ];
}

function showState(tone, text) {
  byId("state").className = tone;
  update(byId("state"), text);
}

export async function watch() {
  const marks = document.body.classList;
  let answeredAt;
  while (true) {
    try {
      const [status, page] = await Promise.all([
        call("status", null, PATIENCE_SECONDS),
        metricsPage(PATIENCE_SECONDS),
      ]);
      answeredAt = Date.now();
      showState(trainerState(status).tone, `Trainer ${status.training_state}`);
      update(byId("banners"), banners(status));
      showOverview(status, page);
      if (marks.contains("stale")) dispatchEvent(new Event("recovered"));
      marks.remove("stale");
    } catch (error) {
      showState("bad", "No status");
      const age = answeredAt && `The last figures are from ${clock(answeredAt)}.`;
      update(byId("banners"), banner("bad", error.message, age));
      showGap();
      marks.add("stale");
    }
    await new Promise((resolve) => setTimeout(resolve, PERIOD_MS));
  }
}
