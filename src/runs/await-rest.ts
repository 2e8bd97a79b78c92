import type { Envelope } from "../contract/envelope.ts";
import { Refusal } from "../contract/errors.ts";
import type { Status } from "../contract/vocabulary.ts";
import { type RunRow, readRuns } from "../store/run-rows.ts";
import { readEnvelope } from "./envelope.ts";
import type { Runtime } from "./runtime.ts";

export interface WaitTimeout {
  waitMs: number;
  /** The caller has hung up. The run goes on. */
  signal?: AbortSignal;
}

export function isAtRest(status: Status | undefined): boolean {
  return status !== undefined && status !== "queued" && status !== "running";
}

/** The envelope, once the run has ended or paused or the wait is over. */
export async function awaitRest(runtime: Runtime, runId: string, wait: WaitTimeout): Promise<Envelope> {
  const { waitMs } = wait;
  const deadline = performance.now() + waitMs;
  const local = await runtime.replica.envelopeAtRest(runId, waitMs);
  if (local) return local;
  await runtime.watch.until(runId, ({ status }) => isAtRest(status), {
    timeoutMs: deadline - performance.now(),
    signal: wait.signal,
  });
  const [run] = await readRuns(runtime.store, [runId]);
  if (run) return readEnvelope(runtime, run);
  throw new Refusal("unavailable", "The database has gone back and lost this run. Send the same request again.", {
    retryAfterSeconds: 1,
  });
}

/** For a run whose row has just been read. */
export function envelopeWithin(runtime: Runtime, run: RunRow, wait: WaitTimeout): Promise<Envelope> {
  return wait.waitMs <= 0 || isAtRest(run.status) ? readEnvelope(runtime, run) : awaitRest(runtime, run.id, wait);
}
