import { isJsonObject, type Json, parseJson } from "../contract/json.ts";
import type { HttpResponse } from "../outbound/http.ts";

/** The longest `Retry-After` that is waited out. */
const MAX_RETRY_AFTER_MS = 10_000;
const MAX_QUOTE_CHARS = 300;
const SHORTEST_MASKED_SECRET = 4;

const SPENT_BUDGET = /budget_exceeded|budget has been exceeded|exceeded ?budget|insufficient_quota/i;
const SPENT_QUOTA = /(?<![a-z])(quota|budget|credits?)(?![a-z])/i;
const CONTEXT_OVERFLOW =
  /context[_ ]?(length|window|size)[_ ]?(has been )?exceed|exceed.{0,40}context|maximum (context|model) length|(prompt|input) is too long/i;

/** How a LiteLLM proxy with no database answers any key but its master key. */
const NO_KEY_DATABASE = /no_db_connection|No connected db/;

const HINTS = new Map([
  [401, "Check the binding's api_key."],
  [403, "Check that the binding's api_key may use this model."],
  [404, "Check the binding's base_url and model; with Ollama, pull the model first."],
  [413, "Send less, or raise the server's limit on the size of a request."],
]);

/**
 * `transient` is tried again. `busy`, `spent` and `blocked` go straight to the next binding. The rest end the call: a
 * wrong key or a bad request needs mending, and a fallback would hide it.
 */
export type ErrorKind = "transient" | "busy" | "spent" | "blocked" | "refused" | "invalid" | "overflow";

/** Why one attempt failed. The message follows the name of the binding: "answered 503". */
export class AttemptError extends Error {
  override readonly name = "AttemptFault";
  readonly kind: ErrorKind;
  readonly hint: string;
  /** The server's own words, which are not yet safe to show. */
  readonly said: string;
  readonly retryAfterMs: number;

  constructor(kind: ErrorKind, message: string, hint: string, more: { said?: string; retryAfterMs?: number } = {}) {
    super(message);
    this.kind = kind;
    this.hint = hint;
    this.said = more.said ?? "";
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

export function errorOfStatus(status: number, headers: HttpResponse["headers"], body: string): AttemptError {
  const said = errorText(parseJson(body) ?? body);
  const retryAfterMs = retryAfterOf(headers["retry-after"]);
  const error = (kind: ErrorKind, hint: string) =>
    new AttemptError(kind, `answered ${status}`, hint, { said, retryAfterMs });
  if (status < 400) return error("refused", "Redirects are not followed: put the final address in base_url.");
  if (status === 402 || SPENT_BUDGET.test(said) || (status === 429 && SPENT_QUOTA.test(said))) {
    return error("spent", "Raise the key's quota or budget, or add a fallback binding.");
  }
  if (status !== 429 && CONTEXT_OVERFLOW.test(said)) {
    return error("overflow", "Shorten the input, or give the binding context_tokens and on_overflow: trim.");
  }
  if (status === 400 && NO_KEY_DATABASE.test(said)) {
    return error("refused", "Check the binding's api_key: a LiteLLM proxy with no database takes only its master key.");
  }
  if (!isTransientStatus(status)) {
    return error("refused", HINTS.get(status) ?? "Check the binding's model and parameters, and that it takes tools.");
  }
  return retryAfterMs > MAX_RETRY_AFTER_MS
    ? error("busy", `It asks for a wait of ${Math.ceil(retryAfterMs / 1000)} s; try then, or add a fallback binding.`)
    : error("transient", "Try again later, or add a fallback binding.");
}

/** An error in a 200. A stream has sent its status before it fails, so there the error's own code stands in for one. */
export function errorInBody(body: Json, isStreamed: boolean): AttemptError {
  const error = isJsonObject(body) && isJsonObject(body.error) ? body.error : body;
  const code = isJsonObject(error) ? error.code : undefined;
  const status = typeof code === "string" || typeof code === "number" ? Number(code) : 0;
  const said = errorText(body);
  const { kind, hint } = errorOfStatus(isStreamed && isTransientStatus(status) ? status : 400, {}, said);
  const message = "sent an error in place of a reply";
  return kind === "refused"
    ? new AttemptError("invalid", message, "See the server's log.", { said })
    : new AttemptError(kind, message, hint, { said });
}

function isTransientStatus(status: number): boolean {
  return status === 408 || status === 429 || status >= 500;
}

/** Servers nest their error under `error` or `detail`, or not at all. */
function errorText(body: Json): string {
  const error = isJsonObject(body) ? body.error || body.detail || body : body;
  const parts = isJsonObject(error) ? [error.message, error.type, error.code] : [error].flat();
  const texts = parts.map((part) => (isJsonObject(part) ? part.msg : part));
  return [...new Set(texts.filter((text) => typeof text === "string" && !/^\d*$/.test(text)))].join(", ");
}

function retryAfterOf(header: string | string[] | undefined): number {
  const text = String([header].flat()[0] ?? "");
  const milliseconds = /^\d+(\.\d+)?$/.test(text) ? Number(text) * 1000 : Date.parse(text) - Date.now();
  return Number.isNaN(milliseconds) ? 0 : milliseconds;
}

/** Masks before it cuts, since half a secret would no longer be recognised. */
function quotable(said: string, secrets: readonly string[]): string {
  const masked = secrets
    .filter((secret) => secret.length >= SHORTEST_MASKED_SECRET)
    .sort((a, b) => b.length - a.length)
    .reduce((text, secret) => text.replaceAll(secret, "[redacted]"), said);
  const shown = masked
    .slice(0, MAX_QUOTE_CHARS)
    .replace(/\?[^\s"']+/g, "?…")
    .replace(/[\s\p{Control}\p{Surrogate}]+/gu, " ");
  return shown.trim() + (masked.length > MAX_QUOTE_CHARS ? "…" : "");
}
