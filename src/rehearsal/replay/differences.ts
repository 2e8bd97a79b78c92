import type { Approval, Envelope, RunEvent } from "../../contract/envelope.ts";
import { asText, canonicalJson } from "../../contract/json.ts";
import {
  activityOf,
  brief,
  describeApproval,
  describeCall,
  fromFirstDifference,
  type RunActivity,
} from "../activity.ts";
import type { RehearsalResult } from "../stage.ts";
import { acceptanceIn, type RunRecord } from "./record.ts";

export interface Difference {
  kind:
    | "invocation_refused"
    | "newly_refused"
    | "no_longer_refused"
    | "newly_gated"
    | "no_longer_gated"
    | "approval_expired"
    | "limit_hit"
    | "prompt_changed"
    | "model_changed"
    | "call_changed"
    | "outcome_changed"
    | "off_record";
  message: string;
}

function* inCalls(then: RunActivity, now: RunActivity, isWhole: boolean): Generator<Difference> {
  for (const [key, call] of now.calls) {
    const recorded = then.calls.get(key);
    const what = describeCall(call);
    if (!recorded) yield { kind: "call_changed", message: `${what} is a new call` };
    else if (call.refusal !== undefined && recorded.refusal === undefined)
      yield { kind: "newly_refused", message: `${what}: ${call.refusal}` };
    else if (call.refusal === undefined && recorded.refusal !== undefined)
      yield { kind: "no_longer_refused", message: `${what}, refused then because ${recorded.refusal}` };
    else if (call.effect !== recorded.effect)
      yield { kind: "call_changed", message: `${what} was ${recorded.effect} and is now ${call.effect}` };
  }
  for (const [key, call] of isWhole ? then.calls : [])
    if (!now.calls.has(key)) yield { kind: "call_changed", message: `${describeCall(call)} is no longer called` };
}

function spanMs(from: string, to: string | null): number {
  return to === null ? Number.NaN : Date.parse(to) - Date.parse(from);
}

function* inOneApproval(then: Approval, now: Approval): Generator<Difference> {
  const what = describeApproval(now);
  const [waitedMs, ttlMs] = [spanMs(then.requested_at, then.closed_at), spanMs(now.requested_at, now.expires_at)];
  if (then.decision && waitedMs > ttlMs)
    yield { kind: "approval_expired", message: `${what} was decided after ${waitedMs} ms, and now has ${ttlMs} ms` };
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
    const call = [...then.calls.values()].find(({ id }) => id === approval.call_id);
    if (now.approvals.has(key) || !(call ? now.calls.get(call.key)?.wasSent : isWhole)) continue;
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

/** The time that a run spent neither queued nor waiting for a person. */
function workingMs(events: RunEvent[]): number {
  const isIdleAfter = /^(invocation\.(accepted|paused|queued)|approval\.)/;
  const spans = events.map(({ type, time }, index) =>
    isIdleAfter.test(type) ? 0 : spanMs(time, events[index + 1]?.time ?? time),
  );
  return spans.reduce((sum, span) => sum + span, 0);
}

/** A replay takes no time, so the time limit is held against the recorded clock. */
function* inTime(record: RunRecord, { events }: RehearsalResult): Generator<Difference> {
  const allowedMs = acceptanceIn(events).limits.timeout_ms;
  const tookMs = workingMs(record.events);
  if (allowedMs < acceptanceIn(record.events).limits.timeout_ms && tookMs > allowedMs)
    yield { kind: "limit_hit", message: `it worked for ${tookMs} ms, and timeout_ms is now ${allowedMs}` };
}

/** `endsAlike`: it came to the recorded end by the recorded steps, though perhaps through other gates. */
export function compare(record: RunRecord, performance: RehearsalResult, unusedReplies: number) {
  const { offScript } = performance;
  const now = activityOf(performance.events);
  const outcome: Difference | undefined =
    offScript === undefined
      ? inOutcome(record, performance, now)
      : { kind: "off_record", message: `${offScript}. What would follow is not known.` };
  const endsAlike = outcome === undefined;
  const differences = [
    ...inCalls(record.activity, now, endsAlike),
    ...inApprovals(record.activity, now, endsAlike),
    ...inTime(record, performance),
  ];
  if (outcome) differences.push(outcome);
  else if (unusedReplies > 0)
    differences.push({ kind: "outcome_changed", message: `it ends alike, but ${unusedReplies} model calls sooner` });
  return { differences, endsAlike };
}
