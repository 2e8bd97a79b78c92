import { randomUUID } from "node:crypto";
import type { OfferedTool, WireMessage } from "../contract/chat.ts";
import { messageOf, RunFailure } from "../contract/errors.ts";
import type { JsonObject } from "../contract/json.ts";
import { merge } from "../contract/merge.ts";
import type { ChatRequest, ChatResult } from "../models/models.ts";
import type { RecordedReply } from "../run-log/records.ts";
import { isUnderCostBudget } from "./budgets.ts";
import { originOf, withoutUnansweredTurns } from "./earlier-calls.ts";
import { ForGraph, Halted } from "./flow.ts";
import { type AgentScope, outboundHeaders } from "./governed-run.ts";
import type { Task } from "./tasks.ts";
import { replyAsWire } from "./wire.ts";

export interface Question {
  messages: readonly WireMessage[];
  /** The tools to offer, as far as they are permitted. */
  toolNames: readonly string[];
  /** An answer must fit them all. */
  schemas: readonly JsonObject[];
  parameters?: JsonObject;
  /** The graph's own, such as a node's time-out. */
  signal?: AbortSignal;
}

/** A stop came on between two attempts at one call. */
export class Stopped extends Halted {}

type Prepared = Question & { id: string; tools: OfferedTool[] } & Pick<ChatRequest, "attachments">;

/** Sends a call that has been recorded as requested, and records how it ended. */
export async function sendModelCall(scope: AgentScope, task: Task, call: Prepared): Promise<RecordedReply> {
  const { run, definition } = scope;
  const { metrics, models } = run.services;
  const prompt = run.plan.prompts?.find(([agentId]) => agentId === scope.id)?.[1];
  const span = run
    .spanOf(task)
    .model({ id: call.id, model: definition.model, messages: call.messages, tools: call.tools, prompt });
  const tokens = tokenStream(scope, call.id);
  const startedAt = performance.now();
  const seconds = () => (performance.now() - startedAt) / 1000;
  try {
    const result = await models.chat(
      merge(chatRequest(scope, task, call), {
        headers: outboundHeaders(run, span),
        onToken: tokens.push,
      }),
    );
    tokens.end();
    const reply = recordReply(scope, call, result);
    span.end({
      binding: result.binding,
      message: replyAsWire(reply),
      finishReason: reply.finish_reason,
      usage: result.usage,
      parameters: result.parameters,
    });
    metrics.modelCall(definition.model, "succeeded", seconds(), result.usage);
    return reply;
  } catch (error) {
    const isGraphsOwn = call.signal?.aborted === true && !(error instanceof RunFailure || error instanceof Halted);
    if (!(error instanceof RunFailure || error instanceof Halted || isGraphsOwn)) throw error;
    const code = error instanceof RunFailure ? error.code : "aborted";
    const message = error instanceof Halted ? "The run stopped before the model answered." : messageOf(error);
    run.record("model.failed", { model_call_id: call.id, code, message });
    span.end(code === "aborted" ? {} : { error: { type: code, message } });
    metrics.modelCall(definition.model, code, seconds());
    throw isGraphsOwn ? new ForGraph(message, { cause: error }) : error;
  }
}

function chatRequest(scope: AgentScope, task: Task, call: Prepared): Omit<ChatRequest, "headers" | "onToken"> {
  const { run } = scope;
  const { model } = scope.definition;
  const { mode } = run.recorder;
  const { harmlessSignal } = run.flow;
  return {
    asker: { invocationId: run.plan.invocation_id, agentId: scope.id },
    model,
    mode,
    signal: call.signal ? AbortSignal.any([harmlessSignal, call.signal]) : harmlessSignal,
    deadline: run.deadline,
    beforeAttempt() {
      if (!run.stopFor(scope)) return;
      run.waitForStop(scope);
      throw new Stopped();
    },
    onBlocked: (host) => run.record("agent.egress.blocked", { agent_id: scope.id, host, mode, model }, undefined, task),
    messages: withoutUnansweredTurns(run, call.messages),
    attachments: call.attachments,
    originOf: (callId) => originOf(run, callId),
    tools: call.tools,
    schemas: call.schemas,
    parameters: call.parameters,
    wantsTokens: run.services.tokens.isWanted(run.recorder.run.id),
    needsCost: isUnderCostBudget(scope) || scope.chain.some((id) => run.limitsOf(id).max_cost_usd !== undefined),
  };
}

/** Masks tokens on their way to readers, holding back what may be the start of a secret. */
function tokenStream({ run, id: agent_id }: AgentScope, model_call_id: string) {
  let current:
    | { attempt: number; offset: number; unsent: string; masker: { push(chunk: string): string; end(): string } }
    | undefined;
  const send = (text: string | undefined) => {
    if (!text || !current) return;
    const { attempt, offset } = current;
    const runId = run.recorder.run.id;
    // A reader who comes late gets, from the first token on, what it missed.
    current.unsent += text;
    if (!run.services.tokens.isWanted(runId)) return;
    run.services.tokens.send(runId, { model_call_id, agent_id, attempt, offset, text: current.unsent });
    current.offset += current.unsent.length;
    current.unsent = "";
  };
  return {
    push(text: string, attempt: number) {
      if (current?.attempt !== attempt)
        current = { attempt, offset: 0, unsent: "", masker: run.recorder.redactor.stream() };
      send(current.masker.push(text));
    },
    end: () => send(current?.masker.end()),
  };
}

function recordReply(scope: AgentScope, call: Prepared, result: ChatResult): RecordedReply {
  const { run } = scope;
  const calls = result.reply.calls.map((requested) => ({ id: randomUUID(), ...requested }));
  const reply = merge(result.reply, { calls });
  // The state log stores each message once, and a list as its difference from an earlier one.
  const sent = result.sent === call.messages ? undefined : run.state.putValue(result.sent);
  const provider = result.provider && run.state.putValue(result.provider);
  // The span has the finer counts. The record's usage is public, and keeps its four members.
  const { input_tokens, output_tokens, counted_tokens, cost_usd } = result.usage;
  const usage = { input_tokens, output_tokens, counted_tokens, cost_usd };
  run.record(
    "model.replied",
    { model_call_id: call.id, binding: result.binding, usage, call_ids: calls.map(({ id }) => id) },
    { reply: run.state.putValue(reply), sent, provider },
  );
  for (const { code, message } of result.warnings ?? []) run.warn(code, `${scope.id}: ${message}`);
  return reply;
}
