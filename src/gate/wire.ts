import { hash } from "node:crypto";
import { AIMessage, type BaseMessage, ChatMessage, ToolMessage } from "@langchain/core/messages";
import type { WireMessage, WireToolCall } from "../contract/chat.ts";
import { type JsonObject, stringifyJson } from "../contract/json.ts";
import type { RecordedReply } from "../run-log/records.ts";

const ROLES: Record<string, string> = { human: "user", ai: "assistant" };

const converted = new WeakMap<BaseMessage, WireMessage>();
const digests = new WeakMap<WireMessage, string>();

/** Frozen, so that the state log and the request body can each tell a message by its identity. */
export function wireMessage(message: WireMessage): WireMessage {
  for (const call of message.tool_calls ?? []) Object.freeze(Object.freeze(call).function);
  Object.freeze(message.tool_calls);
  return Object.freeze(message);
}

export function wireCall(id: string, name: string, args: unknown): WireToolCall {
  // Servers refuse a history that holds a name which no function could have.
  const validName = name.replace(/[^\w-]/g, "_").slice(0, 64) || "_";
  return { id, type: "function", function: { name: validName, arguments: stringifyJson(args ?? {}) } };
}

function assistantMessage(content: WireMessage["content"], calls: WireToolCall[]): WireMessage {
  if (calls.length === 0) return { role: "assistant", content };
  return { role: "assistant", content: content === "" ? null : content, tool_calls: calls };
}

export function replyAsWire({ content, calls }: RecordedReply): WireMessage {
  const wireCalls = calls.map((call) => wireCall(call.id, call.name, call.arguments));
  return wireMessage(assistantMessage(content, wireCalls));
}

export function replyAsMessage({ content, calls }: RecordedReply, id: string): AIMessage {
  const tool_calls = calls.map((call) => ({
    type: "tool_call" as const,
    id: call.id,
    name: call.name,
    args: call.arguments ?? {},
  }));
  return new AIMessage({ id, content, tool_calls });
}

function convert(message: BaseMessage, content: WireMessage["content"]): WireMessage {
  if (AIMessage.isInstance(message)) {
    const calls = (message.tool_calls ?? []).map((call) => wireCall(call.id ?? "", call.name, call.args));
    return assistantMessage(content, calls);
  }
  if (ToolMessage.isInstance(message)) return { role: "tool", content, tool_call_id: message.tool_call_id };
  return { role: roleOf(message), content };
}

export function roleOf(message: BaseMessage): string {
  return ChatMessage.isInstance(message) ? message.role : (ROLES[message.type] ?? message.type);
}

/** For the patterns' own messages, which are text and are never edited in place. */
export function toWire(message: BaseMessage): WireMessage {
  const wire = converted.get(message) ?? wireMessage(convert(message, contentOf(message)));
  converted.set(message, wire);
  return wire;
}

function contentOf({ content }: BaseMessage): WireMessage["content"] {
  return typeof content === "string" ? content : JSON.parse(JSON.stringify(content));
}

/** For a user's graph, which may have edited the message since it was last sent. `blocks` is its content, if not text. */
export function toWireAfresh(message: BaseMessage, blocks?: JsonObject[] | string): WireMessage {
  const known = converted.get(message);
  const fresh = convert(message, blocks ?? contentOf(message));
  const isUnchanged =
    known?.content === fresh.content &&
    known.tool_call_id === fresh.tool_call_id &&
    JSON.stringify(known.tool_calls) === JSON.stringify(fresh.tool_calls);
  if (!isUnchanged) converted.set(message, wireMessage(fresh));
  return isUnchanged ? known : fresh;
}

function digestOfMessage(message: WireMessage): string {
  const digest = shortDigest(JSON.stringify(message));
  digests.set(message, digest);
  return digest;
}

export function digestOfMessages(messages: readonly WireMessage[], shape: string): string {
  return shortDigest(shape + messages.map((message) => digests.get(message) ?? digestOfMessage(message)).join(""));
}

export function shortDigest(text: string): string {
  return hash("sha256", text, "base64url").slice(0, 16);
}
