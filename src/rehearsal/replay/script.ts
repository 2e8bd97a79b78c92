import { setTimeout as sleep } from "node:timers/promises";
import type { Approval } from "../../contract/envelope.ts";
import { type FailureCode, RunFailure } from "../../contract/errors.ts";
import type { Decision } from "../../contract/invocation.ts";
import { canonicalJson, type Json } from "../../contract/json.ts";
import type { PromptReference } from "../../definitions/agent.ts";
import type { Registry } from "../../definitions/registry.ts";
import type { ChatReply, ChatRequest } from "../../models/models.ts";
import type { Evaluation, PolicyVerdict } from "../../outbound/policy-server.ts";
import type { ToolCallRecord } from "../../run-log/records.ts";
import { cutAt, markCut } from "../../tools/outcome.ts";
import type { ToolOutcome, ToolRequest, ToolShape } from "../../tools/tool.ts";
import type { Round, RunActivity } from "../activity.ts";
import { OffScript, type ReadActivity, type Script } from "../stand-ins.ts";
import { brief, describeApproval, describeCall, fromFirstDifference } from "../wording.ts";
import type { Difference } from "./differences.ts";
import { questionOf } from "./question.ts";
import type { RecordedModelCall, RecordedToolCall, RunRecord } from "./record.ts";

/** How long a call that was never answered waits to be stopped by another branch, as it was then. */
const UNANSWERED_WAIT_MS = 2000;
/** The gate adds this to a tool's own words. */
const OUTCOME_NOTE = /\nAn attempt was cut off[^\n]*$/;

function wasAnswered({ reply, failure }: RecordedModelCall): boolean {
  return reply !== null || (failure !== null && failure.code !== "aborted");
}

function take<Item>(pool: Item[], ...tests: ((item: Item) => boolean)[]): Item | undefined {
  const index = tests.map((test) => pool.findIndex(test)).find((found) => found >= 0);
  return index === undefined ? undefined : pool.splice(index, 1)[0];
}

/** Answers from a record. Calls are matched by what they ask, since parallel branches come in any order. */
export class RecordScript implements Script {
  /** Seen while answering. */
  readonly differences: Difference[] = [];
  readonly hasPolicyServer: boolean;
  readonly #record: RunRecord;
  readonly #registry: Registry;
  readonly #modelCalls: RecordedModelCall[];
  readonly #toolCalls: RecordedToolCall[];
  readonly #sent = new Map<string, { call: RecordedToolCall; attempts: number }>();

