import { isJsonObject } from "../contract/json.ts";
import type { HttpClient, HttpRequest, HttpResponse } from "../outbound/http.ts";
import type { Endpoint } from "./bindings.ts";
import { fitToWindow } from "./context-window.ts";
import { AttemptError, errorInBody, errorOfStatus, invalidReply } from "./errors.ts";
import type { ChatResult } from "./models.ts";
import { readChat, readJson } from "./read-reply.ts";
import type { AnswerListener } from "./reasoning.ts";
import { chatBody, type Prompt, wireJson } from "./request-body.ts";
import { estimateText } from "./tokens.ts";
import { usageOf } from "./usage.ts";

const MAX_ERROR_BYTES = 16 * 1024;

/** Where and how one attempt is sent. */
export interface Route extends Pick<HttpRequest, "headers" | "localOnly" | "signal"> {
  http: HttpClient;
  endpoint: Endpoint;
}

export async function requestChat(
  route: Route,
  whole: Prompt,
  stream: boolean,
  listener: AnswerListener,
): Promise<Omit<ChatResult, "attempts">> {
  const { binding, origin, locality, chatUrl } = route.endpoint;
  const prompt = { ...whole, messages: fitToWindow(binding, whole) };
  const response = await post(route, chatUrl, chatBody(binding, prompt, stream));
  const completion = (await readChat(response, stream, listener)).finish(prompt.tools.map(({ name }) => name));
  return {
    reply: completion.reply,
    usage: usageOf(binding, prompt, completion, response.headers),
    binding: { model: binding.model, origin, locality, ...(completion.model && { response_model: completion.model }) },
    sent: prompt.messages,
  };
}

export async function requestEmbedding(route: Route, text: string): Promise<number[]> {
  const { binding, embeddingsUrl } = route.endpoint;
  if (binding.context_tokens !== undefined && estimateText(text) > binding.context_tokens) {
    const cause = `was not called: the text is over its context_tokens of ${binding.context_tokens}`;
    throw new AttemptError("overflow", cause, "Shorten the text.");
  }
  const request = wireJson({ ...binding.parameters, model: binding.model, input: text, encoding_format: "float" });
  const body = await readJson(await post(route, embeddingsUrl, request));
  if (isJsonObject(body) && body.error) throw errorInBody(body, false);
  const first = isJsonObject(body) && Array.isArray(body.data) ? body.data[0] : undefined;
  const vector = isJsonObject(first) ? first.embedding : undefined;
  if (Array.isArray(vector) && vector.length > 0 && vector.every(isFiniteNumber)) return vector;
  throw invalidReply("a reply with no embedding");
}

function isFiniteNumber(value: unknown): value is number {
  return Number.isFinite(value);
}

async function post(route: Route, url: string, body: HttpRequest["body"]): Promise<HttpResponse> {
  const { http, endpoint, localOnly, signal } = route;
  const headers = { ...route.headers, ...endpoint.headers };
  const response = await http.request({ url, method: "POST", headers, body, localOnly, signal });
  if (response.status < 300) return response;
  // The status stands even if the body breaks off: a 400 must not pass for a dropped connection and be sent again.
  const { text } = await response.text(MAX_ERROR_BYTES).catch(() => ({ text: "" }));
  throw errorOfStatus(response.status, response.headers, text);
}
