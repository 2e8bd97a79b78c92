import { type Attributes, SpanKind } from "@opentelemetry/api";
import { asText, type Json, type JsonObject } from "../contract/json.ts";
import { runAttributes } from "./run-attributes.ts";
import { contentOf, conversationOf, labelOf, replyOf } from "./span-content.ts";
import { newSpanId, traceparentOf } from "./trace-ids.ts";
import type { ModelSpan, RunTrace, SpanError, SpanParent, StepSpan, TracedRun } from "./tracing.ts";

interface SpanRecord {
  name: string;
  kind: SpanKind;
  spanId: string;
  parentSpanId: string | undefined;
  startMs: number;
  endMs?: number;
  attributes: Attributes;
  errorMessage?: string;
}

type Emit = (span: SpanRecord, runAttributes: Attributes) => void;

const MAX_OFFERED_TOOLS = 128;
/** Langfuse lists by start time. A last stretch that began this long after its run gets a row of its own. */
const LATE_STRETCH_MS = 60_000;
const INPUT = "langfuse.observation.input";
const OUTPUT = "langfuse.observation.output";
const TYPE = "langfuse.observation.type";
/** Langfuse lists only roots, and takes a span that has a parent for one only if it is marked: v4 and v3 differ in how. */
const LANGFUSE_ROOT = { "langfuse.internal.is_app_root": true, "langfuse.internal.as_root": true };
/** The request parameters that OpenTelemetry has a name for, under OpenAI's names. */
const GEN_AI_PARAMETERS = Object.entries({
  temperature: "temperature",
  top_p: "top_p",
  top_k: "top_k",
  seed: "seed",
  frequency_penalty: "frequency_penalty",
  presence_penalty: "presence_penalty",
  max_tokens: "max_tokens",
  max_completion_tokens: "max_tokens",
  max_output_tokens: "max_tokens",
});
/** Every binding speaks OpenAI's protocol, whoever serves it. */
const PROVIDER = "openai";
/** The fields of a governance event that name things. The others may quote arguments or people. */
const GOVERNANCE_LABELS = ["tool", "limit", "kind", "status", "host", "agent_id", "approval_id", "call_id"];

/** One replica's part of a run's trace. */
export function recordedTrace(run: TracedRun, traceContent: boolean, emit: Emit): RunTrace {
  return new RootSpan(new Recorder(run, traceContent, emit));
}

class Recorder {
  readonly run: TracedRun;
  readonly traceContent: boolean;
  readonly mask = (text: string) => this.run.mask(text);
  readonly #emit: Emit;
  #runAttributes: Attributes | undefined;
  // Spans are timed on a steady clock, set against the wall clock once for each run.
  readonly #clockOffsetMs = Date.now() - performance.now();

  constructor(run: TracedRun, traceContent: boolean, emit: Emit) {
    this.run = run;
    this.traceContent = traceContent;
    this.#emit = emit;
  }

  label(text: string): string {
    return labelOf(text, this.mask);
  }

  content(value: Json | undefined): string | undefined {
    return this.traceContent && value !== undefined ? contentOf(value, this.mask) : undefined;
  }

  start(name: string, parentSpanId: string | undefined, attributes: Attributes, kind = SpanKind.INTERNAL): SpanRecord {
    const startMs = this.#clockOffsetMs + performance.now();
    return { name, kind, spanId: newSpanId(), parentSpanId, startMs, attributes };
  }

  end(span: SpanRecord, error?: SpanError, endMs = this.#clockOffsetMs + performance.now()): void {
    span.endMs = Math.max(endMs, span.startMs);
    if (error) {
      span.attributes["error.type"] = this.label(error.type);
      span.errorMessage = this.content(error.message) ?? this.label(error.type);
    }
    this.#runAttributes ??= runAttributes(this.run, this.traceContent);
    this.#emit(span, this.#runAttributes);
  }
}

class Parent implements SpanParent {
  protected readonly recorder: Recorder;
  readonly #spanId: string;

  constructor(recorder: Recorder, spanId: string) {
    this.recorder = recorder;
    this.#spanId = spanId;
  }