  constructor(record: RunRecord, registry: Registry) {
    this.#record = record;
    this.#registry = registry;
    this.#modelCalls = record.modelCalls.toSorted((a, b) => Number(wasAnswered(b)) - Number(wasAnswered(a)));
    this.#toolCalls = record.toolCalls.filter(
      ({ attempts, status, same_as, preview_of }) => !same_as && !preview_of && (attempts > 0 || status === "failed"),
    );
    const { activity } = record;
    this.hasPolicyServer = [...activity.ledger.toolCalls.values()].some((call) =>
      activity.roundsOf(call).some(({ verdict }) => verdict),
    );
  }

  get unusedReplies(): number {
    return this.#modelCalls.filter(wasAnswered).length;
  }

  async reply(agentId: string, request: ChatRequest): ReturnType<Script["reply"]> {
    const { prompt, conversation } = questionOf(request.messages);
    const isLike = (call: RecordedModelCall) =>
      call.agent_id === agentId && call.question.conversation === conversation;
    const call = take(this.#modelCalls, (one) => isLike(one) && one.question.prompt === prompt, isLike);
    if (call && !wasAnswered(call)) {
      await sleep(UNANSWERED_WAIT_MS, undefined, { signal: request.signal }).catch(() => {});
      request.signal.throwIfAborted();
    }
    if (!call || !wasAnswered(call)) {
      const last = brief(request.messages.at(-1)?.content);
      throw new OffScript(`${agentId}'s model would be sent a conversation that it never answered, ending in ${last}`);
    }
    this.#compare(call, prompt, request);
    const { reply, usage, binding, failure } = call;
    if (!reply || !usage || !binding) throw new RunFailure(failure?.code as FailureCode, failure?.message ?? "");
    const calls = reply.calls.map(({ id: _id, ...requested }) => requested);
    return { reply: { ...reply, calls } as ChatReply, usage, binding };
  }

  async result(agentId: string, tool: string, request: ToolRequest, soFar: ReadActivity): Promise<ToolOutcome> {
    const { callId, arguments: args } = request;
    const { call, attempts } = this.#sent.get(callId) ?? {
      call: await this.#recordedCall(agentId, tool, request, soFar),
      attempts: 0,
    };
    if (!call || attempts >= Math.max(call.attempts, 1))
      throw new OffScript(`${describeCall({ tool, arguments: args })} would be sent, and has no recorded result`);
    this.#sent.set(callId, { call, attempts: attempts + 1 });
    const question = this.#record.activity.overtaken.has(call.approval?.approval_id ?? "") ? null : call.approval;
    const endedInDoubt = question?.kind === "unknown_outcome" && question.status !== "approved";
    if (attempts + 1 < call.attempts || endedInDoubt || call.result === null)
      return { status: "cut_off", text: "as in the record" };
    if (call.status !== "succeeded") return { status: "failed", text: call.result.replace(OUTCOME_NOTE, "") };
    const maxBytes = this.#registry.tools.get(tool)?.max_result_bytes ?? Number.POSITIVE_INFINITY;
    const isCutAlready = call.result.endsWith(markCut("", maxBytes));
    return { status: "succeeded", text: isCutAlready ? call.result : cutAt(call.result, maxBytes) };
  }

  /** A call that the policy server was never asked about is taken as allowed. */
  async verdict({ resource }: Evaluation, soFar: ReadActivity): Promise<PolicyVerdict> {
    return this.#inSameRound(await soFar(), resource.id, "verdict") ?? { verdict: "allow" };
  }

  decide(approval: Approval, soFar: RunActivity): Decision | undefined {
    const recorded = this.#record.activity.approvals.get(soFar.keyOf(approval.approval_id));
    if (!recorded) {
      // Taken as approved, so that the rest of the run is looked at too.
      if (approval.kind !== "input") return { decision: "approve" };
      throw new OffScript(`the graph would ask for ${describeApproval(approval)}, and no answer is recorded`);
    }
    const { status, decision, decided_arguments, comment } = recorded;
    if (status === "expired") return { decision: "reject" };
    if (decision === null) return undefined;
    const hasValue = decision === "resolve" || (decision === "edit" && !decided_arguments);
    return {
      decision,
      arguments: decided_arguments ?? undefined,
      value: hasValue ? this.#valueFor(recorded, soFar) : undefined,
      comment: comment ?? undefined,
    };
  }

  prompt(reference: PromptReference): string {
    const { agents, modelCalls } = this.#record;
    const usedIt = (id: string) => canonicalJson(agents.get(id)?.prompt) === canonicalJson(reference);
    const recorded = modelCalls.find(({ agent_id }) => usedIt(agent_id));
    return recorded?.question.prompt ?? `The Langfuse prompt ${canonicalJson(reference)}`;
  }

  shape(tool: string): ToolShape | undefined {
    return this.#record.modelCalls.flatMap(({ tools }) => tools).find(({ name }) => name === tool);
  }

  isUnavailable(tool: string): boolean {
    return this.#record.unavailableTools.includes(tool);
  }

  /** The answer to a possible repeat names a call, which has another id in the replay. */
  #valueFor({ kind, decided_value }: Approval, soFar: RunActivity): Json | undefined {
    if (kind !== "possible_repeat") return decided_value;
    return soFar.calls.get(this.#record.activity.keyOf(String(decided_value)))?.id ?? decided_value;
  }

  async #recordedCall(agentId: string, tool: string, { callId, arguments: args }: ToolRequest, soFar: ReadActivity) {
    const isLike = (call: RecordedToolCall) =>
      call.agent_id === agentId && call.tool === tool && canonicalJson(call.arguments) === canonicalJson(args);
    const previews = this.#record.toolCalls.filter((call) => call.preview_of && isLike(call));
    const now = previews.length > 0 ? await soFar() : undefined;
    if (!now?.ledger.toolCalls.get(callId)?.previewOf) return take(this.#toolCalls, isLike);
    const id = this.#counterpartOf(now, callId)?.id;
    return previews.find(({ call_id, attempts }) => call_id === id && attempts > 0);
  }

  #counterpartOf(now: RunActivity, callId: string): ToolCallRecord | undefined {
    const owner = now.ledger.toolCalls.get(callId)?.previewOf;
    return owner ? this.#inSameRound(now, owner, "preview") : this.#record.activity.calls.get(now.keyOf(callId));
  }

  /** What the recorded call had read after as many approvals. A round that it never had gets what it read last. */
  #inSameRound<Fact extends keyof Round>(now: RunActivity, callId: string, fact: Fact): Round[Fact] {
    const recorded = this.#counterpartOf(now, callId);
    const facts = (recorded ? this.#record.activity.roundsOf(recorded) : []).map((round) => round[fact]);
    const round = now.ledger.toolCalls.get(callId)?.approvals.length ?? 0;
    return facts.slice(round).find(Boolean) ?? facts.findLast(Boolean);
  }

  #compare(call: RecordedModelCall, prompt: string, { model, tools }: ChatRequest): void {
    const { agent_id: id, question, binding } = call;
    const note = (kind: Difference["kind"], message: string) => this.differences.push({ kind, message });
    if (prompt !== question.prompt) {
      const [was, is] = fromFirstDifference(question.prompt, prompt);
      note("prompt_changed", `${id}'s prompt was ${was} and is now ${is}`);
    }
    const [then, now] = [call.tools, tools].map((list) => new Map(list.map((one) => [one.name, canonicalJson(one)])));
    for (const { name } of [...call.tools, ...tools]) {
      if (then?.get(name) === now?.get(name)) continue;
      const how = !now?.has(name) ? "no longer offered" : then?.has(name) ? "described differently" : "newly offered";
      note("prompt_changed", `${name} is ${how} to ${id}'s model`);
    }
    const isStillBound = !binding || this.#registry.models.get(model)?.some((one) => one.model === binding.model);
    if (!isStillBound) note("model_changed", `${id} was answered by ${binding.model}, which ${model} no longer has`);
  }
}
