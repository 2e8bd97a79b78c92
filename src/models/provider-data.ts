import { hash } from "node:crypto";
import type { WireMessage, WireToolCall } from "../contract/chat.ts";
import { isJsonObject, type Json, type JsonObject } from "../contract/json.ts";
import type { CallOrigin } from "./models.ts";
import type { Quirk } from "./quirks.ts";

// What a provider needs back from its own turn: how it is gathered from a reply, and put into the next request.

/** DeepSeek, llama.cpp and LiteLLM use the first name. Ollama, vLLM and OpenRouter use the second. */
const TEXT_MEMBERS = ["reasoning_content", "reasoning"];
/** Claude's through LiteLLM, OpenRouter's, and the Responses API's. */
const BLOCK_MEMBERS = ["thinking_blocks", "reasoning_details", "reasoning_items"];
/** Gemini's signature, direct and through LiteLLM, and the id and phase of an item of the Responses API. */
const OBJECT_MEMBERS = ["extra_content", "provider_specific_fields", "item"];
/** Where a streamed block keeps the text that arrives in pieces. */
const BLOCK_TEXTS = ["thinking", "text", "summary"];

/** Mistral takes ids of exactly nine letters or digits, and every other server takes those too. */
const PORTABLE_ID_CHARS = 9;
/** The value that Gemini takes in place of a signature, for a call that another model made. */
const NO_SIGNATURE = { google: { thought_signature: "skip_thought_signature_validator" } };

/** Adds what a message, or a streamed piece of one, brings. Gives the blocks and objects that it took, to be counted. */
export function addMessageData(data: JsonObject, piece: JsonObject): Json[] {
  for (const name of TEXT_MEMBERS) {
    const text = piece[name];
    if (typeof text === "string" && text !== "") data[name] = `${data[name] ?? ""}${text}`;
  }
  // LiteLLM's `provider_specific_fields` on a message only repeats the blocks, and other providers refuse it.
  const taken = addObjects(data, piece, ["extra_content", "item"]);
  for (const name of BLOCK_MEMBERS) {
    const pieces = piece[name];
    if (!Array.isArray(pieces) || pieces.length === 0) continue;
    const blocks = (data[name] ?? []) as JsonObject[];
    const [first, ...rest] = pieces.filter(isJsonObject);
    if (first) addBlock(blocks, first);
    for (const block of rest) blocks.push(block);
    data[name] = blocks;
    taken.push(pieces);
  }
  return taken;
}

/** Does for a call what `addMessageData` does. LiteLLM keeps Gemini's signature in the id as well, so an id may be long. */
export function addCallData(data: JsonObject, piece: JsonObject): Json[] {
  const taken = addObjects(data, piece, OBJECT_MEMBERS);
  if (typeof piece.id !== "string" || piece.id === "" || data.id) return taken;
  data.id = piece.id;
  return [...taken, piece.id];
}

function addObjects(data: JsonObject, piece: JsonObject, names: readonly string[]): Json[] {
  const taken: Json[] = [];
  for (const name of names) {
    const value = piece[name];
    if (!isJsonObject(value) || Object.keys(value).length === 0) continue;
    data[name] = value;
    taken.push(value);
  }
  return taken;
}

/** A streamed block comes as pieces of its text, and then the signature that ends it. */
function addBlock(blocks: JsonObject[], piece: JsonObject): void {
  const last = blocks.at(-1);
  const name = BLOCK_TEXTS.find((member) => typeof last?.[member] === "string");
  if (!last || !name || last.signature || last.type !== piece.type || last.index !== piece.index) {
    blocks.push(piece);
    return;
  }
  const text = typeof piece[name] === "string" ? piece[name] : "";
  // Some releases of LiteLLM repeat the whole text beside the signature.
  const whole = piece.signature && text === last[name] ? text : `${last[name]}${text}`;
  const given = Object.entries(piece).filter(([, value]) => value !== null && value !== "");
  blocks[blocks.length - 1] = { ...last, ...Object.fromEntries(given), [name]: whole };
}

