import type { Envelope } from "../contract/envelope.ts";
import { Refusal } from "../contract/errors.ts";
import { type Caller, hasEnded } from "../contract/vocabulary.ts";
import type { Events } from "../run-log/events.ts";
import { receiptSigner } from "../run-log/receipt.ts";
import type { Recorder } from "../run-log/recorder.ts";
import { markPendingActionsUnknown } from "../store/action-rows.ts";
import { readPendingApprovalRows } from "../store/approval-rows.ts";
import { seize } from "../store/leases.ts";
import { type RunRow, readRun } from "../store/run-rows.ts";
import { requireRole, requireRun } from "./access.ts";
import { closeCallbacks } from "./callback-results.ts";
import { contended } from "./contended.ts";
import { endRun } from "./ending.ts";
import { envelopeAfterCommit, readEnvelope, toEnvelope } from "./envelope.ts";
import { lastWriteOf } from "./lost-work.ts";
import { openForEvents, openJournalAt } from "./open.ts";
import type { Runtime } from "./runtime.ts";

/** Only a run that has ended can be erased, so one whose key is lost or whose log is damaged must end too. */
async function cancelUnreadable(runtime: Runtime, run: RunRow, { keyName }: Caller): Promise<Envelope> {
  const { store, log } = runtime;
  const journal = openJournalAt(runtime, run);
  for (const { id, created_at } of await readPendingApprovalRows(store, run.id))
    journal.indexApproval({ id, status: "cancelled", created_at: created_at.toISOString(), expires_at: null });
  const status = "cancelled";
  const ending: Events["invocation.ended"]["data"] = { status, output: null, failure: null };
  journal.append("invocation.ended", keyName === null ? ending : { ...ending, cancelled_by: keyName });
  await journal.commit({ status, sign: receiptSigner(runtime.settings.signingKeys, run, { status }) });
  await markPendingActionsUnknown(store, run.id);
  log.warn({ tenant: run.tenant, invocation_id: run.invocation_id }, "cancelled a run whose content cannot be read");
  return toEnvelope(runtime, run, await readRun(store, run.id), undefined);
}

async function openToEnd(runtime: Runtime, run: RunRow): Promise<Recorder> {
  const recorder = await openForEvents(runtime, run);
  await closeCallbacks(runtime, run, recorder);
  return recorder;
}

/**
 * Ends a run from any replica. Its owner need not be alive: it can commit nothing afterwards, and closes its sockets
 * at its next heartbeat. A run that has ended stays as it is.
 */
export async function cancel(runtime: Runtime, caller: Caller, invocationId: string): Promise<Envelope> {
  requireRole(caller, "invoker", "admin");
  const { replica, store } = runtime;
  return contended(async () => {
    const found = await requireRun(runtime, caller, invocationId);
    if (hasEnded(found.status)) return readEnvelope(runtime, found);
    const local = replica.active.get(found.id);
    await local?.flush().catch(() => {});
    // A busy owner commits faster than its log can be read, so it is fenced off first.
    const run = (found.status === "running" && (await seize(store, found.id, replica.id))) || found;
    local?.halt({ kind: "abandon" });
    const recorder = await openToEnd(runtime, run).catch((error: unknown) => {
      if (!(error instanceof Refusal && error.code === "content_unreadable")) throw error;
    });
    if (!recorder) return cancelUnreadable(runtime, run, caller);
    await endRun(recorder, { status: "cancelled", by: caller.keyName });
    replica.epochs.remember(lastWriteOf(recorder));
    return envelopeAfterCommit(runtime, recorder, "cancelled");
  });
}