  get traceparent(): string {
    return traceparentOf(this.recorder.run.ids, this.#spanId);
  }

  node(name: string): StepSpan {
    return this.#step(this.recorder.label(name), { [TYPE]: "chain" }, OUTPUT);
  }

  agent(id: string, input: Json): StepSpan {
    return this.#step(`invoke_agent ${id}`, agentAttributes(id, this.recorder.content(input)), OUTPUT);
  }

  tool(call: Parameters<SpanParent["tool"]>[0]): StepSpan {
    const name = this.recorder.label(call.name);
    const attributes = {
      [TYPE]: call.isCallback ? "event" : "tool",
      "gen_ai.operation.name": call.isCallback ? undefined : "execute_tool",
      "gen_ai.tool.name": name,
      "gen_ai.tool.call.id": call.id,
      "gen_ai.tool.call.arguments": this.recorder.content(call.arguments),
    };
    return this.#step(
      `${call.isCallback ? "callback" : "execute_tool"} ${name}`,
      attributes,
      "gen_ai.tool.call.result",
    );
  }

  model(call: Parameters<SpanParent["model"]>[0]): ModelSpan {
    const { recorder } = this;
    const conversation = recorder.traceContent ? conversationOf(call.messages, recorder.mask) : undefined;
    const attributes = {
      [TYPE]: "generation",
      "gen_ai.operation.name": "chat",
      "gen_ai.provider.name": PROVIDER,
      "gen_ai.request.model": call.model,
      "gen_ai.input.messages": conversation?.json,
      "synedrix.messages_omitted": conversation?.omitted || undefined,
      "synedrix.model": call.model,
      "synedrix.model_call_id": call.id,
      "synedrix.tools_offered": call.tools.slice(0, MAX_OFFERED_TOOLS).map(({ name }) => name),
      "langfuse.observation.prompt.name": call.prompt?.name,
      "langfuse.observation.prompt.version": call.prompt?.version,
    };
    const span = recorder.start(`chat ${call.model}`, this.#spanId, attributes, SpanKind.CLIENT);
    return {
      traceparent: traceparentOf(recorder.run.ids, span.spanId),
      end(result) {
        if (span.endMs !== undefined) return;
        if ("binding" in result) describeReply(recorder, span, result);
        recorder.end(span, "binding" in result ? undefined : result.error);
      },
    };
  }

  governance(type: string, data: JsonObject): void {
    const { recorder } = this;
    const attributes: Attributes = {
      [TYPE]: "event",
      "langfuse.observation.level": type.startsWith("approval.") ? "DEFAULT" : "WARNING",
      "synedrix.event.type": type,
      [INPUT]: recorder.content(data),
    };
    for (const key of GOVERNANCE_LABELS) {
      const value = data[key];
      if (typeof value === "string" || typeof value === "number") {
        attributes[`synedrix.event.${key}`] = recorder.label(asText(value));
      }
    }
    const span = recorder.start(type, this.#spanId, attributes);
    recorder.end(span, undefined, span.startMs);
  }

  #step(name: string, attributes: Attributes, outputKey: string): StepSpan {
    return new Step(this.recorder, this.recorder.start(name, this.#spanId, attributes), outputKey);
  }
}

class Step extends Parent implements StepSpan {
  readonly #span: SpanRecord;
  readonly #outputKey: string;

  constructor(recorder: Recorder, span: SpanRecord, outputKey: string) {
    super(recorder, span.spanId);
    this.#span = span;
    this.#outputKey = outputKey;
  }

  end(result?: Parameters<StepSpan["end"]>[0]): void {
    if (this.#span.endMs !== undefined) return;
    this.#span.attributes[this.#outputKey] = this.recorder.content(result?.output);
    this.recorder.end(this.#span, result?.error);
  }
}

class RootSpan extends Parent implements RunTrace {
  #isFinished = false;

  constructor(recorder: Recorder) {
    super(recorder, recorder.run.ids.rootSpanId);
  }

  pause(stretch: Parameters<RunTrace["pause"]>[0]): void {
    if (this.#isFinished) return;
    // This span has no output, which Langfuse v3 could keep for the trace in place of the run's own.
    const span = this.#root(stretch, this.recorder.run.ids.rootSpanId);
    span.attributes["langfuse.observation.status_message"] = stretch.status;
    this.recorder.end(span);
  }

  finish(result: Parameters<RunTrace["finish"]>[0]): void {
    if (this.#isFinished) return;
    this.#isFinished = true;
    const { recorder } = this;
    const { startedAt, stretchStartedAt = startedAt } = result;
    const { rootSpanId, parentSpanId } = recorder.run.ids;
    const spans = [{ ...this.#root(result, parentSpanId), spanId: rootSpanId }];
    if (stretchStartedAt.getTime() - startedAt.getTime() >= LATE_STRETCH_MS) {
      spans.unshift(this.#root({ ...result, startedAt: stretchStartedAt }, rootSpanId));
    }
    for (const span of spans) {
      span.attributes[OUTPUT] = recorder.content(result.output ?? undefined);
      recorder.end(span, result.error);
    }
  }

  #root({ startedAt, input, status }: Parameters<RunTrace["pause"]>[0], parentSpanId: string | undefined): SpanRecord {
    const { recorder } = this;
    const { agentId, agentVersion } = recorder.run;
    const attributes = {
      ...agentAttributes(agentId, recorder.content(input)),
      ...LANGFUSE_ROOT,
      "gen_ai.agent.version": agentVersion,
      "synedrix.status": status,
    };
    return { ...recorder.start(`invoke_agent ${agentId}`, parentSpanId, attributes), startMs: startedAt.getTime() };
  }
}

function agentAttributes(id: string, input: string | undefined): Attributes {
  return {
    [TYPE]: "agent",
    "gen_ai.operation.name": "invoke_agent",
    "gen_ai.provider.name": PROVIDER,
    "gen_ai.agent.id": id,
    "gen_ai.agent.name": id,
    [INPUT]: input,
  };
}

type Reply = Extract<Parameters<ModelSpan["end"]>[0], { binding: unknown }>;

function describeReply(recorder: Recorder, span: SpanRecord, reply: Reply): void {
  const { binding, message, finishReason, usage, parameters } = reply;
  const { attributes } = span;
  // Which of a model's bindings serves is known only now.
  span.name = `chat ${binding.model}`;
  attributes["gen_ai.request.model"] = binding.model;
  attributes["gen_ai.response.model"] = binding.response_model ? recorder.label(binding.response_model) : undefined;
  attributes["gen_ai.response.finish_reasons"] = finishReason ? [recorder.label(finishReason)] : undefined;
  attributes["gen_ai.usage.input_tokens"] = usage.input_tokens ?? undefined;
  attributes["gen_ai.usage.output_tokens"] = usage.output_tokens ?? undefined;
  attributes["gen_ai.usage.cache_read.input_tokens"] = usage.cached_tokens ?? undefined;
  attributes["gen_ai.usage.reasoning.output_tokens"] = usage.reasoning_tokens ?? undefined;
  if (parameters) describeParameters(recorder, attributes, parameters);
  attributes["gen_ai.usage.cost"] = usage.cost_usd ?? undefined;
  if (recorder.traceContent) attributes["gen_ai.output.messages"] = replyOf(message, finishReason, recorder.mask);
  if (!URL.canParse(binding.origin)) return;
  const { hostname, port, protocol } = new URL(binding.origin);
  attributes["server.address"] = hostname;
  attributes["server.port"] = Number(port) || (protocol === "https:" ? 443 : 80);
}

function describeParameters(recorder: Recorder, attributes: Attributes, parameters: JsonObject): void {
  for (const [given, name] of GEN_AI_PARAMETERS) {
    const value = parameters[given];
    if (typeof value === "number") attributes[`gen_ai.request.${name}`] = value;
  }
  // The others may hold text, such as a stop sequence or a user's name.
  if (Object.keys(parameters).length > 0)
    attributes["langfuse.observation.model.parameters"] = recorder.content(parameters);
}
