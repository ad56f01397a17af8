// Calls to the HTTP API, and the token that they carry.
import { parse } from "./json.js";

export class Problem extends Error {
  constructor(detail, hint, status) {
    super(detail);
    Object.assign(this, { hint, status });
  }
}

const storageKey = "muster.token";

export const session = {
  tokenInfo: null,
  get canWrite() {
    return session.tokenInfo.scopes.includes("write");
  },
  /** Stores the token only after the server accepts it, so that a bad link cannot replace a valid one. */
  async signIn(token) {
    if (!JSON.rawJSON) {
      throw new Problem("This browser would round the numbers in rules.", "The console needs Chrome 114, Firefox 135, Safari 18.4 or later.");
    }
    if (!/^\w+$/.test(token)) throw new Problem("That is not a token.", "A token is one word that starts with muster_.");
    session.tokenInfo = await sendRequest("GET", ["token"], { token });
    localStorage.setItem(storageKey, token);
  },
  async resume() {
    const token = localStorage.getItem(storageKey);
    if (token) await session.signIn(token);
  },
  signOut() {
    localStorage.removeItem(storageKey);
    session.tokenInfo = null;
    dispatchEvent(new Event("signout"));
  },
};

/** Requests /v1/ followed by the segments of `path`. Throws a Problem on failure. */
export async function sendRequest(method, path, { query, body, signal, token = localStorage.getItem(storageKey) } = {}) {
  const parameters = new URLSearchParams(Object.entries(query ?? {}).filter(([, value]) => value));
  let response, text;
  try {
    response = await fetch(`v1/${path.map(encodeURIComponent).join("/")}?${parameters}`, {
      method, signal, body: body instanceof Blob ? body : JSON.stringify(body), headers: { Authorization: `Bearer ${token}` },
    });
    text = await response.text();
  } catch (error) {
    throw signal?.aborted ? error : new Problem("Muster does not answer.", "Is the runner up?");
  }
  if (response.ok) return text ? parse(text) : null;
  if (response.status === 401 && session.tokenInfo) session.signOut();
  // Any other content type is a proxy's error page.
  const { detail, hint } = response.headers.get("Content-Type") === "application/problem+json" ? parse(text) : {};
  throw new Problem(detail ?? `The server answered ${response.status}.`, hint, response.status);
}

export const get = (path, options) => sendRequest("GET", path, options);
export const post = (path, body, options) => sendRequest("POST", path, { ...options, body });
export const getItems = async (path, options) => (await get(path, options)).items;
