// A small line chart of the last few minutes.

import { element, put, shape } from "./dom.js";
import { duration } from "./format.js";

const SHORTEST_SECONDS = 30;
const LONGEST_SECONDS = 600;
const GAP_SECONDS = 10; // A tab that slept has not seen what happened meanwhile.

export class LiveChart {
  #points = [];

  constructor(title, names, format) {
    Object.assign(this, { title, names, format, figure: element("figure.card") });
    this.#draw([]);
  }

  /** One value for each name. An undefined one leaves a gap. */
  add(values, remark) {
    const time = Date.now() / 1000;
    this.#points = [...this.#points, { time, values }].filter(
      (point) => point.time > time - LONGEST_SECONDS,
    );
    this.#draw(values, remark);
  }

  #draw(latest, remark) {
    const points = this.#points;
    const end = points.at(-1)?.time;
    const seconds = Math.max(end - points[0]?.time || 0, SHORTEST_SECONDS);
    const top = Math.max(0, ...points.flatMap((point) => point.values).filter(Number.isFinite));

    const lines = this.names.map((_, series) => {
      const isKnown = (point) => Number.isFinite(point?.values[series]);
      const steps = points.map((point, n) => {
        const isJoined = isKnown(points[n - 1]) && point.time - points[n - 1].time < GAP_SECONDS;
        const place = `${1 - (end - point.time) / seconds} ${1 - point.values[series] / (top || 1)}`;
        return isKnown(point) ? `${isJoined ? "L" : "M"}${place}h0` : "";
      });
      return shape("path", { class: `line series-${series}`, d: steps.join("") });
    });
    const legend = this.names.map((name, series) => {
      const value = Number.isFinite(latest[series]) ? this.format(latest[series]) : "–";
      return element("span", element(`b.series-${series}`, value), ` ${name}`);
    });
    put(
      this.figure,
      element("figcaption", element("h2", this.title), element("small", remark)),
      element("p.legend", legend),
      shape(
        "svg",
        { viewBox: "0 0 1 1", preserveAspectRatio: "none", "aria-hidden": true },
        lines.reverse(),
      ),
      element(
        "p.scale",
        element("small", `last ${duration(seconds)}`),
        element("small", `peak ${this.format(top)}`),
      ),
    );
  }
}
