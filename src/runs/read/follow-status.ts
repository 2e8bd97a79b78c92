import type { Envelope } from "../../contract/envelope.ts";
import { type Caller, hasEnded } from "../../contract/vocabulary.ts";
import type { RunRow } from "../../store/run-rows.ts";
import { readableRun } from "../access.ts";
import { readEnvelope } from "../envelope.ts";
import type { Runtime } from "../runtime.ts";
import type { Change } from "../watch.ts";

const RECHECK_MS = 60_000;

/** A step within a run is no news. While it is paused, any commit is: an approval has closed, or a new one waits. */
function isNews(told: Envelope, { status, head }: RunRow): boolean {
  return status !== told.status || (status === "awaiting_approval" && head !== told.audit_head);
}

/** The envelope each time that a run's standing changes after `first`, until it ends or this replica stops. */
export async function* followStatus(
  runtime: Runtime,
  caller: Caller,
  first: Envelope,
  signal: AbortSignal,
): AsyncGenerator<Envelope> {
  const { watch } = runtime;
  let told = first;
  while (!hasEnded(told.status) && !signal.aborted && !watch.isClosed) {
    const run = await readableRun(runtime, caller, told.invocation_id);
    if (isNews(told, run)) {
      told = await readEnvelope(runtime, run);
      yield told;
      continue;
    }
    const mayBeNews = ({ revision, status = run.status }: Change) =>
      revision > run.revision && (status !== run.status || status === "awaiting_approval");
    await watch.until(run.id, mayBeNews, { timeoutMs: RECHECK_MS, signal });
  }
}
