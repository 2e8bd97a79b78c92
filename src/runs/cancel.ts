import type { Envelope } from "../contract/envelope.ts";
import { type Caller, hasEnded } from "../contract/vocabulary.ts";
import { seize } from "../store/leases.ts";
import { requireRole, requireRun } from "./access.ts";
import { contended } from "./contended.ts";
import { endRun } from "./ending.ts";
import { envelopeAfterCommit, readEnvelope } from "./envelope.ts";
import { openForEvents } from "./open.ts";
import type { Runtime } from "./runtime.ts";

/**
 * Ends a run from any replica. Its owner need not be alive: it can commit nothing afterwards, and closes its sockets
 * at its next heartbeat. A run that has ended stays as it is.
 */
export async function cancel(runtime: Runtime, caller: Caller, invocationId: string): Promise<Envelope> {
  requireRole(caller, "invoker");
  const { replica, store } = runtime;
  return contended(async () => {
    const found = await requireRun(runtime, caller, invocationId);
    if (hasEnded(found.status)) return readEnvelope(runtime, found);
    const local = replica.active.get(found.id)?.execution;
    await local?.flush().catch(() => {});
    // A busy owner commits faster than its log can be read, so it is fenced off first.
    const run = (found.status === "running" && (await seize(store, found.id, replica.id))) || found;
    local?.halt({ kind: "abandon" });
    const recorder = await openForEvents(runtime, run);
    await endRun(recorder, { status: "cancelled", by: caller.keyName });
    return envelopeAfterCommit(runtime, recorder, "cancelled");
  });
}
