import type { IncomingHttpHeaders, ServerResponse } from "node:http";
import type { WireMessage } from "../../src/contract/chat.ts";
import { SCHEMA_STATEMENT } from "../../src/models/answer-format.ts";
import { type Body, DIALECTS, type Dialect, newToken, OLLAMA_WINDOW, plainError } from "./dialects.ts";
import {
  type Loopback,
  type LoopbackOptions,
  listenOnLoopback,
  type PlainReply,
  parseOrUndefined,
  type RawReply,
  respond,
  whenClosed,
} from "./loopback.ts";
import { errorInParts } from "./media-parts.ts";
import { answerAsResponse, errorInResponsesRequest, messagesOfInput } from "./responses-server.ts";

const FUNCTION_NAME = /^[a-zA-Z0-9_-]{1,64}$/;
const ROLES = ["system", "developer", "user", "assistant", "tool"];
const DEFAULT_USAGE = { prompt_tokens: 10, completion_tokens: 5, total_tokens: 15 };
const EMBEDDING_DIMENSIONS = 8;

export interface ModelRequest {
  path: string;
  body: Body;
  headers: IncomingHttpHeaders;
  /** Resolves once the reply has ended or the socket has closed. */
  closed: Promise<void>;
  /** Why the stand-in refused it, if it did. */
  refusal?: string;
  /** Marks what a dialect adds to its reply, such as reasoning or a signature. */
  token: string;
  /** For the Responses API, its items as chat messages. */
  messages: WireMessage[];
  /** The agent's prompt, without the runtime's statement of the answer's schema. */
  system: string;
  /** The text of the last user message, or the text to embed. */
  input: string;
  /** Assistant messages since the last user message. */
  turn: number;
  /** The contents of the tool messages since then. */
  toolResults: string[];
}

export interface Completion {
  content?: string | null;
  /** A string of arguments is sent as it is. */
  calls?: { name: string; arguments?: unknown; id?: string }[];
  finish_reason?: string | null;
  reasoning?: string;
  /** Null leaves it out. */
  usage?: Record<string, unknown> | null;
  headers?: Record<string, string>;
  /** The content, piece by piece. */
  chunks?: AsyncIterable<string> | Iterable<string>;
}

export type ModelReply = string | Completion | (PlainReply & { status: number }) | RawReply;
export type ModelScript = (request: ModelRequest) => ModelReply | Promise<ModelReply>;

export interface ModelServer extends Loopback {
  /** Refused ones too. */
  requests: ModelRequest[];
  script(script: ModelScript): void;
  /** The first request to arrive after this call. */
  nextRequest(): Promise<ModelRequest>;
}

/**
 * Stands in for an OpenAI-compatible server. Its `url` ends in /v1. Embeddings do not go through the script.
 * It speaks the common format, unless the model has the name of one of `DIALECTS`.
 */
export async function startModelServer(
  initial: ModelScript = () => "ok",
  options: LoopbackOptions = {},
): Promise<ModelServer> {
  let script = initial;
  const requests: ModelRequest[] = [];
  const waiters: ((request: ModelRequest) => void)[] = [];
  const issued = new Map<string, Set<string>>();
  const server = await listenOnLoopback(async ({ url: path = "", method, headers }, response, raw) => {
    const route = `${method} ${path.split("?")[0]}`;
    const body = parseOrUndefined(raw) ?? {};
    if (route === "GET /api/ps" && issued.has("ollama")) {
      return respond(response, { body: { models: [{ name: "ollama:latest", context_length: OLLAMA_WINDOW }] } });
    }
    if (route === "GET /v1/models") return respond(response, { body: { data: [{ id: "vllm", max_model_len: 8192 }] } });
    const isResponses = route === "POST /v1/responses";
    const conversation = conversationOf(isResponses ? { messages: messagesOfInput(body.input) } : body);
    const closed = whenClosed(response);
    const request: ModelRequest = { path, body, headers, closed, token: newToken(), ...conversation };
    requests.push(request);
    for (const waiter of waiters.splice(0)) waiter(request);
    if (route === "POST /v1/embeddings") return respond(response, embeddings(body));
    if (route !== "POST /v1/chat/completions" && !isResponses) {
      return respond(response, { status: 404, body: { detail: "Not Found" } });
    }
    const dialect: Dialect | undefined = DIALECTS[body.model];
    const tokens = issued.get(body.model) ?? new Set();
    issued.set(body.model, tokens);
    const error =
      errorInParts(request.messages, isResponses, body.model) ??
      (isResponses
        ? (errorInHistory(request.messages) ?? errorInResponsesRequest(body, tokens))
        : (errorInRequest(body) ?? errorInHistory(body.messages) ?? dialect?.refuses(body, tokens)));
    if (error) {
      request.refusal = error;
      return respond(response, (dialect?.error ?? plainError)(400, error));
    }
    if (dialect || isResponses) tokens.add(request.token);
    const scripted = await script(request);
    const reply = typeof scripted === "string" ? { content: scripted } : scripted;
    if ("raw" in reply) return reply.raw(response);
    if ("status" in reply) return respond(response, reply);
    if (isResponses) {
      const pieces = reply.content ? [reply.content] : [];
      for await (const piece of reply.chunks ?? []) pieces.push(piece);
      const isCutOff = reply.finish_reason === "length";
      return answerAsResponse(response, body, { token: request.token, pieces, calls: wireCalls(reply), isCutOff });
    }
    return (body.stream ? stream : complete)(response, body, reply, spokenIn(dialect, request.token, reply));
  }, options);
  return Object.assign(server, {
    url: `${server.url}/v1`,
    requests,
    nextRequest: () => new Promise<ModelRequest>((resolve) => waiters.push(resolve)),
    script(next: ModelScript) {
      script = next;
    },
  });
}

