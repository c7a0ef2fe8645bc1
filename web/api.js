// Calls to the server, and who is making them.

export class ApiError extends Error {
  /** @param {number} status 0 if there was no answer @param {string} message @param {string} hint */
  constructor(status, message, hint) {
    super(message);
    this.status = status;
    this.hint = hint;
  }
}

/** @type {Session | null} */
let current = null;

export function isLoggedIn() {
  return current !== null;
}

export function session() {
  if (current === null) throw new ApiError(401, "You are logged out", "");
  return current;
}

export function forgetSession() {
  current = null;
}

export async function loadSession() {
  current = await get("/v1/session");
}

export function canWrite() {
  return session().passed_mfa && session().scopes.includes("pipelines:write");
}

/**
 * A tag for templates, which encodes each value as one segment of a path.
 * @param {TemplateStringsArray} parts
 * @param {...string} values
 */
export function path(parts, ...values) {
  return String.raw(parts, ...values.map(encodeURIComponent));
}

/**
 * @param {string} method
 * @param {string} url
 * @param {object} [body]
 * @param {(key: string, value: unknown, context?: {source: string}) => unknown} [reviver]
 * @returns {Promise<any>}
 */
export async function call(method, url, body, reviver) {
  let response, reply;
  try {
    response = await fetch(url, {
      method,
      headers: { "Content-Type": "application/json", "X-CSRF-Token": current?.csrf_token ?? "" },
      body: body && JSON.stringify(body),
    });
    reply = JSON.parse(await response.text(), reviver);
  } catch {
    throw new ApiError(0, "The server does not answer", "Check that tailrace serve is running.");
  }
  if (response.ok) return reply;
  if (reply.error?.code === "csrf" && current !== null) {
    const stale = current.csrf_token; // another tab may have logged in again
    await loadSession();
    if (session().csrf_token !== stale) return call(method, url, body, reviver);
  }
  if (response.status === 401 && current !== null) {
    current = null;
    dispatchEvent(new Event("loggedout"));
  }
  throw new ApiError(response.status, reply.error?.message ?? "It failed", reply.error?.hint ?? "");
}

/** @param {string} url @param {Record<string, unknown>} query empty values are left out */
export function withQuery(url, query) {
  const given = Object.entries(query).filter(([, value]) => value || value === 0);
  const text = new URLSearchParams(given.map(([name, value]) => [name, String(value)])).toString();
  return text ? `${url}?${text}` : url;
}

/** @param {string} url @param {Record<string, unknown>} [query] */
export function get(url, query = {}) {
  return call("GET", withQuery(url, query));
}

/** @param {string} url @param {Record<string, unknown>} [query] @returns {Promise<any[]>} */
export async function list(url, query) {
  return (await get(url, query)).items;
}
