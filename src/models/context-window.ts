import type { WireMessage } from "../contract/chat.ts";
import type { JsonObject } from "../contract/json.ts";
import type { Binding } from "../definitions/model.ts";
import { AttemptError } from "./errors.ts";
import { estimateMessages, estimatePrompt, type Sendable } from "./tokens.ts";

const DEFAULT_REPLY_TOKENS = 1024;

const corrections = new WeakSet<WireMessage>();

/** A number of tokens, and who says so: the binding's `context_tokens`, or the server itself. */
export type Window = { tokens: number; source: "binding" | "server" };

const HOW_TO_WIDEN = {
  binding: "raise context_tokens along with the server's own window",
  server: "give the server a larger window (for Ollama, OLLAMA_CONTEXT_LENGTH)",
};

/** Marks a user message as the runtime's own ("try again"), so that trimming does not take it for the task. */
export function asCorrection(message: WireMessage): WireMessage {
  corrections.add(message);
  return message;
}

export function startsTurn(message: WireMessage): boolean {
  return message.role === "user" && !corrections.has(message);
}

/** The smaller of the binding's window and the server's, as far as either is known. */
export function windowOf({ context_tokens: declared }: Binding, reported: number | undefined): Window | undefined {
  if (reported !== undefined && (declared === undefined || reported < declared)) {
    return { tokens: reported, source: "server" };
  }
  return declared === undefined ? undefined : { tokens: declared, source: "binding" };
}

/** The messages to send: `prompt.messages` itself if they fit. Left to itself, Ollama drops the excess and says 200. */
export function fitToWindow(
  binding: Binding,
  prompt: Sendable & { parameters: JsonObject },
  window: Window | undefined,
): readonly WireMessage[] {
  if (window === undefined) return prompt.messages;
  const room = window.tokens - replyTokens(prompt.parameters, window.tokens);
  let tokens = estimatePrompt(prompt);
  if (tokens <= room) return prompt.messages;
  if (binding.on_overflow === "refuse") throw overflow(tokens, room, window, ", or set on_overflow: trim");

  const dropped = new Set<number>();
  for (const group of expendable(prompt.messages)) {
    for (const index of group) {
      dropped.add(index);
      tokens -= estimateMessages(prompt.messages.slice(index, index + 1));
    }
    if (tokens <= room) return prompt.messages.filter((_, index) => !dropped.has(index));
  }
  throw overflow(tokens, room, window, "; no more can be trimmed");
}

/** For a prompt that the estimate let through, and that the server's own count shows to have filled its window. */
export function cutByServer(window: number): AttemptError {
  const message = `cut the prompt to its window of ${window} tokens, so its reply was not used`;
  return new AttemptError("overflow", message, `Shorten the input or ${HOW_TO_WIDEN.server}.`);
}

/** The reply shares the window with the prompt. */
function replyTokens(parameters: JsonObject, window: number): number {
  const asked = parameters.max_tokens ?? parameters.max_completion_tokens ?? parameters.max_output_tokens;
  const isStated = typeof asked === "number" && asked > 0;
  return Math.floor(isStated ? Math.min(asked, window / 2) : Math.min(DEFAULT_REPLY_TOKENS, window / 8));
}

/**
 * Indexes of the messages that may go, oldest first, in groups that go together: a call with its results, and an
 * earlier turn's question with its answer. System messages, the task and the latest exchange are in no group.
 */
function* expendable(messages: readonly WireMessage[]): Generator<number[]> {
  const task = messages.findLastIndex(startsTurn);
  const lastReply = messages.findLastIndex(({ role }) => role === "assistant");
  const end = Math.max(task, lastReply);
  let exchange: number[] = [];
  let turn: number[] = [];
  for (const [index, message] of messages.slice(0, end + 1).entries()) {
    const { role, tool_calls: calls } = message;
    if (role === "system" || role === "developer") continue;
    if (role === "assistant" || startsTurn(message)) {
      yield exchange;
      exchange = [];
    }
    if (startsTurn(message)) {
      yield turn;
      turn = [];
    }
    if (index === task || index === end) continue;
    (role === "tool" || calls?.length || index > task ? exchange : turn).push(index);
  }
}

function overflow(tokens: number, room: number, window: Window, advice: string): AttemptError {
  const limit = window.source === "binding" ? "context_tokens" : "the server's window of";
  return new AttemptError(
    "overflow",
    `cannot take the prompt: it is about ${tokens} tokens, and ${limit} ${window.tokens} leaves room for ${room}`,
    `Shorten the input or ${HOW_TO_WIDEN[window.source]}${advice}.`,
  );
}
