// What the console's parts share. Strings only ever become text nodes, never markup.

export const byId = (id) => document.getElementById(id);

export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export async function call(path, request) {
  const options = request && { method: "POST", body: JSON.stringify(request) };
  const response = await fetch(`v1/${path}`, options);
  const reply = await response.json();
  if (!response.ok) throw Object.assign(new Error(reply.message), { code: reply.code });
  return reply;
}

export const whole = (number) => Number(number).toLocaleString("en");
