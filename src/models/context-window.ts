import type { WireMessage } from "../contract/chat.ts";
import type { Binding } from "../definitions/model.ts";
import { AttemptError } from "./errors.ts";
import type { Prompt } from "./request-body.ts";
import { estimateMessages, estimatePrompt } from "./tokens.ts";

const DEFAULT_REPLY_TOKENS = 1024;

const corrections = new WeakSet<WireMessage>();

/** Marks a user message as the runtime's own ("try again"), so that trimming does not take it for the task. */
export function asCorrection(message: WireMessage): WireMessage {
  corrections.add(message);
  return message;
}

function startsTurn(message: WireMessage): boolean {
  return message.role === "user" && !corrections.has(message);
}

/** The messages to send: `prompt.messages` itself if they fit. Left to itself, Ollama drops the excess and says 200. */
export function fitToWindow(binding: Binding, prompt: Prompt): readonly WireMessage[] {
  const { context_tokens: window, on_overflow: onOverflow } = binding;
  if (window === undefined) return prompt.messages;
  const room = window - replyTokens(binding, prompt, window);
  let tokens = estimatePrompt(prompt);
  if (tokens <= room) return prompt.messages;
  if (onOverflow === "refuse") throw overflow(tokens, room, window, ", or set on_overflow: trim");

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

/** The reply shares the window with the prompt. */
function replyTokens(binding: Binding, prompt: Prompt, window: number): number {
  const parameters = { ...binding.parameters, ...prompt.parameters };
  const asked = parameters.max_tokens ?? parameters.max_completion_tokens;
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

function overflow(tokens: number, room: number, window: number, advice: string): AttemptError {
  return new AttemptError(
    "overflow",
    `was not called: the prompt is about ${tokens} tokens, and context_tokens ${window} leaves room for ${room}`,
    `Shorten the input or raise context_tokens along with the server's own window${advice}.`,
  );
}
