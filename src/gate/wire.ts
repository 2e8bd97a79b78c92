import { hash } from "node:crypto";
import { AIMessage, type BaseMessage, ChatMessage, ToolMessage } from "@langchain/core/messages";
import type { WireMessage, WireToolCall } from "../contract/chat.ts";
import { type JsonObject, stringifyJson } from "../contract/json.ts";
import { argumentsOf, type RecordedReply, resultOf, statusOf, type ToolCallRecord } from "../run-log/records.ts";
import type { GovernedRun } from "./governed-run.ts";

const ROLES: Record<string, string> = { human: "user", ai: "assistant" };

const converted = new WeakMap<BaseMessage, WireMessage>();
const digests = new WeakMap<WireMessage, string>();

/** Frozen, so that the state log and the request body can each tell a message by its identity. */
export function wireMessage(message: WireMessage): WireMessage {
  for (const call of message.tool_calls ?? []) Object.freeze(Object.freeze(call).function);
  Object.freeze(message.tool_calls);
  return Object.freeze(message);
}

function wireCall(id: string, name: string, args: unknown): WireToolCall {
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

function findCall({ ledger, earlierTurns }: GovernedRun, id: string): ToolCallRecord | undefined {
  return ledger.toolCalls.get(id) ?? earlierTurns.find((turn) => turn.toolCalls.has(id))?.toolCalls.get(id);
}

function closingText(run: GovernedRun, id: string): string {
  const call = findCall(run, id);
  const status = call ? statusOf(call, true) : "rejected";
  const known = call && resultOf(call, run.state);
  if (known !== undefined) return known;
  if (status === "succeeded") return "A reviewer confirmed that this call took effect.";
  if (status === "unknown") return "Error: this call was cut off, and whether it took effect is unknown.";
  return "Error: this call has no result. The turn that asked for it ended before it was answered.";
}

function withEdits(message: WireMessage, edits: ReadonlyMap<string, JsonObject | null>): WireMessage {
  if (!message.tool_calls?.some(({ id }) => edits.has(id))) return message;
  const edited = (call: WireToolCall) =>
    edits.has(call.id) ? wireCall(call.id, call.function.name, edits.get(call.id)) : call;
  return wireMessage({ ...message, tool_calls: message.tool_calls.map(edited) });
}

function editedCalls(run: GovernedRun): Map<string, JsonObject | null> {
  const edits = new Map<string, JsonObject | null>();
  for (const ledger of [...run.earlierTurns, run.ledger]) {
    for (const { approval } of ledger.approvals.values()) {
      const call = approval.decided_arguments && ledger.toolCalls.get(approval.call_id ?? "");
      if (call) edits.set(call.alias || call.id, argumentsOf(call));
    }
  }
  return edits;
}

/**
 * Makes the history true and acceptable to a server: a call shows the arguments that it ran with, and is followed at
 * once by its answer, or by what is known of it if an earlier turn left it open.
 */
export function mendHistory(run: GovernedRun, messages: readonly WireMessage[]): WireMessage[] {
  const edits = editedCalls(run);
  const mended: WireMessage[] = [];
  const isPlaced = new Uint8Array(messages.length);
  messages.forEach((message, index) => {
    if (isPlaced[index]) return;
    mended.push(edits.size > 0 ? withEdits(message, edits) : message);
    for (const { id } of message.tool_calls ?? []) {
      let at = index + 1;
      while (at < messages.length && (messages[at]?.tool_call_id !== id || isPlaced[at])) at += 1;
      isPlaced[at] = 1;
      mended.push(messages[at] ?? wireMessage({ role: "tool", content: closingText(run, id), tool_call_id: id }));
    }
  });
  return mended;
}
