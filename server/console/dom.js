// Making elements. Strings only ever become text nodes, never markup.

export const byId = (id) => document.getElementById(id);

/** Children may be nested lists. False ones are left out, so that `condition && child` works. */
const nodes = (children) => children.flat(Infinity).filter(Boolean);

/** As in `element("p.quiet", "text")` or `element("a", { href }, "text")`. */
export function element(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const properties = children[0]?.constructor === Object ? children.shift() : {};
  const made = Object.assign(document.createElement(tag), properties);
  if (classes.length) made.classList.add(...classes);
  made.append(...nodes(children));
  return made;
}

export function shape(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...nodes(children));
  return made;
}

export const put = (parent, ...children) => parent.replaceChildren(...nodes(children));

/** For what is polled: if nothing has changed, a selection stays and a screen reader keeps quiet. */
export function update(parent, ...children) {
  const next = parent.cloneNode();
  put(next, children);
  if (!next.isEqualNode(parent)) put(parent, [...next.childNodes]);
}

export const button = (text, onclick, look = "plain") =>
  element(`button.${look}`, { type: "button", onclick }, text);

export const note = (...children) => element("p.quiet", ...children);

export const figures = (values) =>
  element(
    "dl.figures",
    Object.entries(values).map(([name, value]) =>
      element("div", element("dt", name), element("dd", value)),
    ),
  );

/** Each cell knows its heading, so that a phone can stack the cells of a wide table. */
export function table(headings, rows) {
  const cell = (content, column) => {
    const made = element("td", content);
    made.dataset.heading = headings[column];
    return made;
  };
  return element(
    "div.scrolls",
    element(
      "table",
      element(
        "thead",
        element(
          "tr",
          headings.map((heading) => element("th", heading)),
        ),
      ),
      element(
        "tbody",
        rows.map((cells) => element("tr", cells.map(cell))),
      ),
    ),
  );
}