/** The binding, as it is being spoken to, that a history is made ready for. */
export interface Recipient {
  /** This is the value of `ProviderData.binding`. */
  key: string;
  quirks: ReadonlySet<Quirk>;
  originOf: ((callId: string) => CallOrigin | undefined) | undefined;
}

/**
 * The last form of each message. A turn works out only its new messages, and the rest keep their identity. Forms are
 * frozen, or the state log would look through every one for edits on every turn.
 */
const assistantForms = new WeakMap<WireMessage, { variant: string; form: WireMessage }>();
const resultForms = new WeakMap<WireMessage, WireMessage>();

/** Gives each of a binding's own replies what it came with, and every call an id that the server takes. */
export function withProviderData(messages: readonly WireMessage[], recipient: Recipient): WireMessage[] {
  const variant = [recipient.key, ...recipient.quirks].join();
  const usedIds = new Set<string>();
  let asked: { calls: WireToolCall[]; forms: WireToolCall[] } = { calls: [], forms: [] };
  return messages.map((message) => {
    if (message.role === "tool") {
      const index = asked.calls.findIndex(({ id }) => id === message.tool_call_id);
      return resultForm(message, asked.forms[index]?.id);
    }
    if (message.role !== "assistant") return message;
    const form = assistantForm(message, recipient, variant, usedIds);
    asked = { calls: message.tool_calls ?? [], forms: form.tool_calls ?? [] };
    return form;
  });
}

function resultForm(message: WireMessage, id: string | undefined): WireMessage {
  if (id === undefined || id === message.tool_call_id) return message;
  const known = resultForms.get(message);
  if (known?.tool_call_id === id) return known;
  const form = Object.freeze({ ...message, tool_call_id: id });
  resultForms.set(message, form);
  return form;
}

function assistantForm(message: WireMessage, recipient: Recipient, variant: string, usedIds: Set<string>): WireMessage {
  const { key, quirks, originOf } = recipient;
  const calls = message.tool_calls ?? [];
  if (calls.length === 0 && !quirks.has("needs_reasoning")) return message;
  const known = assistantForms.get(message);
  const knownCalls = known?.form.tool_calls ?? [];
  if (known?.variant === variant && knownCalls.every(({ id }) => !usedIds.has(id))) {
    for (const { id } of knownCalls) usedIds.add(id);
    return known.form;
  }

  const origins = calls.map(({ id }) => originOf?.(id)).map((one) => (one?.provider.binding === key ? one : undefined));
  const returnsData = !quirks.has("refuses_reasoning");
  const forms = calls.map((call, index) => {
    const origin = origins[index];
    const { id: ownId, ...members } = origin?.provider.calls[origin.index] ?? {};
    // Some servers start their ids again in every reply, and Claude refuses a history that has one twice.
    const keepsId = typeof ownId === "string" && !usedIds.has(ownId) && !quirks.has("short_ids");
    const id = keepsId ? ownId : portableId(call.id, usedIds);
    usedIds.add(id);
    const placeholder = index === 0 && quirks.has("needs_signature") && { extra_content: NO_SIGNATURE };
    return Object.freeze({ ...call, ...placeholder, ...(returnsData && members), id });
  });
  const form: WireMessage = {
    ...message,
    // DeepSeek wants the member on every reply, though it cannot have that of another model. Some models refuse "".
    ...(quirks.has("needs_reasoning") && { reasoning_content: " " }),
    ...(returnsData && origins.find(Boolean)?.provider.message),
    ...(forms.length > 0 && { tool_calls: forms }),
  };
  Object.freeze(forms);
  assistantForms.set(message, { variant, form: Object.freeze(form) });
  return form;
}

/** The same on every turn and every replica, so that a provider's prompt cache stays warm. */
function portableId(runtimeId: string, usedIds: ReadonlySet<string>): string {
  let id = runtimeId;
  do id = hash("sha256", id, "hex").slice(0, PORTABLE_ID_CHARS);
  while (usedIds.has(id));
  return id;
}
