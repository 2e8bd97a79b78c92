import type { JsonObject } from "../../contract/json.ts";
import type {
  CallContext,
  ModelCallDetail,
  ModelCallSummary,
  ToolCallDetail,
  ToolCallSummary,
} from "../../contract/records.ts";
import type { Ledger } from "../../run-log/ledger.ts";
import {
  argumentsOf,
  type ModelCallRecord,
  messagesOf,
  type RecordedReply,
  replyOf,
  resultOf,
  statusOf,
  type ToolCallRecord,
  toolsOf,
  whyUnsent,
} from "../../run-log/records.ts";
import { type Page, type PageRequest, slicePage } from "../../store/pages.ts";
import { type RunRow, readRun } from "../../store/run-rows.ts";
import { notFound, requireContent } from "../access.ts";
import { type RunHistory, readHistory, readLedger } from "../open.ts";
import type { Runtime } from "../runtime.ts";

const MAX_FORK_DEPTH = 16;

export type Knowledge = { context: CallContext; reply: RecordedReply | null };

export function knowledgeAt({ state }: RunHistory, call: ModelCallRecord | undefined): Knowledge {
  const messages: JsonObject[] = call ? (messagesOf(call, state) as JsonObject[]) : [];
  return { context: { model_call_id: call?.id ?? null, messages }, reply: (call && replyOf(call, state)) ?? null };
}

/** What the model knew when it asked for a call. For a fork, it may have asked in the original. */
export async function knowledgeBehind(
  runtime: Runtime,
  run: RunRow,
  history: RunHistory,
  call: ToolCallRecord,
): Promise<Knowledge> {
  let at = { run, history };
  for (let depth = 0; depth <= MAX_FORK_DEPTH; depth += 1) {
    const asking = at.history.ledger.askedBy.get(call.alias || call.id);
    if (asking) return knowledgeAt(at.history, asking);
    const original =
      call.alias && at.history.ledger.plan.from && at.run.parent_id && (await readRun(runtime.store, at.run.parent_id));
    if (!original || original.erased_at) break;
    at = { run: original, history: await readHistory(runtime, original) };
  }
  return knowledgeAt(history, undefined);
}

function summariseToolCall(ledger: Ledger, call: ToolCallRecord): ToolCallSummary {
  return {
    call_id: call.id,
    agent_id: call.chain.at(-1) ?? "",
    tool: call.tool,
    effect: call.effect,
    arguments: argumentsOf(call),
    status: statusOf(call, ledger.ending !== undefined),
    reason: whyUnsent(call, ledger.ending?.status),
    same_as: call.sameAs?.id,
    preview_of: call.previewOf,
    attempts: call.attempts,
    requested_at: new Date(call.time).toISOString(),
  };
}

function summariseModelCall(ledger: Ledger, call: ModelCallRecord): ModelCallSummary {
  const unanswered = call.abandoned || ledger.ending ? "unknown" : "pending";
  return {
    id: call.id,
    agent_id: call.chain.at(-1) ?? "",
    model: call.model,
    status: call.replied ? "succeeded" : call.failure ? "failed" : unanswered,
    binding: call.replied?.binding ?? null,
    usage: call.replied?.usage ?? null,
    requested_at: new Date(call.time).toISOString(),
  };
}

export async function listToolCalls(runtime: Runtime, run: RunRow, page: PageRequest): Promise<Page<ToolCallSummary>> {
  const ledger = await readLedger(runtime, run);
  const { items, next_cursor } = slicePage([...ledger.toolCalls.values()], ({ id }) => id, page);
  return { items: items.map((call) => summariseToolCall(ledger, call)), next_cursor };
}

export async function listModelCalls(
  runtime: Runtime,
  run: RunRow,
  page: PageRequest,
): Promise<Page<ModelCallSummary>> {
  const ledger = await readLedger(runtime, run);
  const { items, next_cursor } = slicePage([...ledger.modelCalls.values()], ({ id }) => id, page);
  return { items: items.map((call) => summariseModelCall(ledger, call)), next_cursor };
}

export async function getToolCall(runtime: Runtime, run: RunRow, id: string): Promise<ToolCallDetail> {
  const history = await readHistory(runtime, requireContent(run));
  const call = history.ledger.toolCalls.get(id);
  if (!call) throw notFound("tool call", id);
  const approvals = call.approvals.map(({ approval }) => approval);
  return {
    ...summariseToolCall(history.ledger, call),
    requested_arguments: call.requested,
    context: (await knowledgeBehind(runtime, run, history, call)).context,
    approval: approvals.at(-1) ?? null,
    approvals,
    result: resultOf(call, history.state) ?? null,
  };
}

export async function getModelCall(runtime: Runtime, run: RunRow, id: string): Promise<ModelCallDetail> {
  const history = await readHistory(runtime, requireContent(run));
  const call = history.ledger.modelCalls.get(id);
  if (!call) throw notFound("model call", id);
  const { context, reply } = knowledgeAt(history, call);
  const summary = summariseModelCall(history.ledger, call);
  return {
    ...summary,
    messages: context.messages,
    tools: toolsOf(call, history.state),
    reply,
    failure: call.failure ?? null,
  };
}
