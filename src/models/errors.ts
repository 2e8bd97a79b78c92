import { isJsonObject, type Json, parseJson } from "../contract/json.ts";
import type { HttpResponse } from "../outbound/http.ts";
import { retryAfterMs } from "../outbound/retry-after.ts";

/** The longest `Retry-After` that is waited out. */
const MAX_RETRY_AFTER_MS = 10_000;
const MAX_QUOTE_CHARS = 300;
const SHORTEST_MASKED_SECRET = 4;
const BASE64_DATA = /;base64,[\w+/\\=-]+/g;

/** A gateway wraps the provider's error, and may itself be behind another. */
const MAX_WRAPPINGS = 12;
/** Where servers keep the words of an error, most telling first. */
const WORDED_MEMBERS = ["error", "detail", "message", "msg", "loc", "metadata", "raw", "type", "status", "code"];

/** The word "quota" alone shows nothing: Gemini and Azure use it of a limit that lifts within the minute. */
const SPENT_BUDGET =
  /budget_exceeded|budget has been exceeded|exceeded ?budget|insufficient[_ ](quota|balance|credits)|credit balance is too low/i;
/** Gemini states its wait in the body, and sends no header. */
const RETRY_DELAY = /"retryDelay":\s*"([\d.]+)s"/;
const PASSING_TROUBLE = /server_error|overloaded|rate_limit|unavailable/i;
const CONTEXT_OVERFLOW =
  /context[_ ]?(length|window|size)[_ ]?(has been )?exceed|exceed.{0,40}context|maximum (context|model) length|(prompt|input) is too long|input token count.{0,20}exceeds/i;

/** How a LiteLLM proxy with no database answers any key but its master key. */
const NO_KEY_DATABASE = /no_db_connection|No connected db/;

const HINTS = new Map([
  [401, "Check the binding's api_key."],
  [403, "Check that the binding's api_key may use this model."],
  [404, "Check the binding's base_url and model; with Ollama, pull the model first."],
]);

/**
 * `transient` is tried again. `busy`, `spent` and `blocked` go straight to the next binding. The rest end the call: a
 * wrong key or a bad request needs mending, and a fallback would hide it.
 */
export type ErrorKind = "transient" | "busy" | "spent" | "blocked" | "refused" | "invalid" | "overflow";

/** Why one attempt failed. The message follows the name of the binding: "answered 503". */
export class AttemptError extends Error {
  override readonly name = "AttemptError";
  readonly kind: ErrorKind;
  readonly hint: string;
  /** The server's own words, which are not yet safe to show. */
  readonly said: string;
  readonly status: number | undefined;
  readonly retryAfterMs: number;

  constructor(
    kind: ErrorKind,
    message: string,
    hint: string,
    more: { said?: string; status?: number; retryAfterMs?: number } = {},
  ) {
    super(message);
    this.kind = kind;
    this.hint = hint;
    this.said = more.said ?? "";
    this.status = more.status;
    this.retryAfterMs = more.retryAfterMs ?? 0;
  }

  describe(secrets: readonly string[]): string {
    const quote = quotable(this.said, secrets);
    return `${this.message}${quote && `: "${quote}"`}. ${this.hint}`;
  }
}

export function invalidReply(what: string, said?: string): AttemptError {
  return new AttemptError("invalid", `sent ${what}`, "Check that base_url is an OpenAI-compatible API.", { said });
}

export function oversizedReply(what: string): AttemptError {
  return new AttemptError("invalid", `sent ${what}`, "Set max_tokens in the binding's parameters.");
}

/** The server gave up on a reply that it had begun. Nothing was wrong with the request, so it is tried again. */
export function brokenReply(how: string): AttemptError {
  return new AttemptError(
    "transient",
    `broke off its reply: ${how}`,
    "See the server's log, or add a fallback binding.",
  );
}