/** The vector that the stand-in gives for `text`. */
export function embeddingOf(text: string): number[] {
  const vector = new Array<number>(EMBEDDING_DIMENSIONS).fill(0);
  for (const byte of Buffer.from(text))
    vector[byte % EMBEDDING_DIMENSIONS] = (vector[byte % EMBEDDING_DIMENSIONS] ?? 0) + 1;
  return vector;
}

function conversationOf(body: Body) {
  const messages: WireMessage[] = Array.isArray(body.messages) ? body.messages : [];
  const lastUser = messages.findLastIndex(({ role }) => role === "user");
  const since = messages.slice(lastUser + 1);
  return {
    messages,
    system: messages
      .filter(({ role }) => role === "system")
      .map((message) => textOf(message).split(SCHEMA_STATEMENT)[0]?.replace(/\n\n$/, ""))
      .join("\n"),
    input: typeof body.input === "string" ? body.input : textOf(messages[lastUser]),
    turn: since.filter(({ role }) => role === "assistant").length,
    toolResults: since.filter(({ role }) => role === "tool").map(textOf),
  };
}

function textOf(message: WireMessage | undefined): string {
  const content = message?.content ?? "";
  return typeof content === "string" ? content : content.map((part) => part.text ?? "").join("");
}

function errorInRequest(body: Body): string | undefined {
  if (typeof body.model !== "string") return "model is required";
  if (!Array.isArray(body.messages) || body.messages.length === 0) return "messages must not be empty";
  if (body.tools?.length === 0) return "tools must not be an empty array";
  if (body.tool_choice !== undefined && !body.tools) return "tool_choice is only allowed when tools are specified";
  if (body.parallel_tool_calls !== undefined && !body.tools) return "parallel_tool_calls needs tools";
  if (body.stream_options && !body.stream) return "stream_options is only allowed when stream is true";
  const misnamed = body.tools?.find((tool: Body) => !FUNCTION_NAME.test(tool.function?.name ?? ""));
  return misnamed && `invalid function name in tools: ${misnamed.function?.name}`;
}

function errorInHistory(messages: WireMessage[]): string | undefined {
  const open = new Set<string | undefined>();
  for (const { role, content, tool_calls: calls, tool_call_id: answered } of messages) {
    if (!ROLES.includes(role)) return `invalid role: ${role}`;
    if (role === "tool" && !open.delete(answered)) return `the tool message ${answered} answers no call`;
    if (role !== "tool" && open.size > 0) break;
    if (calls?.length === 0) return "tool_calls must not be an empty array";
    if (!calls && (content === null || content === undefined)) return `a ${role} message needs content`;
    if (typeof content === "string" && /\p{Surrogate}/u.test(content)) return "surrogates not allowed";
    for (const { id, function: called } of calls ?? []) {
      if (!FUNCTION_NAME.test(called.name)) return `invalid function name in messages: ${called.name}`;
      if (parseOrUndefined(called.arguments) === undefined) return `the arguments of ${id} are not JSON`;
      if (open.has(id)) return `duplicate tool call id: ${id}`;
      open.add(id);
    }
  }
  return open.size > 0 ? `tool calls were left unanswered: ${[...open].join(", ")}` : undefined;
}

