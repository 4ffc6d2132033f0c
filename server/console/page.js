// What the console's parts share. Strings only ever become text nodes, never markup.

export const byId = (id) => document.getElementById(id);

export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** Fetches with this tab's key, and asks for one if the server refuses that. */
export async function request(path, options) {
  const headers = { authorization: `Bearer ${sessionStorage.getItem("key") ?? ""}` };
  const response = await fetch(path, { ...options, headers });
  if (response.status === 401) byId("key-form").hidden = false;
  if (response.ok) return response;
  const { code, message } = await response.json();
  throw Object.assign(new Error(message), { code });
}

export async function call(path, fields) {
  const options = fields && { method: "POST", body: JSON.stringify(fields) };
  return (await request(`v1/${path}`, options)).json();
}

byId("key-form").addEventListener("submit", (event) => {
  event.preventDefault();
  sessionStorage.setItem("key", byId("key").value.trim());
  location.reload();
});

export const whole = (number) => Number(number).toLocaleString("en");
