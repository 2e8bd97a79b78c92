import type { Approval, Envelope } from "../../contract/envelope.ts";
import { asText, canonicalJson } from "../../contract/json.ts";
import type { ToolCallRecord } from "../../run-log/records.ts";
import { asRequested, type RunActivity } from "../activity.ts";
import type { RehearsalResult } from "../stage.ts";
import { brief, describeApproval, describeCall, fromFirstDifference } from "../wording.ts";
import type { RunRecord } from "./record.ts";

export interface Difference {
  kind:
    | "invocation_refused"
    | "newly_refused"
    | "no_longer_refused"
    | "newly_denied"
    | "no_longer_denied"
    | "newly_gated"
    | "no_longer_gated"
    | "approvers_changed"
    | "approval_expired"
    | "limit_hit"
    | "prompt_changed"
    | "model_changed"
    | "call_changed"
    | "outcome_changed"
    | "off_record";
  message: string;
}

/** Rules and the policy server deny a call. Its scope or schema refuses it. */
function turnedAwayAs({ refusal }: ToolCallRecord): "denied" | "refused" | undefined {
  return refusal && (refusal.status === "denied" ? "denied" : "refused");
}

function inOneCall(then: ToolCallRecord | undefined, now: ToolCallRecord): Difference | undefined {
  const what = describeCall(asRequested(now));
  if (!then) return { kind: "call_changed", message: `${what} is a new call` };
  const [was, is] = [turnedAwayAs(then), turnedAwayAs(now)];
  if (is && is !== was) return { kind: `newly_${is}`, message: `${what}: ${now.refusal?.reason}` };
  if (was && !is) return { kind: `no_longer_${was}`, message: `${what}, ${was} then: ${then.refusal?.reason}` };
  if (now.effect === then.effect) return undefined;
  return { kind: "call_changed", message: `${what} was ${then.effect} and is now ${now.effect}` };
}

function* inCalls(then: RunActivity, now: RunActivity, isWhole: boolean): Generator<Difference> {
  for (const [key, call] of now.calls) {
    const difference = inOneCall(then.calls.get(key), call);
    if (difference) yield difference;
  }
  for (const [key, call] of isWhole ? then.calls : []) {
    if (now.calls.has(key)) continue;
    yield { kind: "call_changed", message: `${describeCall(asRequested(call))} is no longer called` };
  }
}

function spanMs(from: string, to: string | null): number {
  return to === null ? Number.NaN : Date.parse(to) - Date.parse(from);
}

function describeNeeds({ needs }: Approval): string {
  const each = needs.map(({ group, quorum }) => (group === null ? "anyone" : `${quorum} of ${group}`));
  return each.sort().join(" and ") || "anyone";
}

function* inOneApproval(then: Approval, now: Approval): Generator<Difference> {
  const what = describeApproval(now);
  const [waitedMs, ttlMs] = [spanMs(then.requested_at, then.closed_at), spanMs(now.requested_at, now.expires_at)];
  if (then.decision && waitedMs > ttlMs)
    yield { kind: "approval_expired", message: `${what} was decided after ${waitedMs} ms, and now has ${ttlMs} ms` };
  if (describeNeeds(then) !== describeNeeds(now))
    yield {
      kind: "approvers_changed",
      message: `${what} needed ${describeNeeds(then)}, and now ${describeNeeds(now)}`,
    };
  if (canonicalJson(then.fixed_arguments) !== canonicalJson(now.fixed_arguments))
    yield { kind: "call_changed", message: `${what} now has the fixed arguments ${brief(now.fixed_arguments)}` };
}

function* inApprovals(then: RunActivity, now: RunActivity, isWhole: boolean): Generator<Difference> {
  for (const [key, approval] of now.approvals) {
    const recorded = then.approvals.get(key);
    if (recorded) yield* inOneApproval(recorded, approval);
    else yield { kind: "newly_gated", message: `${describeApproval(approval)}: ${approval.reason}` };
  }
  for (const [key, approval] of then.approvals) {
    const wasPassed = approval.call_id === null ? isWhole : now.calls.get(then.keyOf(approval.call_id))?.attempts;
    if (now.approvals.has(key) || !wasPassed) continue;
    const message = `${describeApproval(approval)}, ${approval.status} then, after: ${approval.reason}`;
    yield { kind: "no_longer_gated", message };
  }
}

/** A run that was cancelled while it waited is played up to that wait. */
function endingOf({ status, failure }: Envelope, { approvals }: RunActivity): string {
  const closed = [...approvals.values()];
  const wasDeclined = closed.some((one) => one.kind === "input" && ["rejected", "expired"].includes(one.status));
  if (status === "cancelled" && !wasDeclined) return "awaiting_approval";
  return failure ? `failed (${[failure.code, failure.limit].filter(Boolean).join(", ")})` : status;
}

function inOutcome(record: RunRecord, { envelope }: RehearsalResult, now: RunActivity): Difference | undefined {
  const [was, is] = [endingOf(record.envelope, record.activity), endingOf(envelope, now)];
  const { failure, output } = envelope;
  if (was !== is) {
    const message = `${was} then, ${is} now${failure ? `: ${failure.message}` : ""}`;
    return { kind: failure?.limit ? "limit_hit" : "outcome_changed", message };
  }
  if (canonicalJson(output) === canonicalJson(record.envelope.output)) return undefined;
  const [before, after] = fromFirstDifference(asText(record.envelope.output), asText(output));
  return { kind: "outcome_changed", message: `the output was ${before} and is now ${after}` };
}

/** A replay takes no time, so the time limit is held against the recorded clock. */
function* inTime({ ledger: then }: RunActivity, { ledger: now }: RunActivity): Generator<Difference> {
  const allowedMs = now.plan.limits.timeout_ms;
  if (allowedMs < then.plan.limits.timeout_ms && then.activeMs > allowedMs)
    yield { kind: "limit_hit", message: `it worked for ${then.activeMs} ms, and timeout_ms is now ${allowedMs}` };
}

/** `endsAlike`: it came to the recorded end by the recorded steps, though perhaps through other gates. */
export function compare(record: RunRecord, performance: RehearsalResult, unusedReplies: number) {
  const { offScript, activity: now } = performance;
  const outcome: Difference | undefined =
    offScript === undefined
      ? inOutcome(record, performance, now)
      : { kind: "off_record", message: `${offScript}. What would follow is not known.` };
  const endsAlike = outcome === undefined;
  const differences = [
    ...inCalls(record.activity, now, endsAlike),
    ...inApprovals(record.activity, now, endsAlike),
    ...inTime(record.activity, now),
  ];
  if (outcome) differences.push(outcome);
  else if (unusedReplies > 0)
    differences.push({ kind: "outcome_changed", message: `it ends alike, but ${unusedReplies} model calls sooner` });
  return { differences, endsAlike };
}
