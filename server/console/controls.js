// Controls that each write one field of an object, and only when they are changed. So a field
// that has no control, or that a control could only show rounded, is saved as it was.

import { button, element, put } from "./dom.js";

const DAY_SECONDS = 86_400;

export const read = (object, path) =>
  path.split(".").reduce((inner, name) => inner?.[name], object);

/** Writing undefined removes the field, and any object that is then empty. */
export function write(object, path, value) {
  const [name, ...rest] = path.split(".");
  if (rest.length) {
    const inner = object[name] ?? {};
    write(inner, rest.join("."), value);
    value = Object.keys(inner).length ? inner : undefined;
  }
  if (value === undefined) delete object[name];
  else object[name] = value;
}

const numeric = (show, parse, limits) => ({
  attributes: { type: "number", step: "any", ...limits },
  show: (value) => Number(show(value).toPrecision(6)),
  parse: (typed) => parse(Number(typed)),
});

// How a field's value becomes an input's text, and back.
export const TEXT = { show: String, parse: String };
export const NUMBER = { ...numeric(Number, Number), show: String };
export const COUNT = numeric(Number, Number, { min: 1, step: 1 });
export const PERCENT = numeric(
  (share) => share * 100,
  (n) => Number((n / 100).toPrecision(12)),
  { min: 0, max: 100 },
);
export const DAYS = numeric(
  (span) => parseFloat(span) / DAY_SECONDS,
  (n) => `${Math.round(n * DAY_SECONDS)}s`,
  { min: 0 },
);
export const LIST = {
  show: (entries) => entries.join(", "),
  parse: (typed) =>
    typed
      .split(",")
      .map((entry) => entry.trim())
      .filter(Boolean),
  cannotShow: (entries) => entries.some((entry) => /,|^\s|\s$/.test(entry)),
};

export function input(label, object, path, kind, placeholder = "") {
  const value = read(object, path) ?? undefined;
  const control = element("input", {
    ...kind.attributes,
    placeholder,
    value: value === undefined ? "" : kind.show(value),
  });
  if (value && kind.cannotShow?.(value))
    Object.assign(control, { readOnly: true, title: "Edit this one as JSON." });
  control.oninput = () =>
    write(object, path, control.value.trim() ? kind.parse(control.value.trim()) : undefined);
  return element("label", label, control);
}

/** `options` are pairs of a value and its text. The first stands for any other value. */
export function choice(label, object, path, options) {
  const control = element(
    "select",
    options.map(([value, text]) =>
      element("option", { selected: value === read(object, path) }, text),
    ),
  );
  control.oninput = () => write(object, path, options[control.selectedIndex][0]);
  return element("label", label, control);
}

/** A list of objects, each with its `controls`. `added` and `removed` return the changed list. */
export function rows(
  noun,
  object,
  path,
  controls,
  { added = (list) => [...list, {}], removed = (list) => list } = {},
) {
  const box = element("div.rows");

  function change(list) {
    write(object, path, list.length ? list : undefined);
    draw();
    (box.querySelector(":scope > .row:last-of-type input") ?? box.lastChild).focus();
    box.dispatchEvent(new Event("change", { bubbles: true }));
  }

  function draw() {
    const list = read(object, path) ?? [];
    const remove = (n) =>
      element(
        "button.remove",
        {
          type: "button",
          ariaLabel: `Remove ${noun} ${n + 1}`,
          onclick: () => change(removed(list.toSpliced(n, 1))),
        },
        "×",
      );
    put(
      box,
      list.map((entry, n) =>
        element(
          "div.row",
          { role: "group", ariaLabel: `${noun} ${n + 1}` },
          controls(entry),
          remove(n),
        ),
      ),
      button(`+ Add a ${noun}`, () => change(added(list)), "link"),
    );
  }

  draw();
  return box;
}
