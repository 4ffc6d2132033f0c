// An experiment over time: the estimate, its interval, and the line of no difference.

import { element, shape } from "./dom.js";
import { change, counted, day, interval, moment } from "./format.js";

const DAY_MS = 86_400_000;

/** Early intervals are huge, so the axis fits the later half of the time, and the rest is cut off. */
function axis(points) {
  const later = points.filter(({ x }) => x >= 0.5);
  const low = Math.min(0, ...later.map((point) => point.low));
  const high = Math.max(0, ...later.map((point) => point.high));
  const rough = (high - low || 0.1) / 5;
  const step = [1, 2, 5, 10]
    .map((n) => n * 10 ** Math.floor(Math.log10(rough)))
    .find((size) => size >= rough);
  const [first, last] = [Math.floor(low / step - 0.1), Math.ceil(high / step + 0.1)];
  return Array.from({ length: last - first + 1 }, (_, n) => (first + n) * step);
}

export function upliftChart(title, looks) {
  const compared = looks.filter((look) => look.comparison);
  if (compared.length < 2) return undefined;
  const [start, end] = [compared[0], compared.at(-1)].map((look) => Date.parse(look.time));
  const points = compared.map((look) => ({
    ...look,
    ...look.comparison,
    x: (Date.parse(look.time) - start) / (end - start || 1),
  }));
  const ticks = axis(points);
  const y = (value) => (ticks.at(-1) - value) / (ticks.at(-1) - ticks[0]);
  const trace = (field) =>
    points.map((point) => `${point.x},${Math.max(-9, Math.min(y(point[field]), 9))}`);

  // Only the inner picture is stretched, so that the labels keep their size on any screen.
  const grid = ticks.map((tick) => {
    const height = `${100 * y(tick)}%`;
    return [
      shape("line", { class: tick ? "grid" : "zero", x2: "100%", y1: height, y2: height }),
      shape("text", { x: -8, y: height }, change(tick).replace(".0%", "%")),
    ];
  });
  const picture = shape(
    "svg",
    { viewBox: "0 0 1 1", preserveAspectRatio: "none" },
    shape("polygon", {
      class: "band",
      points: [...trace("high"), ...trace("low").reverse()].join(" "),
    }),
    shape("polyline", { class: "line", points: trace("uplift").join(" ") }),
  );
  const dots = points
    .filter(({ uplift }) => y(uplift) >= 0 && y(uplift) <= 1)
    .map((point) =>
      shape(
        "circle",
        { cx: `${100 * point.x}%`, cy: `${100 * y(point.uplift)}%`, r: 8 },
        shape("title", {}, describe(point)),
      ),
    );

  const label = end - start > 3 * DAY_MS ? day : moment;
  return element(
    "figure.uplift",
    element(
      "figcaption",
      element("h3", title),
      element("small", "The line is the estimate, and the band its interval."),
    ),
    shape("svg", { role: "img", "aria-label": describe(points.at(-1)) }, grid, picture, dots),
    element("p.scale", element("small", label(start)), element("small", label(end))),
  );
}

const describe = ({ time, users, uplift, low, high }) =>
  `${moment(time)}, ${counted(users, "user")}: ${change(uplift)} ${interval(low, high)}`;
