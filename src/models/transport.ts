import type { Readable } from "node:stream";
import { ChatOpenAICompletions, ChatOpenAIResponses, type ClientOptions } from "@langchain/openai";
import { parseExact } from "../contract/exact-numbers.ts";
import { isJsonObject, type Json } from "../contract/json.ts";
import { type HttpClient, type HttpRequest, type HttpResponse, OutboundError } from "../outbound/http.ts";
import type { Endpoint } from "./bindings.ts";
import { AttemptError, brokenReply, errorInBody, errorOfStatus, invalidReply, oversizedReply } from "./errors.ts";
import { MAX_REPLY_SIZE } from "./normaliser.ts";

const MAX_ERROR_BYTES = 16 * 1024;
/** Each token comes wrapped in some 250 bytes, so this is room for about 250,000 of them. */
const MAX_STREAM_BYTES = 64 * 1024 * 1024;
const END_OF_EVENT = Buffer.from("\n\n");
/** A blank line, or what may be the rest of one that began in the piece before. */
const MAY_END_AN_EVENT = /^[\r\n]|\n\r?\n|\r\r/;
/** A few servers send arguments as an object, whose numbers `JSON.parse` would round. */
const ARGUMENTS_AS_OBJECT = /"arguments"\s*:\s*\{/;

export type Api = "chat" | "responses";

/** Where and how one attempt is sent. */
export interface Route extends Pick<HttpRequest, "headers" | "localOnly" | "signal"> {
  http: HttpClient;
  endpoint: Endpoint;
}

export type RawReply = { headers: HttpResponse["headers"] } & ({ body: Json } | { events: AsyncIterable<Json> });

type Fetch = (init: RequestInit) => Promise<Response>;

/**
 * The package's own address and headers are never used, because it fills them from `OPENAI_*` variables that are meant
 * for one provider only. Each call brings the `fetch` that knows its binding and its run's mode.
 */
const configuration: ClientOptions = {
  baseURL: "http://binding.invalid",
  logLevel: "off",
  fetch: (_url, init) => (init as { send: Fetch }).send(init ?? {}),
};
const fields = { apiKey: "unused", maxRetries: 0, configuration };
const completions = new ChatOpenAICompletions(fields);
const responses = new ChatOpenAIResponses(fields);

/**
 * The body goes as a request option, already encoded. The package would otherwise serialise the whole history on every
 * turn, and under a `json_schema` would throw away any reply that does not parse.
 */
function callPackage(api: Api, body: Buffer, isStreamed: boolean, send: Fetch): Promise<unknown> {
  const options = { body, fetchOptions: { send } as ClientOptions["fetchOptions"] };
  // The overloads differ only in the type of the result, which is not trusted here.
  const request = { model: "", stream: isStreamed as false };
  return api === "chat"
    ? completions.completionWithRetry({ ...request, messages: [] }, options)
    : responses.completionWithRetry(request, options);
}

/** Sends one request through `@langchain/openai`. Rejects with an `AttemptError` or an `OutboundError`. */
export async function exchange(route: Route, api: Api, body: Buffer, asksForStream: boolean): Promise<RawReply> {
  const url = api === "chat" ? route.endpoint.chatUrl : route.endpoint.responsesUrl;
  let response: HttpResponse | undefined;
  let isStreamed = asksForStream;
  let text = "";
  // The package rewraps what `fetch` throws, and loses some causes on the way.
  let thrown: unknown;

  const send: Fetch = async (init) => {
    try {
      response ??= await post(route, url, init.body as Buffer);
      if (isEventStream(response, asksForStream) !== isStreamed) throw new Error("the reply is in the other form");
      if (isStreamed) return new Response(eventBytes(response.body));
      text = await readText(response);
      return jsonResponse(text);
    } catch (error) {
      thrown = error;
      throw error;
    }
  };
  const read = async (): Promise<RawReply> => {
    try {
      const result = await callPackage(api, body, isStreamed, send);
      const headers = response?.headers ?? {};
      if (isStreamed) return { headers, events: eventsOf(result as AsyncIterable<Json>) };
      return { headers, body: result as Json };
    } catch (error) {
      if (response && isEventStream(response, asksForStream) !== isStreamed) {
        // Some servers ignore `stream`. The reply that has come is read in its own form, with no second request.
        [isStreamed, thrown] = [!isStreamed, undefined];
        return read();
      }
      throw (
        thrown ?? invalidReply(error instanceof SyntaxError ? "a reply that is not JSON" : "JSON of another API", text)
      );
    }
  };
  return read();
}

export async function post(route: Route, url: string, body: HttpRequest["body"]): Promise<HttpResponse> {
  const { http, endpoint, localOnly, signal } = route;
  const headers = { ...route.headers, ...endpoint.headers };
  const response = await http.request({ url, method: "POST", headers, body, localOnly, signal });
  if (response.status < 300) return response;
  // The status stands even if the body breaks off: a 400 must not pass for a dropped connection and be sent again.
  const { text } = await response.text(MAX_ERROR_BYTES).catch(() => ({ text: "" }));
  throw errorOfStatus(response.status, response.headers, text);
}

export async function readText(response: HttpResponse): Promise<string> {
  const { text, truncated } = await response.text(MAX_REPLY_SIZE);
  if (truncated) throw oversizedReply(`a reply of over ${MAX_REPLY_SIZE} bytes`);
  return text;
}

/** The text has been read already, and a web stream to carry it would only add to the cost of every call. */
function jsonResponse(text: string): Response {
  const parse = ARGUMENTS_AS_OBJECT.test(text) ? parseExact : JSON.parse;
  const response = new Response(null, { headers: { "content-type": "application/json" } });
  return Object.defineProperty(response, "json", { value: async () => parse(text.trim()) });
}

function isEventStream({ headers }: HttpResponse, asksForStream: boolean): boolean {
  const type = String(headers["content-type"]).toLowerCase();
  return type.includes("text/event-stream") || (asksForStream && !/json|html/.test(type) && !headers["content-length"]);
}

/** Bounds a stream, and passes it on in whole events: the package rescans an unfinished one for every piece of it. */
function eventBytes(body: Readable): ReadableStream<Uint8Array> {
  const pieces: AsyncIterator<Buffer> = body[Symbol.asyncIterator]();
  let size = 0;
  return new ReadableStream({
    async pull(controller) {
      const held: Buffer[] = [];
      for (let next = await pieces.next(); !next.done; next = await pieces.next()) {
        size += next.value.length;
        if (size > MAX_STREAM_BYTES) {
          body.destroy();
          throw oversizedReply(`a stream of over ${MAX_STREAM_BYTES} bytes`);
        }
        held.push(next.value);
        if (MAY_END_AN_EVENT.test(next.value.toString("latin1"))) return controller.enqueue(Buffer.concat(held));
      }
      // A last event may lack its blank line.
      controller.enqueue(Buffer.concat([...held, END_OF_EVENT]));
      controller.close();
    },
    cancel: () => void body.destroy(),
  });
}

async function* eventsOf(events: AsyncIterable<Json>): AsyncGenerator<Json> {
  try {
    yield* events;
  } catch (error) {
    if (error instanceof AttemptError || error instanceof OutboundError) throw error;
    // The package throws an event that has an `error`, and keeps that member.
    if (isJsonObject(error) && error.error) throw errorInBody({ error: error.error }, true);
    throw brokenReply(error instanceof SyntaxError ? "an event is not whole JSON" : "its stream is damaged");
  }
}
