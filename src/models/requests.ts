import type { WireMessage } from "../contract/chat.ts";
import { mapExactNumbers } from "../contract/exact-numbers.ts";
import { isJsonObject, parseJson } from "../contract/json.ts";
import { withAttachmentData, withAttachmentHint } from "./attachment-parts.ts";
import { type Endpoint, isCloudTagged } from "./bindings.ts";
import { cutByServer, fitToWindow, windowOf } from "./context-window.ts";
import { AttemptError, errorInBody, invalidReply } from "./errors.ts";
import type { ChatResult } from "./models.ts";
import { type Completion, Normaliser } from "./normaliser.ts";
import { apiOf, type Prompt, prepare, providerKey } from "./prepare.ts";
import { type Quirk, quirkShownBy, quirksKnownOf, renamed } from "./quirks.ts";
import type { AnswerListener } from "./reasoning.ts";
import { chatBody, type Outgoing, wireJson } from "./request-body.ts";
import { chunkOf, eventTranslator, responsesBody } from "./responses-api.ts";
import { askOllama, askOtherServer, mayBeOllama, OLLAMA_FINGERPRINT } from "./server-window.ts";
import { estimatePrompt, estimateText } from "./tokens.ts";
import { exchange, post, type RawReply, type Route, readText } from "./transport.ts";
import { usageOf } from "./usage.ts";

/** A server may be restarted with another window. */
const WINDOW_LIFETIME_MS = 30_000;
const OLLAMA_DEFAULT_WINDOW = 4096;

/** What this process has learnt of the server behind one binding. */
export interface ServerTraits {
  quirks: Set<Quirk>;
  isOllama: boolean;
  /** Its window in tokens, if it states one, and when it was asked. */
  window: { tokens: number | undefined; askedAt: number } | undefined;
}

type Answered = Omit<ChatResult, "attempts">;

export function unknownServer(endpoint: Endpoint): ServerTraits {
  return { quirks: quirksKnownOf(endpoint), isOllama: false, window: undefined };
}

/** One attempt. A refusal that asks for a known change is sent again with it, once for each change. */
export async function requestChat(
  route: Route,
  server: ServerTraits,
  prompt: Prompt,
  isStreamed: boolean,
  listener: AnswerListener,
): Promise<Answered> {
  const quirks = new Set(server.quirks);
  const learnt: Quirk[] = [];
  for (;;) {
    try {
      const outgoing = prepare(route.endpoint, quirks, prompt, isStreamed);
      const answered = await requestWithinWindow(route, server, quirks, outgoing, listener);
      // A change is kept only once it has worked, so that one odd refusal cannot spoil later calls.
      for (const quirk of learnt) server.quirks.add(quirk);
      return isSameList(answered.sent, prompt.messages) ? { ...answered, sent: prompt.messages } : answered;
    } catch (error) {
      const shown = error instanceof AttemptError && quirkShownBy(error, route.endpoint.binding, quirks);
      if (!shown) throw prompt.attachments ? withAttachmentHint(error) : error;
      quirks.add(shown.quirk);
      if (!shown.isForOneCall) learnt.push(shown.quirk);
    }
  }
}

/** Asks only a server that may cut a prompt in silence, or whose window is needed for trimming. */
async function learnWindow(route: Route, server: ServerTraits): Promise<void> {
  if (server.window && Date.now() - server.window.askedAt < WINDOW_LIFETIME_MS) return;
  const { on_overflow, context_tokens } = route.endpoint.binding;
  const isNeeded = on_overflow === "trim" && context_tokens === undefined;
  if (isNeeded || server.isOllama || mayBeOllama(route.endpoint)) await askWindow(route, server, isNeeded);
}

export async function askWindow(route: Route, server: ServerTraits, ofAnyServer: boolean): Promise<void> {
  const ollama = await askOllama(route);
  if (ollama) server.isOllama = true;
  const tokens = ollama || !ofAnyServer ? ollama?.tokens : await askOtherServer(route);
  server.window = { tokens, askedAt: Date.now() };
}

