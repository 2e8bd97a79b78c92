/** @import { Problem, Query } from "../types.d.ts" */
import { parseJson } from "./json.js";
import { storedKey } from "./session.js";

export const REQUEST_TIMEOUT_MS = 30_000;
export const KEY_REFUSED = "synedrix:key-refused";

export class ApiError extends Error {
  /** @param {string} code @param {string} message */
  constructor(code, message) {
    super(message);
    this.code = code;
  }

  /** Whether the same request may yet succeed. */
  get isPassing() {
    return ["unreachable", "unavailable", "rate_limited", "queue_full", "internal_error"].includes(this.code);
  }

  /** Whether the request may have taken effect although it failed. */
  get isUnanswered() {
    return ["unreachable", "unavailable", "internal_error"].includes(this.code);
  }
}

/** @param {unknown} error */
export function asApiError(error) {
  if (error instanceof ApiError) return error;
  return new ApiError("unreachable", "The service cannot be reached. Check that it is running, and try again.");
}

/**
 * Leaves out what is empty.
 * @param {Query} query
 */
export function queryString(query) {
  const given = Object.entries(query).flatMap(([name, value]) => (value ? [[name, String(value)]] : []));
  return given.length > 0 ? `?${new URLSearchParams(given)}` : "";
}

/** @param {Response} response */
export async function refusalOf(response) {
  /** @type {Partial<Problem> | null} */
  const problem = await response.json().catch(() => null);
  if (problem?.code && problem.detail) return new ApiError(problem.code, problem.detail);
  return new ApiError("unavailable", `Something in front of the service answered with HTTP ${response.status}.`);
}

/** @param {string} path Under /v1/. @param {RequestInit & { headers?: Record<string, string> }} init */
export async function send(path, init) {
  const key = storedKey.get();
  const headers = { ...init.headers, ...(key ? { authorization: `Bearer ${key}` } : {}) };
  const response = await fetch(`../v1/${path}`, { ...init, headers });
  if (response.ok) return response;
  if (response.status === 401) dispatchEvent(new Event(KEY_REFUSED));
  throw await refusalOf(response);
}

/** @param {string} path @param {Query} query */
export async function get(path, query = {}) {
  const response = await send(path + queryString(query), { signal: AbortSignal.timeout(REQUEST_TIMEOUT_MS) });
  return parseJson(await response.text());
}

/**
 * Does not wait for the run: its page follows it.
 * @param {string} path
 * @param {object} body
 */
export async function post(path, body = {}) {
  const headers = { "content-type": "application/json", prefer: "respond-async" };
  const signal = AbortSignal.timeout(REQUEST_TIMEOUT_MS);
  const response = await send(path, { method: "POST", headers, body: JSON.stringify(body), signal });
  return parseJson(await response.text());
}

/** @param {string} path */
export async function remove(path) {
  await send(path, { method: "DELETE", signal: AbortSignal.timeout(REQUEST_TIMEOUT_MS) });
}
