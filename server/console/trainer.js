// What the trainer is doing, and what that means for the lists.

import { element, note } from "./dom.js";
import { duration, whole } from "./format.js";

const STATES = {
  starting: ["good", "It is starting."],
  fitting: ["good", "It is fitting a model from the stored histories."],
  learning: ["good", "It is learning from new events."],
  idle: ["good", "It is running, and waits for new events."],
  held: ["warning", "After a rollback, nothing is learned until you run “tiderank models resume”."],
  stopped: ["warning", "Lists are served, but nothing is learned until a trainer runs."],
  failed: ["bad", "Lists are served, but nothing is learned."],
};

export function trainerState({ training_state }) {
  const [tone, meaning] = STATES[training_state] ?? ["warning", ""];
  return { tone, meaning };
}

function fitProgress({ fit_stage, fit_progress, fit_seconds_left }) {
  const left = fit_seconds_left ? `, about ${duration(fit_seconds_left)} left` : "";
  const text = `Fit: ${fit_stage}, ${whole(100 * fit_progress)}%${left}`;
  return element("label", text, element("progress", { value: fit_progress }));
}

export function trainerCard(status) {
  const { tone, meaning } = trainerState(status);
  const model = Number(status.model_version) ? `Model ${status.model_version}` : "No model yet";
  return [
    element("h2", "Trainer"),
    element("p.legend", element(`b.${tone}`, status.training_state)),
    element("p", meaning),
    status.fit_stage && fitProgress(status),
    note(model, status.training_device && `, on ${status.training_device}`),
  ];
}