export function errorOfStatus(status: number, headers: HttpResponse["headers"], body: string): AttemptError {
  const said = errorText(body);
  const waitMs = retryAfterMs(headers["retry-after"] ?? RETRY_DELAY.exec(body)?.[1]);
  const error = (kind: ErrorKind, hint: string) =>
    new AttemptError(kind, `answered ${status}`, hint, { said, status, retryAfterMs: waitMs });
  if (status < 400) return error("refused", "Redirects are not followed: put the final address in base_url.");
  if (status === 402 || SPENT_BUDGET.test(said)) {
    return error("spent", "Raise the key's quota or budget, or add a fallback binding.");
  }
  if (status === 413) return error("overflow", "Send less, or raise the server's limit on the size of a request.");
  if (status !== 429 && CONTEXT_OVERFLOW.test(said)) {
    return error("overflow", "Shorten the input, or give the binding context_tokens and on_overflow: trim.");
  }
  if (status === 400 && NO_KEY_DATABASE.test(said)) {
    return error("refused", "Check the binding's api_key: a LiteLLM proxy with no database takes only its master key.");
  }
  if (!isTransientStatus(status)) {
    return error("refused", HINTS.get(status) ?? "Check the binding's model and parameters, and that it takes tools.");
  }
  return waitMs > MAX_RETRY_AFTER_MS
    ? error("busy", `It asks for a wait of ${Math.ceil(waitMs / 1000)} s; try then, or add a fallback binding.`)
    : error("transient", "Try again later, or add a fallback binding.");
}

/** An error in a 200. Gateways and streams send their status before they fail, so the error's own code stands in for it. */
export function errorInBody(body: Json, isStreamed: boolean): AttemptError {
  const said = errorText(body);
  const status = statusIn(body) ?? (isStreamed || PASSING_TROUBLE.test(said) ? 502 : 400);
  const { kind, hint } = errorOfStatus(status, {}, said);
  const message = "sent an error in place of a reply";
  return kind === "refused"
    ? new AttemptError("invalid", message, "See the server's log.", { said, status })
    : new AttemptError(kind, message, hint, { said, status });
}

function statusIn(body: Json): number | undefined {
  const error = isJsonObject(body) && isJsonObject(body.error) ? body.error : body;
  const code = isJsonObject(error) ? error.code : undefined;
  const status = typeof code === "string" || typeof code === "number" ? Number(code) : 0;
  return status >= 400 && status < 600 ? status : undefined;
}

function isTransientStatus(status: number): boolean {
  return status === 408 || status === 429 || status >= 500;
}

function errorText(body: Json): string {
  return [...new Set(wordsIn(body, MAX_WRAPPINGS))].join(", ");
}

/** Servers nest the reason under one of several names, put it in a list, or pass on another's JSON as a string. */
function wordsIn(value: Json | undefined, depth: number): string[] {
  if (depth === 0) return [];
  if (Array.isArray(value)) return value.flatMap((item) => wordsIn(item, depth - 1));
  if (isJsonObject(value)) return WORDED_MEMBERS.flatMap((name) => wordsIn(value[name], depth - 1));
  if (typeof value !== "string" || /^\d*$/.test(value)) return [];
  const inner = /^\s*[[{]/.test(value) ? wordsIn(parseJson(value), depth - 1) : [];
  return inner.length > 0 ? inner : [value];
}

/** Masks before it cuts, since half a secret would no longer be recognised. A server may quote an attachment too. */
function quotable(said: string, secrets: readonly string[]): string {
  const masked = secrets
    .filter((secret) => secret.length >= SHORTEST_MASKED_SECRET)
    .sort((a, b) => b.length - a.length)
    .reduce((text, secret) => text.replaceAll(secret, "[redacted]"), said.replace(BASE64_DATA, ";base64,…"));
  const shown = masked
    .slice(0, MAX_QUOTE_CHARS)
    .replace(/\?[^\s"']+/g, "?…")
    .replace(/[\s\p{Control}\p{Surrogate}]+/gu, " ");
  return shown.trim() + (masked.length > MAX_QUOTE_CHARS ? "…" : "");
}
