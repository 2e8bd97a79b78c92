import { setTimeout as sleep } from "node:timers/promises";
import { ConnectionError, RefusedError } from "./errors.ts";

/** The waits add up to about 16 seconds, which outlasts a restart. */
const RETRY_DELAYS_MS = [100, 250, 500, 1000, 2000, 4000, 8000];

/** Rejects with the signal's own reason, as `fetch` does. */
export function pause(delayMs: number, signal: AbortSignal | undefined): Promise<void> {
  return sleep(delayMs, undefined, { signal }).catch(() => Promise.reject(signal?.reason));
}

/** Waits before the next try, or throws `error` if it will not pass or too many have come in a row. */
export async function backOff(error: unknown, errorsBefore: number, signal: AbortSignal | undefined): Promise<void> {
  const mayPass = error instanceof ConnectionError || (error instanceof RefusedError && error.code === "unavailable");
  const delayMs = RETRY_DELAYS_MS[errorsBefore];
  if (!mayPass || delayMs === undefined) throw error;
  await pause(delayMs, signal);
}
