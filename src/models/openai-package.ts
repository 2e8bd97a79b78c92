import { AsyncCaller } from "@langchain/core/utils/async_caller";
import { ChatOpenAICompletions, ChatOpenAIResponses, type ClientOptions, OpenAIClient } from "@langchain/openai";
import { merge } from "../contract/merge.ts";

// `@langchain/openai`, set up to spend nothing on what the runtime does itself: addresses, headers, time limits, retries.

export type Api = "chat" | "responses";

/** The package reads only this much of a `Response`. A real one, with its web stream, would add to the cost of every call. */
type ReplyBody = { body: AsyncIterable<Uint8Array> } | { json(): Promise<unknown> };

/** Each call brings the function that sends it, which knows its binding and its run's mode. */
export type Send = (body: Buffer) => Promise<ReplyBody>;

type Sendable = { body: Buffer; send: Send };

const BASE_URL = "http://binding.invalid";
const ACCEPTED = { ok: true, status: 200, headers: new Map([["content-type", "application/json"]]) };

async function sendOwn(_url: unknown, init: unknown): Promise<Response> {
  const { body, send } = init as Sendable;
  return merge(ACCEPTED, await send(body)) as unknown as Response;
}

/** The package's own address and headers are never used: it fills them from `OPENAI_*` variables, meant for one provider. */
class BindingClient extends OpenAIClient {
  override fetchWithTimeout = sendOwn;

  override async buildRequest({ body, fetchOptions }: Parameters<OpenAIClient["buildRequest"]>[0]) {
    const req = { body, ...fetchOptions } as unknown as Awaited<ReturnType<OpenAIClient["buildRequest"]>>["req"];
    return { req, url: BASE_URL, timeout: 0 };
  }
}

/** This caller has no queue and no retries, because `withRetries` decides on those. */
class SingleAttempt extends AsyncCaller {
  override callWithOptions: AsyncCaller["callWithOptions"] = (_options, callable, ...args) => callable(...args);
}

// With this `fetch`, a release of the package that made its own client would be slower, but would reach nothing else.
const configuration: ClientOptions = { baseURL: BASE_URL, logLevel: "off", fetch: sendOwn };
const fields = { apiKey: "unused", maxRetries: 0 };
const parts = { client: new BindingClient({ ...fields, ...configuration }), caller: new SingleAttempt({}) };
const completions = Object.assign(new ChatOpenAICompletions({ ...fields, configuration }), parts);
const responses = Object.assign(new ChatOpenAIResponses({ ...fields, configuration }), parts);

/**
 * The body goes as a request option, already encoded. The package would otherwise serialise the whole history on every
 * turn, and under a `json_schema` would throw away any reply that does not parse.
 */
export function callPackage(api: Api, body: Buffer, isStreamed: boolean, send: Send): Promise<unknown> {
  const options = { body, fetchOptions: { send } as ClientOptions["fetchOptions"] };
  // The overloads differ only in the type of the result, which is not trusted here.
  const stream = isStreamed as false;
  return api === "chat"
    ? completions.completionWithRetry({ model: "", stream, messages: [] }, options)
    : responses.completionWithRetry({ model: "", stream }, options);
}
