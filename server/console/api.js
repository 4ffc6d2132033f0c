// Calls to the server. Every failure comes out as an Error whose message can be shown.

import { askForKey, currentKey } from "./key.js";

const PATIENCE_SECONDS = 30;

export async function call(path, fields, seconds = PATIENCE_SECONDS) {
  const options = fields && { method: "POST", body: JSON.stringify(fields) };
  return request(`v1/${path}`, "application/json", seconds, options).then(JSON.parse);
}

export const metricsPage = (seconds = PATIENCE_SECONDS) =>
  request("metrics", "text/plain", seconds);

/** The same call as a line for a terminal. */
export function curl(path, fields) {
  const key = currentKey() ? ' -H "authorization: Bearer $KEY"' : "";
  const body = JSON.stringify(fields).replaceAll("'", "'\\''");
  return `curl ${new URL(`v1/${path}`, location)}${key} -d '${body}'`;
}

/** A call whose key is refused waits for another key, and is then sent again. */
async function request(path, type, seconds, options) {
  const key = currentKey();
  const { response, text } = await send(path, key, seconds, options);
  if (response.ok && response.headers.get("content-type")?.startsWith(type)) return text;
  const error = failure(response, text);
  if (error.code !== "UNAUTHENTICATED") throw error;
  if (key === currentKey()) {
    await askForKey(
      key ? "The server does not know that key. Try another." : "This server needs an API key.",
    );
  }
  return request(path, type, seconds, options);
}

async function send(path, key, seconds, options) {
  // Without a key, the header is left to the browser, which may have a proxy's password to send.
  const headers = key ? { authorization: `Bearer ${key}` } : {};
  const signal = AbortSignal.timeout(seconds * 1000);
  try {
    const response = await fetch(path, { ...options, headers, signal });
    return { response, text: await response.text() };
  } catch {
    throw new Error(
      signal.aborted
        ? `The server did not answer in ${seconds} s.`
        : "The server cannot be reached.",
    );
  }
}

function failure({ status, statusText }, text) {
  try {
    const { code, message } = JSON.parse(text);
    if (code && message) return Object.assign(new Error(message), { code });
  } catch {
    // It is not JSON, so it is not Tiderank's.
  }
  const answer = `HTTP ${status} ${statusText}`.trim();
  return new Error(`A proxy answered in the server's place, with ${answer}.`);
}
