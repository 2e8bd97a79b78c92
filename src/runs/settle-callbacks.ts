import { hasEnded } from "../contract/vocabulary.ts";
import { recordCallbacks } from "../gate/callbacks.ts";
import { dropBodies, readCallbacks, takeDueRuns } from "../store/callbacks.ts";
import { readRun } from "../store/run-rows.ts";
import { resultLogOf } from "./callback-results.ts";
import { contended } from "./contended.ts";
import { moveOn } from "./decide.ts";
import { openForRunning } from "./open.ts";
import type { Runtime } from "./runtime.ts";

const SWEEP_BATCH = 100;

/**
 * Puts a waiting run's stored callbacks in its journal, and lets it go on. A run that is queued or has an owner is left
 * alone: its gate takes them, or this is called again as it comes to rest. It never rejects, since the sweep tries again.
 */
export async function settleCallbacks(runtime: Runtime, runId: string): Promise<void> {
  const { store, log } = runtime;
  const settle = async () => {
    const callbacks = await readCallbacks(store, runId);
    if (callbacks.length === 0) return;
    const run = await readRun(store, runId);
    if (run.owner !== null || run.status === "queued") return;
    if (!hasEnded(run.status)) {
      const opened = await openForRunning(runtime, run);
      if (recordCallbacks(await resultLogOf(runtime, opened), callbacks))
        await moveOn(runtime, run, opened.recorder, "callback");
    }
    await dropBodies(
      store,
      runId,
      callbacks.map(({ callId }) => callId),
    );
  };
  await contended(settle).catch((err: unknown) =>
    log.warn({ err, run_id: runId }, "a run's callbacks could not be recorded yet, and will be tried again"),
  );
}

/** Settles a batch of the callbacks that a crash or a busy run has left stored, and says whether there were any. */
export async function settleDueCallbacks(runtime: Runtime): Promise<boolean> {
  const runIds = await takeDueRuns(runtime.store, SWEEP_BATCH);
  await Promise.all(runIds.map((runId) => settleCallbacks(runtime, runId)));
  return runIds.length > 0;
}
