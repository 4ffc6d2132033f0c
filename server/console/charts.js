// A small line chart of the last few minutes.

import { element } from "./page.js";

const SHORTEST_SECONDS = 30;
const LONGEST_SECONDS = 600;

function shape(tag, attributes) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  return made;
}

export class Chart {
  #points = [];

  constructor(title, names, format) {
    this.names = names;
    this.format = format;
    this.legend = element("p");
    this.scale = element("p", { className: "quiet" });
    this.plot = shape("svg", { viewBox: "0 0 1 1", preserveAspectRatio: "none", "aria-hidden": true });
    this.figure = element("figure", {}, element("h2", {}, title), this.legend, this.plot, this.scale);
  }

  /** One value for each name. An undefined one leaves a gap. */
  add(time, values) {
    this.#points = [...this.#points, { time, values }].filter((p) => p.time > time - LONGEST_SECONDS);
    const seconds = Math.max(time - this.#points[0].time, SHORTEST_SECONDS);
    const top = Math.max(0, ...this.#points.flatMap((p) => p.values).filter(Number.isFinite));
    const place = (point, series) =>
      `${1 - (time - point.time) / seconds} ${1 - point.values[series] / (top || 1)}`;

    this.plot.replaceChildren(...this.names.map((_, series) => {
      const known = (point) => Number.isFinite(point?.values[series]);
      const steps = this.#points.map((point, n) =>
        known(point) ? `${known(this.#points[n - 1]) ? "L" : "M"}${place(point, series)}h0` : "");
      return shape("path", { class: `series-${series}`, d: steps.join("") });
    }));
    this.legend.replaceChildren(...this.names.map((name, series) => {
      const value = Number.isFinite(values[series]) ? this.format(values[series]) : "–";
      return element("span", { className: `series-${series}` }, element("b", {}, value), ` ${name}`);
    }));
    this.scale.replaceChildren(
      element("span", {}, `last ${Math.round(seconds)} s`),
      element("span", {}, `peak ${this.format(top)}`),
    );
  }
}