async function requestWithinWindow(
  route: Route,
  server: ServerTraits,
  quirks: ReadonlySet<Quirk>,
  whole: Outgoing,
  listener: AnswerListener,
): Promise<Answered> {
  const { binding, origin, locality } = route.endpoint;
  await learnWindow(route, server);
  const wasKnownAsOllama = server.isOllama;
  const fitting = () => fitToWindow(binding, whole, windowOf(binding, server.window?.tokens));
  // Ollama ignores `max_completion_tokens`.
  const parameters = server.isOllama
    ? renamed(whole.parameters, "max_completion_tokens", "max_tokens")
    : whole.parameters;
  const outgoing = { ...whole, messages: fitting(), parameters };
  const { completion, headers } = await send(route, quirks, outgoing, listener);

  if (!wasKnownAsOllama && completion.fingerprint === OLLAMA_FINGERPRINT && !isCloudTagged(binding)) {
    // Only the reply has shown what the server is. If the prompt did not fit, that reply was made from part of it.
    server.isOllama = true;
    await askWindow(route, server, false);
    if (fitting().length !== outgoing.messages.length) {
      listener.onRestart();
      return requestWithinWindow(route, server, quirks, whole, listener);
    }
  }
  const usage = usageOf(binding, outgoing, completion, headers);
  const ollamaWindow = server.isOllama ? server.window?.tokens : undefined;
  if (ollamaWindow && (usage.input_tokens ?? 0) >= ollamaWindow - 1) throw cutByServer(ollamaWindow);

  const warnings: ChatResult["warnings"] = [];
  if (outgoing.messages !== whole.messages) {
    const message = `older messages were left out to fit the context of ${binding.model}`;
    warnings.push({ code: "context_trimmed", message });
  }
  const isUnchecked = server.isOllama && !windowOf(binding, ollamaWindow);
  if (isUnchecked && estimatePrompt(outgoing) > OLLAMA_DEFAULT_WINDOW) {
    const message = `Ollama did not state the window of ${binding.model}, and may have cut the prompt. Set context_tokens.`;
    warnings.push({ code: "context_window_unknown", message });
  }
  const { reply, provider, model } = completion;
  // Only a reply with calls is found again, by those calls, and only such a turn is one that providers want back.
  const kept = reply.calls.length > 0 && { provider: { binding: providerKey(route.endpoint, quirks), ...provider } };
  const servedBy = { model: binding.model, origin, locality, ...(model && { response_model: model }) };
  const { stream: _stream, stream_options: _options, ...shown } = parameters;
  return { reply, ...kept, usage, binding: servedBy, sent: outgoing.messages, parameters: shown, warnings };
}

function bodyOf(outgoing: Outgoing, quirks: ReadonlySet<Quirk>): Buffer {
  const { messages, attachments } = outgoing;
  const whole = attachments ? { ...outgoing, messages: withAttachmentData(messages, attachments) } : outgoing;
  return apiOf(quirks) === "chat" ? chatBody(whole) : responsesBody(whole, !quirks.has("no_encrypted_reasoning"));
}

async function send(
  route: Route,
  quirks: ReadonlySet<Quirk>,
  outgoing: Outgoing,
  listener: AnswerListener,
): Promise<{ completion: Completion; headers: RawReply["headers"] }> {
  const api = apiOf(quirks);
  const raw = await exchange(route, api, bodyOf(outgoing, quirks), outgoing.parameters.stream === true);
  const normaliser = "events" in raw ? new Normaliser(true, listener) : new Normaliser(false);
  if ("events" in raw) {
    const translate = api === "chat" ? undefined : eventTranslator();
    for await (const event of raw.events) normaliser.add(translate?.(event) ?? event);
  } else normaliser.add(api === "chat" ? raw.body : chunkOf(raw.body));
  return { completion: normaliser.finish(outgoing.tools.map(({ name }) => name)), headers: raw.headers };
}

function isSameList(first: readonly WireMessage[], second: readonly WireMessage[]): boolean {
  return first.length === second.length && first.every((message, index) => message === second[index]);
}

export async function requestEmbedding(route: Route, text: string): Promise<number[]> {
  const { binding, embeddingsUrl } = route.endpoint;
  if (binding.context_tokens !== undefined && estimateText(text) > binding.context_tokens) {
    const cause = `was not called: the text is over its context_tokens of ${binding.context_tokens}`;
    throw new AttemptError("overflow", cause, "Shorten the text.");
  }
  const request = wireJson({ ...binding.parameters, model: binding.model, input: text, encoding_format: "float" });
  const reply = await readText(await post(route, embeddingsUrl, request));
  const body = parseJson(reply.trim());
  if (body === undefined) throw invalidReply("a reply that is not JSON", reply);
  if (isJsonObject(body) && body.error) throw errorInBody(body, false);
  const first = isJsonObject(body) && Array.isArray(body.data) ? body.data[0] : undefined;
  // Some servers write more digits than a double has, and an embedding loses nothing by rounding them.
  const vector = isJsonObject(first) ? mapExactNumbers(first.embedding, Number) : undefined;
  if (Array.isArray(vector) && vector.length > 0 && vector.every(isFiniteNumber)) return vector;
  throw invalidReply("a reply with no embedding");
}

function isFiniteNumber(value: unknown): value is number {
  return Number.isFinite(value);
}
