import type { OfferedTool, WireMessage } from "../contract/chat.ts";
import type { JsonObject } from "../contract/json.ts";
import type { Locality, Mode } from "../contract/vocabulary.ts";

export interface ModelCallContext {
  /** The name of a model in the registry. */
  model: string;
  mode: Mode;
  /** Aborting it closes the socket, and the call rejects with the signal's reason. */
  signal: AbortSignal;
  /** In epoch milliseconds. No retry waits past it. */
  deadline: number;
  /** Trace and correlation headers. */
  headers: Record<string, string>;
  /** A binding labelled local turned out not to be, and the next one is tried. */
  onBlocked(host: string): void;
}

export interface ChatRequest extends ModelCallContext {
  /** For a substitute that answers from a script or a record. */
  asker?: { invocationId: string; agentId: string };
  /** A message object is never changed once it has been passed here, so its JSON may be cached by identity. */
  messages: readonly WireMessage[];
  tools: readonly OfferedTool[];
  /** Sent as `response_format`, but only where no tool is offered: together they stop some servers calling tools. */
  responseSchema?: JsonObject;
  /** More members of the request body, such as `tool_choice` or `stop`. */
  parameters?: JsonObject;
  /** Whether someone is reading tokens just now. */
  wantsTokens: boolean;
  /** A cost limit applies, so a binding with no `price` is not streamed: a stream has no cost header. */
  needsCost: boolean;
  /** Gets the answer's text, less reasoning, when a reply is streamed. `attempt` rises when a retry starts over. */
  onToken(text: string, attempt: number): void;
}

/** `arguments` is null where the model's text was not a whole JSON object, and `fault` then says why, for the model. */
export type RequestedCall = { name: string; arguments: JsonObject | null; fault?: string };

export type ChatReply = {
  /** Without reasoning. */
  content: string;
  reasoning?: string;
  calls: RequestedCall[];
  finish_reason: string | null;
  /** Why the text is no answer, where there are no calls. */
  defect?: "empty" | "cut_off" | "filtered" | "call_as_text";
};

export type ChatUsage = {
  input_tokens: number | null;
  output_tokens: number | null;
  /** Input and output together: as reported, or else estimated. */
  counted_tokens: number;
  cost_usd: number | null;
};

export type ServedBy = { model: string; origin: string; locality: Locality; response_model?: string };

export interface ChatResult {
  reply: ChatReply;
  usage: ChatUsage;
  binding: ServedBy;
  /** What was sent: `request.messages` itself, unless the binding trims. */
  sent: readonly WireMessage[];
  attempts: number;
}

export interface Models {
  /** Whether the model has a binding that is available and that the mode permits, going by its labels. */
  isPermitted(model: string, mode: Mode): boolean;
  /** Rejects with a `RunFailure` (`model_unavailable`, `model_invalid_reply`, `context_overflow`) or the signal's reason. */
  chat(request: ChatRequest): Promise<ChatResult>;
  /** Rejects as `chat` does. */
  embed(request: ModelCallContext & { text: string }): Promise<number[]>;
}
