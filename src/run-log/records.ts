import type { OfferedTool, WireMessage } from "../contract/chat.ts";
import type { ActionStatus, Approval } from "../contract/envelope.ts";
import type { Json, JsonObject } from "../contract/json.ts";
import type { Effect } from "../contract/vocabulary.ts";
import type { ChatReply, RequestedCall } from "../models/models.ts";
import type { StateLog } from "../store/state/state-log.ts";
import type { ApprovalDetail, Events, ToolEnding } from "./events.ts";

/** A model's reply, with the runtime's own id on each call. */
export type RecordedReply = Omit<ChatReply, "calls"> & { calls: (RequestedCall & { id: string })[] };

export interface ModelCallRecord {
  id: string;
  /** From the invoked agent down to the one that called. */
  chain: string[];
  model: string;
  time: number;
  request: Events["model.requested"]["detail"];
  /** No other call of its task was open at any time while it was. */
  solo: boolean;
  replied?: Events["model.replied"]["data"] & Events["model.replied"]["detail"];
  failure?: { code: string; message: string };
  /** The process that made it is gone. */
  abandoned?: true;
}

export interface ApprovalRecord {
  approval: Approval;
  detail: ApprovalDetail;
}

export interface ToolCallRecord {
  id: string;
  chain: string[];
  task: string;
  time: number;
  solo: boolean;
  alias: string | undefined;
  tool: string;
  /** Null for a call that was refused at once. */
  effect: Effect | null;
  requested: JsonObject | null;
  attempts: number;
  approvals: ApprovalRecord[];
  refusal?: { status: "unauthorized" | "invalid"; reason: string };
  ending?: { status: ToolEnding; result: Json; digest?: string };
}

export function isAction(call: ToolCallRecord): boolean {
  return call.effect !== null && call.effect !== "read";
}

/** The calls that an envelope's `actions` lists. */
export function listedActions(ledger: { toolCalls: ReadonlyMap<string, ToolCallRecord> }): ToolCallRecord[] {
  return [...ledger.toolCalls.values()].filter(isAction);
}

/** The arguments that the call runs with: the last reviewer's edit, or else as requested. */
export function argumentsOf(call: ToolCallRecord): JsonObject | null {
  return (
    call.approvals.findLast(({ approval }) => approval.decided_arguments)?.approval.decided_arguments ?? call.requested
  );
}

export function statusOf(call: ToolCallRecord, runHasEnded: boolean): ActionStatus | "unauthorized" | "invalid" {
  if (call.ending) return call.ending.status;
  if (call.refusal) return call.refusal.status;
  const last = call.approvals.at(-1);
  const status = last?.approval.status;
  if (call.attempts === 0) return runHasEnded || status === "rejected" || status === "expired" ? "rejected" : "pending";
  const isInDoubt = last?.approval.kind === "unknown_outcome" && last.detail.attempts === call.attempts;
  if (isInDoubt && status === "resolved") return "succeeded";
  return runHasEnded || (isInDoubt && status !== "approved") ? "unknown" : "pending";
}

/** What the model is told of a call that has come to an end. */
export function resultOf(call: ToolCallRecord, state: StateLog): string | undefined {
  if (call.ending) return state.getValue(call.ending.result) as string;
  if (call.refusal?.status === "unauthorized") {
    return `Error: this call is not authorized and was not run: ${call.refusal.reason}. Do not try it again.`;
  }
  return call.refusal && `Error: the call was not run, because ${call.refusal.reason}. Correct it and try again.`;
}

export function replyOf(call: ModelCallRecord, state: StateLog): RecordedReply | undefined {
  return call.replied && (state.getValue(call.replied.reply) as RecordedReply);
}

export function messagesOf(call: ModelCallRecord, state: StateLog): WireMessage[] {
  return state.getValue(call.replied?.sent ?? call.request.messages) as WireMessage[];
}

export function toolsOf(call: ModelCallRecord, state: StateLog): OfferedTool[] {
  return state.getValue(call.request.tools) as OfferedTool[];
}
