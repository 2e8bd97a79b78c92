import type { OfferedTool, WireMessage } from "../contract/chat.ts";
import type { JsonObject } from "../contract/json.ts";
import type { Locality, Mode } from "../contract/vocabulary.ts";
import type { AttachmentData } from "./attachment-parts.ts";

export interface ModelCallContext {
  /** The name of a model in the registry. */
  model: string;
  mode: Mode;
  /** Aborting it closes the socket, and the call rejects with the signal's reason. */
  signal: AbortSignal;
  /** In epoch milliseconds. No retry waits past it. */
  deadline: number;
  /** What this throws ends the call, with nothing more sent. */
  beforeAttempt?(): void;
  /** Trace and correlation headers. */
  headers: Record<string, string>;
  /** A binding labelled local turned out not to be, and the next one is tried. */
  onBlocked(host: string): void;
}

/** What a provider needs back from its own turn. It is stored beside the reply, and goes to that binding alone. */
export type ProviderData = {
  /** Tells the binding from every other. It holds no secret. */
  binding: string;
  /** Members of the assistant's message, such as `reasoning_content`. */
  message?: JsonObject;
  /** For each call in order, the provider's own `id` and members such as a signature. */
  calls: JsonObject[];
};

/** The provider's data for the reply that made a call, and the call's place in that reply. */
export type CallOrigin = { provider: ProviderData; index: number };

export interface ChatRequest extends ModelCallContext {
  /** For a substitute that answers from a script or a record. */
  asker?: { invocationId: string; agentId: string };
  /** A message object is never changed once it has been passed here, so its JSON may be cached by identity. */
  messages: readonly WireMessage[];
  /** There if any of the messages has an attachment. */
  attachments?: AttachmentData;
  tools: readonly OfferedTool[];
  /** Finds where a call of `messages` came from, by the runtime's id for it. */
  originOf?(callId: string): CallOrigin | undefined;
  /** The answer must fit them all. They are stated in the prompt, and the first may also be the `response_format`. */
  schemas?: readonly JsonObject[];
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
  /** The part of the input that the provider had cached, and the part of the output that was reasoning, if any. */
  cached_tokens?: number;
  reasoning_tokens?: number;
};

export type ServedBy = { model: string; origin: string; locality: Locality; response_model?: string };

export interface ChatResult {
  reply: ChatReply;
  /** There if the reply has calls. It is kept apart from `reply`, which the API shows. */
  provider?: ProviderData;
  usage: ChatUsage;
  binding: ServedBy;
  /** The messages as they went on the wire. It is `request.messages` itself if none had to change. */
  sent: readonly WireMessage[];
  /** The other members of the request, such as `temperature`, as the serving binding sent them. */
  parameters?: JsonObject;
  warnings?: { code: "context_trimmed" | "context_window_unknown"; message: string }[];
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
