const TICK_MS = 100;
/** An event loop that has not turned for this long is stalled. */
export const STALL_MS = 300;
/** A longer timer would fire at once. */
export const MAX_TIMER_MS = 2 ** 31 - 1;

/** The one number rises while the event loop turns, so that another thread can tell when it does not. */
export const loopTicks = new Int32Array(new SharedArrayBuffer(4));
let tickedAt: number | undefined;
let earlierStallsMs = 0;

function tick(): void {
  earlierStallsMs = stalledMs();
  tickedAt = performance.now();
  Atomics.add(loopTicks, 0, 1);
}

/** For how long in all the event loop has been stalled since this was first called. */
export function stalledMs(): number {
  if (tickedAt === undefined) {
    tickedAt = performance.now();
    setInterval(tick, TICK_MS).unref();
  }
  const gapMs = performance.now() - tickedAt;
  return earlierStallsMs + (gapMs > STALL_MS ? gapMs - TICK_MS : 0);
}

function runningMs(): number {
  return performance.now() - stalledMs();
}

function startTimer(fire: () => void, ms: number, keepsProcess: boolean): NodeJS.Timeout {
  const timer = setTimeout(fire, Math.min(ms, MAX_TIMER_MS));
  return keepsProcess ? timer : timer.unref();
}

/**
 * Starts a time-out that does not count stalls of the event loop, and gives the function that cancels it. After a
 * stall Node runs timers before it reads sockets, so a plain timer would give up on a reply that came in time.
 */
export function startTimeout(ms: number, expire: () => void, keepsProcess = true): () => void {
  const deadline = runningMs() + ms;
  const check = () => {
    const leftMs = deadline - runningMs();
    if (leftMs >= 1) timer = startTimer(check, leftMs, keepsProcess);
    else expire();
  };
  let timer = startTimer(check, ms, keepsProcess);
  return () => clearTimeout(timer);
}

/** This is `AbortSignal.timeout`, but for stalls of the event loop, which it does not count. */
export function timeoutSignal(ms: number): AbortSignal {
  const controller = new AbortController();
  startTimeout(ms, () => controller.abort(new DOMException("The operation timed out", "TimeoutError")), false);
  return controller.signal;
}
