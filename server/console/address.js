// What is shown is named in the URL, as in #explore?user=42. That part never reaches a proxy's log.

export function address(hash = location.hash) {
  const [view, ...query] = hash.slice(1).split("?");
  return { view, params: new URLSearchParams(query.join("?")) };
}

/** A list becomes a repeated parameter, and what is empty is left out. */
export function link(view, fields = {}) {
  const pairs = Object.entries(fields).flatMap(([name, values]) =>
    [values]
      .flat()
      .filter(Boolean)
      .map((value) => [name, value]),
  );
  return pairs.length ? `#${view}?${new URLSearchParams(pairs)}` : `#${view}`;
}

/** Going to where one is already loads it again. */
export function go(hash) {
  if (hash === location.hash) dispatchEvent(new HashChangeEvent("hashchange"));
  else location.hash = hash;
}
