import type { Readable } from "node:stream";
import { createParser } from "eventsource-parser";
import type { Json } from "../contract/json.ts";
import { type HttpResponse, OutboundError } from "../outbound/http.ts";
import { invalidReply, oversizedReply } from "./errors.ts";
import { MAX_REPLY_SIZE, Normaliser } from "./normaliser.ts";
import type { AnswerListener } from "./reasoning.ts";

/** Each token comes wrapped in some 250 bytes, so this is room for about 250,000 of them. */
const MAX_STREAM_BYTES = 64 * 1024 * 1024;

export async function readJson(response: HttpResponse): Promise<Json> {
  const { text, truncated } = await response.text(MAX_REPLY_SIZE);
  if (truncated) throw oversizedReply(`a reply of over ${MAX_REPLY_SIZE} bytes`);
  return parseReply(text.replace(/^\ufeff/, ""));
}

/** Goes by what came rather than by what was asked for: some servers ignore `stream`. */
export async function readChat(
  response: HttpResponse,
  askedForStream: boolean,
  listener: AnswerListener,
): Promise<Normaliser> {
  const type = String(response.headers["content-type"]).toLowerCase();
  if (type.includes("text/event-stream") || (askedForStream && !/json|html/.test(type))) {
    return readStream(response.body, listener);
  }
  const normaliser = new Normaliser(false);
  normaliser.add(await readJson(response));
  return normaliser;
}

async function readStream(body: Readable, listener: AnswerListener): Promise<Normaliser> {
  const normaliser = new Normaliser(true, listener);
  const events: string[] = [];
  const parser = createParser({ onEvent: ({ data }) => events.push(data.trim()) });
  for await (const text of textOf(body)) {
    parser.feed(text);
    for (const data of events.splice(0)) {
      if (data === "[DONE]") return normaliser;
      if (data !== "") normaliser.add(parseReply(data));
    }
  }
  // A last event may lack its blank line. If it is only half there, the missing finish reason tells.
  parser.feed("\n\n");
  const last = parseOrUndefined(events[0] ?? "");
  if (last !== undefined) normaliser.add(last);
  return normaliser;
}

async function* textOf(body: Readable): AsyncGenerator<string> {
  const decoder = new TextDecoder();
  let size = 0;
  try {
    for await (const chunk of body) {
      size += chunk.length;
      if (size > MAX_STREAM_BYTES) break;
      yield decoder.decode(chunk, { stream: true });
    }
  } catch (error) {
    throw error instanceof OutboundError ? error : invalidReply("a compressed stream that is damaged");
  }
  if (size > MAX_STREAM_BYTES) throw oversizedReply(`a stream of over ${MAX_STREAM_BYTES} bytes`);
}

function parseReply(text: string): Json {
  const value = parseOrUndefined(text);
  if (value === undefined) throw invalidReply("a reply that is not JSON", text);
  return value;
}

/** At any depth: arguments that are nested too deep spoil their own call, not the whole reply. */
function parseOrUndefined(text: string): Json | undefined {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}
