import type { Approval, Envelope } from "../contract/envelope.ts";
import { RunFailure } from "../contract/errors.ts";
import type { Decision } from "../contract/invocation.ts";
import type { Caller } from "../contract/vocabulary.ts";
import { addNeeds } from "../policy/quorum.ts";
import {
  approversIn,
  closeApproval,
  describeRejection,
  type NameDigest,
  updateApproval,
} from "../run-log/approvals.ts";
import type { Recorder } from "../run-log/recorder.ts";
import type { ApprovalRecord } from "../run-log/records.ts";
import { findRunOfApproval } from "../store/approval-rows.ts";
import { nameDigestOf } from "../store/name-digests.ts";
import { type RunRow, readRun } from "../store/run-rows.ts";
import { notFound, requireRole } from "./access.ts";
import { awaitRest, envelopeWithin, isAtRest, type WaitTimeout } from "./await-rest.ts";
import { closeCallbacks } from "./callback-results.ts";
import { contended } from "./contended.ts";
import { checkDecision } from "./decision-rules.ts";
import { type Ending, endRun } from "./ending.ts";
import { envelopeAfterCommit } from "./envelope.ts";
import { resumeRun } from "./execute.ts";
import { openForEvents } from "./open.ts";
import type { Runtime } from "./runtime.ts";
import { requireFit, requireNotOwnRun, type Voter, voterOf } from "./voters.ts";
import { countVote, escalated, grantIfMet, hasExpired, isRepeat } from "./votes.ts";

/** A rejected call is told to the model. Any other rejection ends the run. */
function endingAfter(approval: Approval): Ending | undefined {
  if (approval.status !== "rejected" && approval.status !== "expired") return undefined;
  const fail = (code: "node_rejected" | "output_rejected" | "recovery_exhausted", what: string): Ending => ({
    status: "failed",
    failure: new RunFailure(code, `${what}, because ${describeRejection(approval)}`),
  });
  if (approval.kind === "node") return fail("node_rejected", `The node ${approval.node} was not run`);
  if (approval.kind === "after_crash")
    return fail("recovery_exhausted", "The run's own code may have crashed a replica, and it was not run again");
  if (approval.kind === "output") return fail("output_rejected", "The output was not released");
  return approval.kind === "input" ? { status: "cancelled", by: approval.decided_by } : undefined;
}

/** Commits the decisions or callbacks that have just been recorded, with what follows: the end, the resumption or more waiting. */
export async function moveOn(
  runtime: Runtime,
  run: RunRow,
  recorder: Recorder,
  reason: "decided" | "callback" = "decided",
): Promise<Envelope> {
  const { replica, catalog } = runtime;
  const ending = [...recorder.ledger.approvals.values()].map(({ approval }) => endingAfter(approval)).find(Boolean);
  if (ending) {
    await closeCallbacks(runtime, run, recorder);
    await endRun(recorder, ending);
    return envelopeAfterCommit(runtime, recorder, ending.status);
  }
  if (recorder.ledger.pendingApprovals().length > 0) {
    await recorder.commit();
    return envelopeAfterCommit(runtime, recorder, "awaiting_approval");
  }
  // The queue leaves the run to a replica that has all that it needs, if there is one.
  const canRunHere = run.needs.every((need) => catalog.offers.includes(need));
  const slot = canRunHere ? replica.takeSlot(run.weight ?? 0) : undefined;
  const status = slot ? "running" : "queued";
  try {
    if (!slot) recorder.record("invocation.queued", { reason });
    await recorder.commit({ status, owner: slot && replica.id });
    if (slot) slot.fill(run.id, resumeRun(runtime, { ...run, ...recorder.journal.position, moves: 0 }));
    else replica.pull();
    return envelopeAfterCommit(runtime, recorder, status);
  } finally {
    slot?.release();
  }
}

/** Records the escalations and expiries whose time has come, and says whether there were any. */
function noteDueApprovals(recorder: Recorder, digest: NameDigest | undefined): boolean {
  const due = recorder.ledger.pendingApprovals().filter((approval) => hasExpired(approval) || escalated(approval));
  for (const approval of due) {
    const widened = escalated(approval);
    if (!widened) {
      closeApproval(recorder, approval, "expired");
      continue;
    }
    updateApproval(recorder, "approval.escalated", widened, digest);
    // Those who have voted may be enough for the entry that it has escalated to.
    const { approval: granted, closesAs } = grantIfMet(widened);
    if (closesAs) closeApproval(recorder, { ...granted, reviewer: granted.votes.at(-1)?.person ?? null }, closesAs);
  }
  return due.length > 0;
}

async function recordVote(
  runtime: Runtime,
  run: RunRow,
  recorder: Recorder,
  record: ApprovalRecord,
  from: { caller: Caller; voter: Voter; given: Decision },
): Promise<void> {
  const { caller, voter, given } = from;
  requireFit(record.approval, caller, given, voter);
  const { decision, needs: names = [] } = await checkDecision(runtime, run, recorder.ledger, record, given);
  const now = new Date();
  const comment = decision.comment ?? null;
  const vote = {
    ...voter,
    decision: decision.decision,
    comment: comment && recorder.redactor.text(comment),
    time: now.toISOString(),
  };
  const needs = addNeeds(
    record.approval,
    names,
    approversIn(runtime.catalog.registry, await runtime.definitions.of(run)),
    now.getTime(),
  );
  const { approval, closesAs } = countVote(record.approval, decision, vote, needs);
  if (!closesAs) return updateApproval(recorder, "approval.voted", approval, await nameDigestOf(runtime.store));
  const reviewer = caller.isPerson ? caller.keyName : (decision.reviewer ?? null);
  closeApproval(recorder, { ...approval, decided_by: caller.keyName, reviewer, comment }, closesAs);
}

export async function decide(
  runtime: Runtime,
  caller: Caller,
  approvalId: string,
  given: Decision,
  wait: WaitTimeout,
): Promise<Envelope> {
  requireRole(caller, "approver");
  const voter = voterOf(caller, given);
  const attempt = async (): Promise<{ run: RunRow; envelope?: Envelope }> => {
    const run = await findRunOfApproval(runtime.store, caller.tenant, approvalId);
    const recorder = run && (await openForEvents(runtime, run));
    const record = recorder?.ledger.approvals.get(approvalId.toLowerCase());
    if (!run || !recorder || !record) throw notFound("approval", approvalId);
    // Nobody is turned away only because the sweep is a moment late.
    if (run.status === "awaiting_approval" && escalated(record.approval)) {
      await expireApprovals(runtime, run.id);
      return attempt();
    }
    requireNotOwnRun(recorder.ledger.plan, caller, voter);
    if (isRepeat(record.approval, given, voter)) return { run };
    await recordVote(runtime, run, recorder, record, { caller, voter, given });
    return { run, envelope: await moveOn(runtime, run, recorder) };
  };
  const { run, envelope } = await contended(attempt);
  if (!envelope) return envelopeWithin(runtime, run, wait);
  return isAtRest(envelope.status) || wait.waitMs <= 0 ? envelope : awaitRest(runtime, run.id, wait);
}

/** Expires or escalates the run's approvals whose time is up, and says whether there were any. */
export function expireApprovals(runtime: Runtime, runId: string): Promise<boolean> {
  return contended(async () => {
    const run = await readRun(runtime.store, runId);
    if (run.status !== "awaiting_approval") return false;
    const recorder = await openForEvents(runtime, run);
    const hasChanged = noteDueApprovals(recorder, await nameDigestOf(runtime.store));
    if (hasChanged) await moveOn(runtime, run, recorder);
    return hasChanged;
  });
}
