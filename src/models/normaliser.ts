import {
  isJsonObject,
  isNestedDeeperThan,
  type Json,
  type JsonObject,
  MAX_JSON_DEPTH,
  stringifyJson,
} from "../contract/json.ts";
import { isCallAsText } from "./answer-text.ts";
import { type RawCall, readCall } from "./calls.ts";
import { brokenReply, errorInBody, invalidReply, oversizedReply } from "./errors.ts";
import type { ChatReply, ProviderData } from "./models.ts";
import { addCallData, addMessageData } from "./provider-data.ts";
import { type AnswerListener, ReasoningSplitter } from "./reasoning.ts";

export const MAX_REPLY_SIZE = 8 * 1024 * 1024;
const MAX_CALLS_PER_REPLY = 1024;
const MAX_LABEL_CHARS = 200;
/** Mistral says `model_length`, and gateways pass on `max_tokens`. */
const CUT_OFF_REASONS = new Set(["length", "max_tokens", "model_length"]);
/** With these, vLLM, OpenRouter and DeepSeek say that they failed, not that the model said too much. */
const BROKEN_REASONS = new Set(["abort", "error", "insufficient_system_resource"]);

export interface Completion {
  reply: ChatReply;
  isStreamed: boolean;
  usage: JsonObject;
  model: string | undefined;
  /** The reply's `system_fingerprint`, by which Ollama can be told from other servers. */
  fingerprint: string | undefined;
  /** What the provider may want back with the calls of this reply. */
  provider: Omit<ProviderData, "binding">;
  /** The text, reasoning and arguments, for an estimate where the server reports no usage. */
  generatedText(): string;
}

type PartialCall = RawCall & { id: string; endsInBrace: boolean; data: JsonObject };

/** Builds a reply from a server's JSON. A whole body is read as a stream of one chunk, so the two cannot disagree. */
export class Normaliser {
  readonly #isStreamed: boolean;
  readonly #text: ReasoningSplitter;
  readonly #calls: PartialCall[] = [];
  readonly #callsByIndex = new Map<number, PartialCall>();
  readonly #messageData: JsonObject = {};
  #reasoning = "";
  #size = 0;
  #hasChoice = false;
  #isRefusal = false;
  #finishReason: string | null = null;
  #usage: JsonObject = {};
  #model: string | undefined;
  #fingerprint: string | undefined;

  constructor(isStreamed: boolean, listener?: AnswerListener) {
    this.#isStreamed = isStreamed;
    this.#text = new ReasoningSplitter(listener);
  }

