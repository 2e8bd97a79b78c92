import type { WireMessage } from "../contract/chat.ts";
import type { JsonObject } from "../contract/json.ts";
import { startsTurn } from "./context-window.ts";

export const NO_ANSWER: WireMessage = Object.freeze({ role: "assistant", content: "(No answer was given.)" });
const NO_REQUEST: WireMessage = Object.freeze({ role: "user", content: "(The conversation begins.)" });

/** By the later of the two, so that a joined message is the same object on every turn and is encoded once. */
const joins = new WeakMap<WireMessage, { earlier: WireMessage; joined: WireMessage }>();

export function isInstruction({ role }: WireMessage): boolean {
  return role === "system" || role === "developer";
}

/**
 * Makes the user and the assistant take turns, as the templates of Mistral, Gemma and others insist. Two messages of
 * one speaker are joined, and a missing turn is filled with a few words that say so.
 */
export function alternate(messages: readonly WireMessage[]): WireMessage[] {
  const turns: WireMessage[] = [];
  let hasBegun = false;
  for (const given of messages) {
    const message = given.role === "assistant" && !given.tool_calls && !given.content ? NO_ANSWER : given;
    const last = turns.at(-1);
    const isSameSpeaker = last?.role === message.role && (startsTurn(message) || message.role === "assistant");
    if (last && isSameSpeaker) {
      turns[turns.length - 1] = join(last, message);
      continue;
    }
    if (message.role === "assistant" && !hasBegun) turns.push(NO_REQUEST);
    if (message.role === "user" && (last?.role === "tool" || last?.role === "user")) turns.push(NO_ANSWER);
    turns.push(message);
    hasBegun ||= !isInstruction(message);
  }
  return turns;
}

function join(earlier: WireMessage, later: WireMessage): WireMessage {
  const known = joins.get(later);
  if (known?.earlier === earlier) return known.joined;
  const joined = { ...later, content: joinContent(earlier.content, later.content) };
  joins.set(later, { earlier, joined });
  return joined;
}

export function joinContent(first: WireMessage["content"], second: WireMessage["content"]): WireMessage["content"] {
  if (!first || !second) return first || second;
  if (typeof first === "string" && typeof second === "string") return `${first}\n\n${second}`;
  return [...partsOf(first), ...partsOf(second)];
}

function partsOf(content: string | JsonObject[]): JsonObject[] {
  return typeof content === "string" ? [{ type: "text", text: content }] : content;
}

/** The calls and results of a history as plain text, for a server that takes them only while it is offered tools. */
export function callsAsText(messages: readonly WireMessage[]): WireMessage[] {
  return messages.map((message) => {
    const { role, content, tool_calls: calls } = message;
    if (role === "tool") return { role: "user", content: joinContent("(The tool answered:)", content) };
    if (!calls) return message;
    const text = calls.map(({ function: call }) => `(I called ${call.name} with ${call.arguments}.)`).join("\n");
    return { role, content: joinContent(content, text) };
  });
}
