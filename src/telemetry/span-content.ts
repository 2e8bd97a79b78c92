import type { WireMessage } from "../contract/chat.ts";
import { digitsOf, isExactNumber } from "../contract/exact-numbers.ts";
import { type Json, type JsonObject, MAX_JSON_DEPTH } from "../contract/json.ts";

type Mask = (text: string) => string;
type Budget = { chars: number };

const MAX_CONTENT_CHARS = 32_768;
const MAX_MESSAGE_CHARS = 12_288;
const MAX_RECENT_MESSAGES = 24;
/** Langfuse filters on values no longer than this. */
const MAX_LABEL_CHARS = 200;
/** The longest secret that is still masked where it straddles a cut. */
const MASK_MARGIN_CHARS = 8192;
const CUT = "…[cut]";
const UNSTORABLE = /[\0\p{Surrogate}]/gu;

/** A name, id or other short value. */
export function labelOf(text: string, mask: Mask): string {
  return boundedText(text, mask, MAX_LABEL_CHARS);
}

/** A string as it is, anything else as JSON that still parses when cut. */
export function contentOf(value: Json, mask: Mask): string {
  if (typeof value === "string") return boundedText(value, mask, MAX_CONTENT_CHARS);
  return boundedJson(value, mask, { chars: MAX_CONTENT_CHARS }, 0);
}

/** The system message and the latest others. It reads no more than it keeps, so a long run costs the same each turn. */
export function conversationOf(messages: readonly WireMessage[], mask: Mask): { json: string; omitted: number } {
  const write = (message: WireMessage) => boundedJson(genAiMessage(message), mask, { chars: MAX_MESSAGE_CHARS }, 0);
  const system = messages[0]?.role === "system" ? [write(messages[0])] : [];
  const recent: string[] = [];
  let chars = system[0]?.length ?? 0;
  for (const message of messages.slice(Math.max(system.length, messages.length - MAX_RECENT_MESSAGES)).reverse()) {
    const json = write(message);
    chars += json.length;
    if (chars > MAX_CONTENT_CHARS && recent.length > 0) break;
    recent.push(json);
  }
  const kept = [...system, ...recent.reverse()];
  return { json: `[${kept.join(",")}]`, omitted: messages.length - kept.length };
}

export function replyOf(message: WireMessage, finishReason: string | null, mask: Mask): string {
  return contentOf([{ finish_reason: finishReason, ...genAiMessage(message) }], mask);
}

function genAiMessage({ role, content, tool_calls, tool_call_id }: WireMessage): JsonObject {
  if (tool_call_id !== undefined) {
    return { role, parts: [{ type: "tool_call_response", id: tool_call_id, response: content }] };
  }
  const parts: Json[] = Array.isArray(content) ? [...content] : content ? [{ type: "text", content }] : [];
  for (const { id, function: called } of tool_calls ?? []) {
    parts.push({ type: "tool_call", id, name: called.name, arguments: called.arguments });
  }
  return { role, parts };
}

function boundedText(text: string, mask: Mask, maxChars: number): string {
  const isPartlyRead = text.length > maxChars + MASK_MARGIN_CHARS;
  // The margin may end in half a secret, which no mask would know, so it is read but never kept.
  const masked = isPartlyRead
    ? mask(text.slice(0, maxChars + MASK_MARGIN_CHARS)).slice(0, -MASK_MARGIN_CHARS)
    : mask(text);
  const isWhole = !isPartlyRead && masked.length <= maxChars;
  const kept = isWhole ? masked : masked.slice(0, Math.max(0, maxChars - CUT.length)) + CUT;
  return kept.replace(UNSTORABLE, "\uFFFD");
}

/** Masks value by value: in finished JSON, escapes would hide a secret and a mask could break the syntax. */
function boundedJson(value: Json | undefined, mask: Mask, budget: Budget, depth: number): string {
  if (typeof value !== "object" || value === null || isExactNumber(value)) {
    const json = scalarJson(value ?? null, mask, Math.max(0, budget.chars));
    budget.chars -= json.length + 1;
    return json;
  }
  if (depth >= MAX_JSON_DEPTH) return `"${CUT}"`;
  budget.chars -= 3;
  const members: string[] = [];
  if (Array.isArray(value)) {
    for (const item of value) {
      if (budget.chars <= 0) return `[${[...members, `"${CUT}"`].join(",")}]`;
      members.push(boundedJson(item, mask, budget, depth + 1));
    }
    return `[${members.join(",")}]`;
  }
  for (const key of Object.keys(value)) {
    if (budget.chars <= 0) return `{${[...members, `"${CUT}":null`].join(",")}}`;
    members.push(`${boundedJson(key, mask, budget, depth)}:${boundedJson(value[key], mask, budget, depth + 1)}`);
  }
  return `{${members.join(",")}}`;
}

function scalarJson(value: Json, mask: Mask, maxChars: number): string {
  if (typeof value === "string") return JSON.stringify(boundedText(value, mask, maxChars));
  const digits = digitsOf(value);
  if (digits === undefined) return JSON.stringify(value);
  // A `redact` pattern for card or account numbers applies to JSON numbers too.
  const shown = boundedText(digits, mask, Math.max(maxChars, MAX_LABEL_CHARS));
  return shown === digits ? digits : JSON.stringify(shown);
}
