import type { InvocationInfo } from "../contract/invocation.ts";
import type { JsonObject } from "../contract/json.ts";
import type { Mode } from "../contract/vocabulary.ts";

/** What a model is told of a tool, and what its arguments are checked against. It has none of the fixed arguments. */
export interface ToolShape {
  description: string;
  parameters: JsonObject;
  /** Where a server describes the tool: changes whenever its input schema does, even if the registry overrides that. */
  fingerprint?: string;
}

export interface ToolContext {
  /** For a substitute that answers from a script or a record. */
  asker?: { invocationId: string; agentId: string };
  mode: Mode;
  signal: AbortSignal;
  /** `X-Correlation-Id` and `traceparent`, ready to send. */
  headers: Record<string, string>;
  /** The mode stopped a connection. */
  onBlocked(host: string): void;
}

export interface ToolRequest extends ToolContext {
  /** The idempotency key. */
  callId: string;
  /** The model's, checked against the shape. */
  arguments: JsonObject;
  /** The values of `fixed_args`. They win over `arguments`. */
  fixed: JsonObject;
  invocation?: InvocationInfo;
  /** Where a tool with `callback` may send its result later. */
  callbackUrl?: string;
}

/**
 * `failed` is finished and known: the tool refused, or was never reached. `cut_off` means that it may have acted.
 * `text` is what the model reads: the result, visibly cut at `max_result_bytes`, or the cause and its likely hint.
 */
export interface ToolOutcome {
  status: "succeeded" | "failed" | "cut_off";
  text: string;
  /** The tool gave a final answer that is no success, and that does not show that it did nothing. */
  mayHaveActed?: true;
  /** The tool has only taken the call on, and will send its result to `callbackUrl`. */
  willCallBack?: true;
}

export interface Tool {
  /** False where its URL or command came out empty. */
  readonly available: boolean;
  /** Its code is the operator's own, and runs in this process. */
  readonly isUserCode?: true;
  /**
   * Known at once for all but a tool whose server describes it; that one rejects if the server cannot say, and with
   * `fresh` asks the server now. It is the same object for as long as nothing in it changes.
   */
  shape(context: ToolContext, options?: { fresh?: boolean }): ToolShape | Promise<ToolShape>;
  /** One attempt, bounded by the tool's `timeout_ms` and the signal. It never rejects. Only the gate calls it. */
  run(request: ToolRequest): Promise<ToolOutcome>;
  /** Checks the tool's service without side effects: undefined if all is well, else the cause and its hint. It never rejects. */
  probe?(signal: AbortSignal, mode?: Mode): Promise<string | undefined>;
}

export interface Toolbox {
  get(name: string): Tool | undefined;
  close(): Promise<void>;
}
