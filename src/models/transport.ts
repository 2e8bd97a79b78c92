import type { Readable } from "node:stream";
import { markNumbers, parseExact } from "../contract/exact-numbers.ts";
import { isJsonObject, type Json } from "../contract/json.ts";
import { merge } from "../contract/merge.ts";
import { type HttpClient, type HttpRequest, type HttpResponse, OutboundError } from "../outbound/http.ts";
import type { Endpoint } from "./bindings.ts";
import { AttemptError, brokenReply, errorInBody, errorOfStatus, invalidReply, oversizedReply } from "./errors.ts";
import { MAX_REPLY_SIZE } from "./normaliser.ts";
import { type Api, callPackage, type Send } from "./openai-package.ts";

const MAX_ERROR_BYTES = 16 * 1024;
/** Each token comes wrapped in some 250 bytes, so this is room for about 250,000 of them. */
const MAX_STREAM_BYTES = 64 * 1024 * 1024;
const END_OF_EVENT = Buffer.from("\n\n");
/** A blank line, or what may be the rest of one that began in the piece before. */
const MAY_END_AN_EVENT = /^[\r\n]|\n\r?\n|\r\r/;
/** A few servers send arguments as an object, whose numbers `JSON.parse` would round. */
const ARGUMENTS_AS_OBJECT = /"arguments"\s*:\s*\{/;

/** Where and how one attempt is sent. */
export interface Route extends Pick<HttpRequest, "headers" | "localOnly" | "signal"> {
  http: HttpClient;
  endpoint: Endpoint;
}

export type RawReply = { headers: HttpResponse["headers"] } & ({ body: Json } | { events: AsyncIterable<Json> });

/** Sends one request through `@langchain/openai`. Rejects with an `AttemptError` or an `OutboundError`. */
export async function exchange(route: Route, api: Api, body: Buffer, asksForStream: boolean): Promise<RawReply> {
  const url = api === "chat" ? route.endpoint.chatUrl : route.endpoint.responsesUrl;
  let response: HttpResponse | undefined;
  let isStreamed = asksForStream;
  let text = "";
  // The package rewraps what `fetch` throws, and loses some causes on the way.
  let thrown: unknown;

  const send: Send = async (encoded) => {
    try {
      response ??= await post(route, url, encoded);
      if (isEventStream(response, asksForStream) !== isStreamed) throw new Error("the reply is in the other form");
      if (isStreamed) return { body: eventBytes(response.body) };
      text = await readText(response);
      const parse = ARGUMENTS_AS_OBJECT.test(text) ? parseExact : JSON.parse;
      return { json: async () => parse(text.trim()) };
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
  const headers = merge(route.headers ?? {}, endpoint.headers);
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

function isEventStream({ headers }: HttpResponse, asksForStream: boolean): boolean {
  const type = String(headers["content-type"]).toLowerCase();
  return type.includes("text/event-stream") || (asksForStream && !/json|html/.test(type) && !headers["content-length"]);
}

/** Bounds a stream, and passes it on in whole events: the package rescans an unfinished one for every piece of it. */
async function* eventBytes(body: Readable): AsyncGenerator<Buffer> {
  let held: Buffer[] = [];
  let size = 0;
  for await (const piece of body as AsyncIterable<Buffer>) {
    size += piece.length;
    if (size > MAX_STREAM_BYTES) throw oversizedReply(`a stream of over ${MAX_STREAM_BYTES} bytes`);
    if (!MAY_END_AN_EVENT.test(piece.toString("latin1"))) {
      held.push(piece);
      continue;
    }
    const end = Math.max(piece.lastIndexOf("\n"), piece.lastIndexOf("\r")) + 1;
    yield withExactArguments(Buffer.concat([...held, piece.subarray(0, end)]));
    held = [piece.subarray(end)];
  }
  // A last event may lack its blank line.
  yield withExactArguments(Buffer.concat([...held, END_OF_EVENT]));
}

/** The package reads each event with a plain `JSON.parse`, so long numbers are marked before it gets the lines. */
function withExactArguments(lines: Buffer): Buffer {
  if (!lines.includes('"arguments"')) return lines;
  const text = lines.toString();
  return ARGUMENTS_AS_OBJECT.test(text) ? Buffer.from(text.replace(/[^\r\n]+/g, markNumbers)) : lines;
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