  add(chunk: Json): void {
    // Gemini puts its error in a list.
    if (Array.isArray(chunk) && isJsonObject(chunk[0]) && chunk[0].error) throw errorInBody(chunk[0], this.#isStreamed);
    if (!isJsonObject(chunk)) throw invalidReply("JSON that is not an object");
    if (chunk.error || chunk.object === "error") throw errorInBody(chunk, this.#isStreamed);
    if (isJsonObject(chunk.usage)) this.#usage = chunk.usage;
    this.#model ??= labelOf(chunk.model);
    this.#fingerprint ??= labelOf(chunk.system_fingerprint);
    const choice = Array.isArray(chunk.choices) ? chunk.choices[0] : undefined;
    if (!isJsonObject(choice)) return;
    if (choice.error) throw errorInBody(choice, true);
    const reason = stringOf(choice.finish_reason).toLowerCase();
    if (BROKEN_REASONS.has(reason)) throw brokenReply(`its finish reason is ${reason}`);
    this.#finishReason = this.#isCutOff() ? this.#finishReason : (labelOf(choice.finish_reason) ?? this.#finishReason);
    const message = this.#isStreamed ? (choice.delta ?? choice.message) : choice.message;
    if (isJsonObject(message)) this.#addMessage(message);
  }

  finish(toolNames: readonly string[]): Completion {
    // A body that parses is whole, but only a finish reason shows that a stream is. Ollama sends no error if it crashes.
    if (this.#isStreamed && this.#finishReason === null) throw brokenReply("the stream ended with no finish reason");
    if (!this.#hasChoice) throw invalidReply("a reply with no message in its choices");
    this.#text.end();
    const content = this.#text.answer;
    const reasoning = (this.#reasoning + this.#text.reasoning).trim();
    const stop = this.#abnormalStop();
    const calls = this.#calls.map((call) => readCall(call, stop === undefined));
    const reply: ChatReply = { content, calls, finish_reason: this.#finishReason };
    if (reasoning) reply.reasoning = reasoning;
    const defect = calls.length === 0 && (stop ?? defectOfText(content, toolNames));
    if (defect) reply.defect = defect;
    const generatedText = () =>
      reasoning +
      content +
      this.#calls
        .map(
          ({ name, arguments: given }, index) =>
            name + (typeof given === "string" ? given : stringifyJson(calls[index]?.arguments)),
        )
        .join("");
    return {
      reply,
      isStreamed: this.#isStreamed,
      usage: this.#usage,
      model: this.#model,
      fingerprint: this.#fingerprint,
      provider: this.#providerData(),
      generatedText,
    };
  }

  #providerData(): Completion["provider"] {
    const calls = this.#calls.map(({ data }) => data);
    const provider = Object.keys(this.#messageData).length > 0 ? { message: this.#messageData, calls } : { calls };
    if (isNestedDeeperThan(provider, MAX_JSON_DEPTH)) throw invalidReply("reasoning data that is nested too deep");
    return provider;
  }

  #isCutOff(): boolean {
    return CUT_OFF_REASONS.has(this.#finishReason?.toLowerCase() ?? "");
  }

  #abnormalStop(): "cut_off" | "filtered" | undefined {
    if (this.#isRefusal || this.#finishReason === "content_filter") return "filtered";
    return this.#isCutOff() ? "cut_off" : undefined;
  }

  #addMessage(message: JsonObject): void {
    this.#hasChoice = true;
    // vLLM sends the same text under the first two names. The third is from the Responses API, and is not sent back.
    const { reasoning_content, reasoning, reasoning_summary } = message;
    this.#reasoning += this.#counted(stringOf(reasoning_content) || stringOf(reasoning) || stringOf(reasoning_summary));
    this.#text.push(this.#counted(contentOf(message.content)));
    this.#count(sizeOf(addMessageData(this.#messageData, message)));
    if (stringOf(message.refusal)) this.#isRefusal = true;
    const calls = message.tool_calls ?? [];
    if (!Array.isArray(calls)) throw invalidReply("tool_calls that are not a list");
    for (const call of calls) this.#addCall(call);
  }

  #addCall(piece: Json): void {
    if (!isJsonObject(piece)) throw invalidReply("a tool call that is not an object");
    const called = isJsonObject(piece.function) ? piece.function : {};
    const name = this.#counted(stringOf(called.name));
    const given = called.arguments ?? "";
    const call = this.#continuedCall(piece, name, given) ?? this.#newCall(piece);
    this.#count(sizeOf(addCallData(call.data, piece)));
    // Some servers repeat the name in every piece.
    if (name !== call.name) call.name += name;
    if (given === "") return;
    if (typeof given === "string" && typeof call.arguments === "string") call.arguments += this.#counted(given);
    else if (call.arguments === "") call.arguments = given;
    else throw invalidReply("a tool call with two sets of arguments");
    call.endsInBrace = typeof given !== "string" || given.endsWith("}");
    if (typeof given !== "string") this.#count(sizeOf(given));
  }

  /** Older Ollama gives every call index 0, and some gateways give none, so an index alone does not tell calls apart. */
  #continuedCall({ index, id }: JsonObject, name: string, given: Json): PartialCall | undefined {
    if (!this.#isStreamed) return undefined;
    const call = typeof index === "number" ? this.#callsByIndex.get(index) : this.#calls.at(-1);
    if (!call?.name || !name) return call;
    if (call.id && labelOf(id)) {
      // A new id on a piece that only brings the rest of the arguments must not leave a call with none.
      const bringsTheRest = name === call.name && !call.endsInBrace && given !== "";
      return labelOf(id) === call.id || bringsTheRest ? call : undefined;
    }
    const startsAnother =
      call.endsInBrace && (name !== call.name || typeof given !== "string" || given.startsWith("{"));
    return startsAnother ? undefined : call;
  }

  #newCall({ index, id }: JsonObject): PartialCall {
    if (this.#calls.length === MAX_CALLS_PER_REPLY) throw oversizedReply(`over ${MAX_CALLS_PER_REPLY} tool calls`);
    const call = { id: labelOf(id) ?? "", name: "", arguments: "", endsInBrace: false, data: {} };
    this.#calls.push(call);
    if (typeof index === "number") this.#callsByIndex.set(index, call);
    return call;
  }

  #counted(text: string): string {
    this.#count(text.length);
    return text;
  }

  #count(size: number): void {
    this.#size += size;
    if (this.#size > MAX_REPLY_SIZE) throw oversizedReply(`a reply of over ${MAX_REPLY_SIZE} characters`);
  }
}

/** Roughly its length as JSON. Not recursive, as the value's depth has not been checked yet. */
function sizeOf(value: Json): number {
  let size = 0;
  const unvisited = [value];
  for (let next = unvisited.pop(); next !== undefined; next = unvisited.pop()) {
    size += typeof next === "string" ? next.length : 1;
    if (typeof next !== "object" || next === null) continue;
    for (const [key, child] of Object.entries(next)) unvisited.push(key, child);
  }
  return size;
}

function defectOfText(content: string, toolNames: readonly string[]): ChatReply["defect"] {
  if (content.trim() === "") return "empty";
  return isCallAsText(content, toolNames) ? "call_as_text" : undefined;
}

function contentOf(content: Json | undefined): string {
  if (content === undefined || content === null || typeof content === "string") return content ?? "";
  if (!Array.isArray(content)) throw invalidReply("content that is not text");
  return content.map((part) => (isJsonObject(part) && part.type === "text" ? stringOf(part.text) : "")).join("");
}

function stringOf(value: Json | undefined): string {
  return typeof value === "string" ? value : "";
}

function labelOf(value: Json | undefined): string | undefined {
  return stringOf(value).slice(0, MAX_LABEL_CHARS) || undefined;
}