function embeddings({ model, input, encoding_format: format }: Body): PlainReply {
  const texts: unknown[] = [input].flat();
  if (!texts.every((text) => typeof text === "string" && text !== "")) return plainError(400, "input must be text");
  const data = texts.map((text, index) => {
    const vector = embeddingOf(String(text));
    const embedding = format === "base64" ? Buffer.from(new Float32Array(vector).buffer).toString("base64") : vector;
    return { object: "embedding", index, embedding };
  });
  return { body: { object: "list", model, data, usage: { prompt_tokens: 1, total_tokens: 1 } } };
}

/** Ids start again at `call_0` in every reply, as some real servers' do. */
function wireCalls({ calls = [] }: Completion) {
  return calls.map(({ name, arguments: given = {}, id }, index) => ({
    id: id ?? `call_${index}`,
    type: "function",
    function: { name, arguments: typeof given === "string" ? given : JSON.stringify(given) },
  }));
}

/** The calls of a reply, and what else its provider sends with them. */
function spokenIn(dialect: Dialect | undefined, token: string, reply: Completion) {
  const { message, deltas = [], firstCall } = (reply.calls?.length && dialect?.trimmings?.(token)) || {};
  const calls = wireCalls(reply).map((call, index) => ({
    ...call,
    ...(dialect && { id: dialect.callId(token, index) }),
    ...(index === 0 && firstCall),
  }));
  return { calls, message, deltas, system_fingerprint: dialect?.fingerprint };
}
type Spoken = ReturnType<typeof spokenIn>;

function finishReasonOf({ finish_reason: given, calls }: Completion): string | null {
  if (given !== undefined) return given;
  return calls?.length ? "tool_calls" : "stop";
}

function usageOf({ usage = DEFAULT_USAGE }: Completion) {
  return usage ?? undefined;
}

async function complete(response: ServerResponse, { model }: Body, reply: Completion, spoken: Spoken): Promise<void> {
  let content = reply.content ?? null;
  for await (const piece of reply.chunks ?? []) content = (content ?? "") + piece;
  const calls = spoken.calls.length > 0 ? spoken.calls : undefined;
  const message = {
    role: "assistant",
    content,
    reasoning_content: reply.reasoning,
    tool_calls: calls,
    ...spoken.message,
  };
  const choices = [{ index: 0, message, finish_reason: finishReasonOf(reply) }];
  const body = { id: "chatcmpl-1", object: "chat.completion", created: 0, model, choices, usage: usageOf(reply) };
  respond(response, { body: { ...body, system_fingerprint: spoken.system_fingerprint }, headers: reply.headers });
}

async function stream(response: ServerResponse, body: Body, reply: Completion, spoken: Spoken): Promise<void> {
  const { system_fingerprint } = spoken;
  const head = { id: "chatcmpl-1", object: "chat.completion.chunk", created: 0, model: body.model, system_fingerprint };
  const send = (members: object) => response.write(`data: ${JSON.stringify({ ...head, ...members })}\n\n`);
  const sendDelta = (delta: object, finish_reason: string | null = null) =>
    send({ choices: [{ index: 0, delta, finish_reason }] });
  response.writeHead(200, { "content-type": "text/event-stream", ...reply.headers });
  sendDelta({ role: "assistant", content: "" });
  for (const delta of spoken.deltas) sendDelta(delta);
  if (reply.reasoning) sendDelta({ reasoning_content: reply.reasoning });
  if (reply.content) sendDelta({ content: reply.content });
  for await (const content of reply.chunks ?? []) {
    if (response.destroyed) return;
    if (!sendDelta({ content })) await new Promise(setImmediate);
  }
  for (const [index, call] of spoken.calls.entries()) {
    const { name, arguments: text } = call.function;
    const half = Math.floor(text.length / 2);
    sendDelta({ tool_calls: [{ index, ...call, function: { name, arguments: text.slice(0, half) } }] });
    sendDelta({ tool_calls: [{ index, function: { arguments: text.slice(half) } }] });
  }
  sendDelta({}, finishReasonOf(reply));
  // Mistral sends the usage unasked, and takes no `stream_options`.
  const wantsUsage = body.stream_options?.include_usage || body.model === "mistral";
  if (wantsUsage && usageOf(reply)) send({ choices: [], usage: usageOf(reply) });
  response.end("data: [DONE]\n\n");
}
