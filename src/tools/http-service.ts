import type { ZodType } from "zod";
import { ConfigurationError } from "../contract/errors.ts";
import { parseJson } from "../contract/json.ts";
import { merge } from "../contract/merge.ts";
import type { HttpClient, HttpResponse } from "../outbound/http.ts";
import { everythingMustBeLocal } from "../policy/modes.ts";
import type { AttemptRules } from "./attempt.ts";
import { MAX_ERROR_BODY_BYTES, ToolError } from "./outcome.ts";
import { decodedBody, readableBody } from "./reply-text.ts";
import type { ToolContext } from "./tool.ts";

/** The most that is read of a reply which must be parsed whole before it can be cut. */
export const MAX_REPLY_BYTES = 32 * 1024 * 1024;

/** These client errors (a time-out, a failed dependency, a closed request) can come after the work has begun. */
const GAVE_UP_MIDWAY = new Set([408, 424, 499]);

/** A service that a tool speaks to over HTTP. */
export interface HttpService extends AttemptRules {
  http: HttpClient;
  /** With names in lower case. */
  headers: Record<string, string>;
  /** What to do about a refusal, where this kind of service has a usual cause for it. */
  hint(status: number, errorBody: string): string | undefined;
}

export interface Question {
  url: string;
  method: string;
  headers?: Record<string, string>;
  body?: string;
}

/** A 401. The service has not acted, so the request may be sent again with other credentials. */
export class Unauthorized extends ToolError {
  constructor(message: string) {
    super("failed", message);
  }
}

export function lowerCased(headers: Record<string, string>): Record<string, string> {
  return Object.fromEntries(Object.entries(headers).map(([name, value]) => [name.toLowerCase(), value]));
}

export function webAddress(text: string): URL {
  if (/^https?:\/\//i.test(text) && URL.canParse(text)) return new URL(text);
  throw new ConfigurationError("its url must be an http:// or https:// address");
}

/** `path` under the base URL's own path, keeping its query. */
export function urlUnder(base: string, path: string): URL {
  const url = webAddress(base);
  url.pathname = url.pathname.replace(/\/+$/, "") + path;
  return url;
}

/** Resolves only with a 2xx, or a status that is `expected`. */
export async function ask(
  service: HttpService,
  context: ToolContext,
  question: Question,
  expected: readonly number[] = [],
): Promise<HttpResponse> {
  const response = await service.http.request(
    merge(question, {
      headers: merge(service.headers, { ...lowerCased(context.headers), ...question.headers }),
      localOnly: everythingMustBeLocal(context.mode),
      signal: context.signal,
    }),
  );
  const { status } = response;
  if ((status >= 200 && status < 300) || expected.includes(status)) return response;
  throw statusError(service, question.method, status, await errorBodyOf(response));
}

export function statusError(
  from: Pick<HttpService, "subject" | "hint">,
  method: string,
  status: number,
  errorBody: string,
): ToolError {
  const hint = from.hint(status, errorBody) ?? usualHint(status);
  const sentences = [`${from.subject} answered HTTP ${status}.`, hint, errorBody && `It said: ${errorBody}`];
  const message = sentences.filter(Boolean).join(" ");
  return status === 401 ? new Unauthorized(message) : new ToolError(meaningOf(method, status), message);
}

function meaningOf(method: string, status: number) {
  // A 303 says that the request was dealt with and its result is elsewhere.
  if (status >= 500 || (status === 303 && method !== "GET")) return "cut_off";
  // Many servers act on a request and then redirect, as they would for a browser's form.
  return status < 400 || GAVE_UP_MIDWAY.has(status) ? "may_have_acted" : "failed";
}

export async function replyIn<Reply>(
  service: HttpService,
  response: HttpResponse,
  schema: ZodType<Reply>,
): Promise<Reply> {
  const { text, truncated } = await decodedBody(response, MAX_REPLY_BYTES);
  if (truncated) {
    throw new ToolError("may_have_acted", `${service.subject} sent over ${MAX_REPLY_BYTES} bytes. Lower its limit.`);
  }
  const reply = schema.safeParse(parseJson(text));
  if (reply.success) return reply.data;
  throw new ToolError(
    "may_have_acted",
    `${service.subject} did not answer with the JSON of its API. Check that its url is not a login page or proxy.`,
  );
}

async function errorBodyOf(response: HttpResponse): Promise<string> {
  // A redirect's body repeats the target, query and all.
  if (response.status < 400) {
    response.body.destroy();
    return "";
  }
  // The status already settles the outcome, so a body that breaks off changes nothing.
  return (await readableBody(response, MAX_ERROR_BODY_BYTES).catch(() => "")).trim();
}

function usualHint(status: number): string | undefined {
  if (status < 400) return "Redirects are never followed: set its url to the final address.";
  if (status === 401 || status === 403) return "Check its credentials in the registry.";
  if (status === 429) return "It is limiting requests: try again later.";
  return status >= 500 ? "The error is on its side: check its logs." : undefined;
}
