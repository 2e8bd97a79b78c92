import type { OfferedTool, WireMessage } from "../contract/chat.ts";
import type { Json, JsonObject } from "../contract/json.ts";
import type { Mode } from "../contract/vocabulary.ts";

/** Stored with the run, so that every replica adds to the same trace. */
export type TraceIds = { traceId: string; rootSpanId: string; parentSpanId?: string; sampled: boolean };

export interface TracedRun {
  ids: TraceIds;
  tenant: string;
  invocationId: string;
  correlationId: string;
  causationId: string | null;
  threadId: string | null;
  /** The invocation's `subject_id`, which Langfuse shows as the user. */
  subjectId?: string | null;
  agentId: string;
  agentVersion: string;
  mode: Mode;
  metadata: JsonObject;
  /** Applied to all content and error text before it goes on a span. */
  mask(text: string): string;
}

export type SpanError = { type: string; message: string };

/** Parents are passed by hand: an ambient context strays into other runs under load. */
export interface SpanParent {
  readonly traceparent: string;
  node(name: string): StepSpan;
  /** A sub-agent. */
  agent(id: string, input: Json): StepSpan;
  model(call: {
    id: string;
    model: string;
    messages: readonly WireMessage[];
    tools: readonly OfferedTool[];
    prompt?: { name: string; version: number };
  }): ModelSpan;
  /** With `isCallback`, the span marks the arrival of the call's result, and is no second execution of it. */
  tool(call: { id: string; name: string; arguments: JsonObject; isCallback?: true }): StepSpan;
  /** A span of no length for a governance event. It is a warning at most, never an error. */
  governance(type: string, data: JsonObject): void;
}

export interface StepSpan extends SpanParent {
  /** Only the first call counts. */
  end(result?: { output?: Json; error?: SpanError }): void;
}

export interface ModelSpan {
  readonly traceparent: string;
  end(
    result:
      | { error?: SpanError }
      | {
          binding: { model: string; origin: string; response_model?: string };
          message: WireMessage;
          finishReason: string | null;
          usage: {
            input_tokens: number | null;
            output_tokens: number | null;
            cost_usd: number | null;
            /** The part of `input_tokens` that was read from the provider's cache. */
            cached_tokens?: number | null;
            /** The part of `output_tokens` that was spent on reasoning. */
            reasoning_tokens?: number | null;
          };
          /** What the serving binding sent beside the messages, such as `temperature`. */
          parameters?: JsonObject;
        },
  ): void;
}

export interface RunTrace extends SpanParent {
  /** Shows a stretch that left the run waiting or handed over. `startedAt` is when that stretch began. */
  pause(stretch: { startedAt: Date; input: Json; status: string }): void;
  /** Exports the span of the whole run. A span can be sent only once, so whoever ends the run sends it. */
  finish(result: {
    startedAt: Date;
    /** When the last stretch began, if the run ended while a replica was running it. */
    stretchStartedAt?: Date;
    input: Json;
    output: Json;
    status: string;
    error?: SpanError;
  }): void;
}

export interface Tracing {
  /** Continues a valid `traceparent`, or starts a trace. */
  newIds(traceparent: string | undefined): TraceIds;
  open(run: TracedRun): RunTrace;
  /** Whether the mode keeps the run's spans from a configured collector. */
  isWithheld(mode: Mode): Promise<boolean>;
  /** Sends what is buffered, within a few seconds whatever the collector does. */
  shutdown(): Promise<void>;
}
