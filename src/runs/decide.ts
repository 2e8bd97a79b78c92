import type { Approval, Envelope } from "../contract/envelope.ts";
import { Refusal, RunFailure } from "../contract/errors.ts";
import type { Decision } from "../contract/invocation.ts";
import type { Caller } from "../contract/vocabulary.ts";
import { closeApproval, describeRejection } from "../run-log/approvals.ts";
import type { Recorder } from "../run-log/recorder.ts";
import { findRunOfApproval } from "../store/approval-rows.ts";
import { type RunRow, readRun } from "../store/run-rows.ts";
import { notFound, requireRole } from "./access.ts";
import { awaitRest, envelopeWithin, isAtRest, type WaitTimeout } from "./await-rest.ts";
import { contended } from "./contended.ts";
import { checkDecision, isSameDecision, STATUS_AFTER } from "./decision-rules.ts";
import { type Ending, endRun } from "./ending.ts";
import { envelopeAfterCommit } from "./envelope.ts";
import { resumeRun } from "./execute.ts";
import { openForEvents } from "./open.ts";
import type { Runtime } from "./runtime.ts";

/** A rejected call is told to the model. Any other rejection ends the run. */
function endingAfter(approval: Approval): Ending | undefined {
  if (approval.status !== "rejected" && approval.status !== "expired") return undefined;
  const fail = (code: "node_rejected" | "output_rejected", what: string): Ending => ({
    status: "failed",
    failure: new RunFailure(code, `${what}, because ${describeRejection(approval)}`),
  });
  if (approval.kind === "node") return fail("node_rejected", `The node ${approval.node} was not run`);
  if (approval.kind === "output") return fail("output_rejected", "The output was not released");
  return approval.kind === "input" ? { status: "cancelled", by: approval.decided_by } : undefined;
}

/** Commits the approvals that have just been closed, with what follows: the end, the resumption or more waiting. */
async function moveOn(runtime: Runtime, run: RunRow, recorder: Recorder): Promise<Envelope> {
  const { replica, catalog } = runtime;
  const ending = [...recorder.ledger.approvals.values()].map(({ approval }) => endingAfter(approval)).find(Boolean);
  if (ending) {
    await endRun(recorder, ending);
    return envelopeAfterCommit(runtime, recorder, ending.status);
  }
  if (recorder.ledger.pendingApprovals().length > 0) {
    await recorder.commit();
    return envelopeAfterCommit(runtime, recorder, "awaiting_approval");
  }
  // The queue leaves the run to a replica that has all that it needs, if there is one.
  const canRunHere = run.needs.every((need) => catalog.offers.includes(need));
  const slot = canRunHere ? replica.takeSlot() : undefined;
  const status = slot ? "running" : "queued";
  try {
    if (!slot) recorder.record("invocation.queued", { reason: "decided" });
    await recorder.commit({ status, owner: slot && replica.id });
    if (slot) slot.fill(run.id, resumeRun(runtime, { ...run, ...recorder.journal.position, moves: 0 }));
    else replica.pull();
    return envelopeAfterCommit(runtime, recorder, status);
  } finally {
    slot?.release();
  }
}

function hasExpired({ status, expires_at }: Approval): boolean {
  return status === "expired" || (status === "pending" && expires_at !== null && Date.parse(expires_at) <= Date.now());
}

/** Refuses a decision on an approval that is closed, and says whether it is a harmless repeat. */
function isRepeat(approval: Approval, decision: Decision): boolean {
  if (decision.digest !== undefined && decision.digest !== approval.digest) {
    throw new Refusal(
      "digest_mismatch",
      "The digest is not this approval's: you were shown something else. Read it again.",
    );
  }
  if (hasExpired(approval)) throw new Refusal("approval_closed", `The approval expired at ${approval.expires_at}.`);
  if (approval.status === "cancelled")
    throw new Refusal("approval_closed", "The approval was closed when its run ended.");
  if (approval.status === "pending") return false;
  if (isSameDecision(approval, decision)) return true;
  const who = approval.reviewer ?? approval.decided_by;
  throw new Refusal("already_decided", `The approval has already been ${approval.status}${who ? ` by ${who}` : ""}.`);
}

export async function decide(
  runtime: Runtime,
  caller: Caller,
  approvalId: string,
  decision: Decision,
  wait: WaitTimeout,
): Promise<Envelope> {
  requireRole(caller, "approver");
  const { run, envelope } = await contended(async () => {
    const run = await findRunOfApproval(runtime.store, caller.tenant, approvalId);
    const recorder = run && (await openForEvents(runtime, run));
    const record = recorder?.ledger.approvals.get(approvalId.toLowerCase());
    if (!run || !recorder || !record) throw notFound("approval", approvalId);
    if (caller.keyName !== null && caller.keyName === recorder.ledger.plan.invoked_by) {
      throw new Refusal("forbidden", "The key that started a run cannot decide its approvals. Use another key.");
    }
    if (isRepeat(record.approval, decision)) return { run };
    const checked = await checkDecision(runtime, run, recorder.ledger, record, decision);
    closeApproval(recorder, record.approval, STATUS_AFTER[decision.decision], {
      decision: checked,
      keyName: caller.keyName,
    });
    return { run, envelope: await moveOn(runtime, run, recorder) };
  });
  if (!envelope) return envelopeWithin(runtime, run, wait);
  return isAtRest(envelope.status) || wait.waitMs <= 0 ? envelope : awaitRest(runtime, run.id, wait);
}

/** Closes the run's approvals whose time is up, and says whether there were any. */
export function expireApprovals(runtime: Runtime, runId: string): Promise<boolean> {
  return contended(async () => {
    const run = await readRun(runtime.store, runId);
    if (run.status !== "awaiting_approval") return false;
    const recorder = await openForEvents(runtime, run);
    const expired = recorder.ledger.pendingApprovals().filter(hasExpired);
    for (const approval of expired) closeApproval(recorder, approval, "expired");
    if (expired.length > 0) await moveOn(runtime, run, recorder);
    return expired.length > 0;
  });
}
