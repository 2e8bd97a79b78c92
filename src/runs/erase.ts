import { Refusal } from "../contract/errors.ts";
import type { Erasure } from "../contract/records.ts";
import type { Caller } from "../contract/vocabulary.ts";
import { quote } from "../contract/wording.ts";
import { type ErasureTarget, eraseRuns } from "../store/erasure.ts";
import { notFound, requireRole, requireRun } from "./access.ts";
import type { Runtime } from "./runtime.ts";

/** Erases content for good. Asking again gives the same trace ids, in case the first answer was lost. */
export async function erase(runtime: Runtime, caller: Caller, by: ErasureTarget["by"], id: string): Promise<Erasure> {
  requireRole(caller, "admin");
  const threadId = by === "invocation_id" ? (await requireRun(runtime, caller, id)).thread_id : null;
  if (threadId !== null) {
    throw new Refusal(
      "not_erasable",
      `It is one turn of thread ${quote(threadId)}, whose turns share their state. Erase the thread.`,
    );
  }
  const runs = await eraseRuns(runtime.store, { tenant: caller.tenant, by, id });
  if (runs.length === 0) throw notFound(by.replace("_id", ""), id);
  const erased = runs.filter((run) => run.erased_at === null).length;
  runtime.log.info({ tenant: caller.tenant, key: caller.keyName, by, erased }, "erased on request");
  return {
    erased,
    invocation_ids: runs.map((run) => run.invocation_id),
    trace_ids: [...new Set(runs.map((run) => run.trace_id))],
  };
}
