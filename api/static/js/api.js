// The HTTP API. A refusal becomes an ApiError with the server's own words.

import { ask, field } from "./dialog.js";

class ApiError extends Error {
  /** The status is 0 if no answer came. */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** A run is loaded with its results cut to this length. A card fetches the rest when it opens. */
export const CLIP = 200;

export const runPath = (id) => `/runs/${encodeURIComponent(id)}`;
export const get = (path, query = {}, signal) => request(path + search(query), { signal });
export const remove = (path) => request(path, { method: "DELETE" });

export function post(path, body = {}) {
  if (body instanceof FormData) return request(path, { method: "POST", body });
  const headers = { "Content-Type": "application/json" };
  return request(path, { method: "POST", headers, body: JSON.stringify(body) });
}

/** Named here and not by the server, so that a request sent twice starts one run. */
export function newRunId() {
  const letters = "23456789abcdefghjkmnpqrstuvwxyz";
  const bytes = crypto.getRandomValues(new Uint8Array(12));
  return Array.from(bytes, (byte) => letters[byte % letters.length]).join("");
}

/** JSON.parse, except that a 64-bit id keeps its digits: someone may be about to approve it. */
export function parse(text) {
  if (!JSON.rawJSON || !/(^|[\s:,[])-?\d{16}/.test(text)) return JSON.parse(text);
  return JSON.parse(text, (_, value, { source }) =>
    Number.isInteger(value) && !Number.isSafeInteger(value) ? JSON.rawJSON(source) : value,
  );
}

function search(query) {
  const given = Object.entries(query).filter(([, value]) => value !== "" && value != null);
  return given.length ? `?${new URLSearchParams(given)}` : "";
}

let signingIn = null;

async function request(path, options) {
  for (;;) {
    await signingIn;
    try {
      return await send(path, options);
    } catch (error) {
      if (error.status !== 401) throw error;
      signingIn ??= signIn().finally(() => (signingIn = null));
    }
  }
}

async function send(path, options) {
  let response, text;
  try {
    response = await fetch(`/api${path}`, options);
    text = await response.text();
  } catch (error) {
    if (error.name === "AbortError") throw error;
    throw new ApiError(0, "Cannot reach the server. Check that perdure is still up.");
  }
  const isJson = response.headers.get("Content-Type")?.includes("json");
  const body = isJson && text ? parse(text) : null;
  if (response.ok) return body;
  throw new ApiError(response.status, body?.detail ?? `The server answered ${response.status}.`);
}

/** The token is traded for a cookie that scripts cannot read, and is kept nowhere. */
function signIn() {
  return ask({
    title: "This server needs its token",
    note: "Enter the value of PERDURE_API_TOKEN. This browser will stay signed in.",
    fields: field("API token", { name: "token", type: "password", required: true }),
    confirm: "Sign in",
    dismissible: false,
    async submit({ token }) {
      const headers = { Authorization: `Bearer ${token.trim()}` };
      await send("/session", { method: "POST", headers }).catch((error) => {
        throw error.status === 401
          ? new Error("That is not the token. Check it and try again.")
          : error;
      });
    },
  });
}
