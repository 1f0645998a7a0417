// Talking to the server. The token is kept in localStorage, which, unlike a cookie, no other port can see.

const KEY = "emitprint-token";

export const token = () => localStorage.getItem(KEY);
export const keepToken = (given) => localStorage.setItem(KEY, given);
export const forgetToken = () => localStorage.removeItem(KEY);

/** Take the token from a login link, and take it out of the address bar. */
export function adoptLink() {
  const given = new URLSearchParams(location.hash.slice(1)).get("token");
  if (given) {
    keepToken(given);
    history.replaceState(null, "", location.pathname);
  }
}

export class Refusal extends Error {
  constructor(status, detail) {
    super(detail);
    this.status = status;
  }
}

async function request(path, { headers, ...options } = {}) {
  const authorization = `Bearer ${(token() ?? "").replace(/[^!-~]/g, "?")}`;
  const response = await fetch(`api/${path}`, { headers: { authorization, ...headers }, ...options });
  if (response.ok) return response;
  const { detail } = await response
    .json()
    .catch(() => ({ detail: `The server answered ${response.status}` }));
  throw new Refusal(response.status, detail);
}

export const get = async (path) => (await request(path)).json();

export async function post(path, content) {
  const payload =
    content instanceof FormData
      ? { body: content }
      : { body: JSON.stringify(content), headers: { "content-type": "application/json" } };
  const response = await request(path, { method: "POST", ...payload });
  return response.status === 204 ? null : response.json();
}

/** Call `onNews` whenever the event stream carries something, until it ends. EventSource sends no headers. */
export async function listen(onNews, signal) {
  const reader = (await request("events", { signal })).body.getReader();
  while (!(await reader.read()).done) onNews();
}
