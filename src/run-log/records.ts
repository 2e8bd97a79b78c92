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
  task: string;
  /** A retry wants it made afresh. */
  isStale?: true;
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
  alias: string | undefined;
  key?: string;
  tool: string;
  /** This is null for a call that was refused at once. */
  effect: Effect | null;
  requested: JsonObject | null;
  attempts: number;
  approvals: ApprovalRecord[];
  /** A retry wants it made afresh. */
  isStale?: true;
  /** The call matched nothing while earlier calls of its tool were unclaimed. */
  mayRepeat?: true;
  /** A person said that it is this earlier call, so it is no call of its own. */
  sameAs?: ToolCallRecord;
  /** The later calls that a person said were this one. */
  repeats: ToolCallRecord[];
  previewOf?: string;
  /** Its latest preview. */
  preview?: ToolCallRecord;
  counted?: { of: string; totals: number[]; at: number };
  /** This is there once it has been sent with a `Callback-Url`. `expiresAt` is there if the last send was answered 202. */
  callback?: { sentAt: number; expiresAt?: number };
  refusal?: { status: "unauthorized" | "invalid" | "denied"; reason: string };
  ending?: { status: ToolEnding; result: Json; digest?: string; mayHaveActed?: true };
}

export function isAction(call: ToolCallRecord): boolean {
  return call.effect !== null && call.effect !== "read" && !call.sameAs;
}

/** The calls that an envelope's `actions` lists. */
export function listedActions(ledger: { toolCalls: ReadonlyMap<string, ToolCallRecord> }): ToolCallRecord[] {
  return [...ledger.toolCalls.values()].filter(isAction);
}

export function isGranted({ status }: Approval): boolean {
  return status === "approved" || status === "edited";
}

export function isTurnedDown({ status }: Approval): boolean {
  return status === "rejected" || status === "expired";
}

/** The arguments that the call runs with: the last reviewer's edit, or else as requested. */
export function argumentsOf(call: ToolCallRecord): JsonObject | null {
  return (
    call.approvals.findLast(({ approval }) => approval.decided_arguments)?.approval.decided_arguments ?? call.requested
  );
}

/** The approvals that were granted for the arguments that the call has now. */
export function grantsOf({ approvals }: ToolCallRecord): ApprovalRecord[] {
  const lastEdit = approvals.findLastIndex(({ approval }) => approval.status === "edited");
  return approvals
    .slice(Math.max(0, lastEdit))
    .filter(({ approval }) => approval.kind !== "possible_repeat" && isGranted(approval));
}

/** The people who approved the call as it is. An approval that a format 1 replica closed has no votes. */
export function approversOf(call: ToolCallRecord): string[] {
  const people = grantsOf(call).flatMap(({ approval: { votes, reviewer, decided_by } }) =>
    votes.length > 0 ? votes.flatMap(({ person }) => person ?? []) : (reviewer ?? decided_by ?? []),
  );
  return [...new Set(people)];
}

/** The approval that was asked for since the call was last sent. Sending a call uses its approval up. */
export function unusedApprovalOf(call: ToolCallRecord): ApprovalRecord | undefined {
  const last = call.approvals.at(-1);
  return last?.detail.attempts === call.attempts ? last : undefined;
}

export function statusOf(call: ToolCallRecord, runHasEnded: boolean): ActionStatus | "unauthorized" | "invalid" {
  if (call.sameAs) return statusOf(call.sameAs, runHasEnded);
  if (call.ending) return call.ending.status;
  if (call.refusal) return call.refusal.status === "denied" ? "rejected" : call.refusal.status;
  const approval = unusedApprovalOf(call)?.approval;
  if (call.attempts === 0) {
    if (approval && isTurnedDown(approval)) return "rejected";
    // Nobody rejected a call that the end of its run overtook.
    return runHasEnded ? "failed" : "pending";
  }
  if (approval?.status === "resolved") return "succeeded";
  return runHasEnded || (approval && approval.status !== "approved") ? "unknown" : "pending";
}

/** An action that waited, and was then refused by a narrower scope or schema, was turned down like any other. */
export function actionStatusOf(call: ToolCallRecord, runHasEnded: boolean): ActionStatus {
  const status = statusOf(call, runHasEnded);
  return status === "unauthorized" || status === "invalid" ? "rejected" : status;
}

/** Why a call was never sent, where no approval's own status says so. `runStatus` is there once the run has ended. */
export function whyUnsent(call: ToolCallRecord, runStatus: string | undefined): string | undefined {
  if (call.refusal) return call.refusal.reason;
  if (!runStatus || call.ending || call.attempts > 0 || statusOf(call, true) !== "failed") return undefined;
  if (runStatus === "succeeded") return "The graph did not make this call again after its pause, so it was not sent.";
  return `The run ${runStatus === "cancelled" ? "was cancelled" : "failed"} before this call was sent.`;
}

/** Whether the call may have taken effect, though nothing says that it did. */
export function isUnsettled(call: ToolCallRecord, runHasEnded: boolean): boolean {
  return isAction(call) && (call.ending?.mayHaveActed === true || statusOf(call, runHasEnded) === "unknown");
}

/** What the model is told of a call that has come to an end. */
export function resultOf(call: ToolCallRecord, state: StateLog): string | undefined {
  if (call.ending) return state.getValue(call.ending.result) as string;
  if (call.refusal?.status === "unauthorized") {
    return `Error: this call is not authorized and was not run: ${call.refusal.reason}. Do not try it again.`;
  }
  if (call.refusal?.status === "denied") return `Error: this call is denied and was not run: ${call.refusal.reason}`;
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
