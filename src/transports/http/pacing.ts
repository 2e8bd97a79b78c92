import { setTimeout as sleep } from "node:timers/promises";
import { MemoryBudget, type Share } from "../../policy/memory-budget.ts";

const MIN_PACED_BYTES = 1_000_000;
const LULL_MS_PER_BYTE = 0.000_06;
/** A replica that is always busy still takes large bodies. */
const MAX_LULLS_AWAITED = 12;

/** Resolves once the event loop has been idle for most of a period, or after a bounded number of periods. */
async function lull(periodMs: number): Promise<void> {
  for (let period = 0; period < MAX_LULLS_AWAITED; period += 1) {
    const before = performance.eventLoopUtilization();
    await sleep(periodMs, undefined, { ref: false });
    if (performance.eventLoopUtilization(before).utilization < 0.4) return;
  }
}

/**
 * A body of megabytes holds the event loop several times on its way through a run, and a small run needs a dozen turns.
 * So a tenant's next such body waits for a lull, in which other tenants' runs finish. The caller gets the pause that
 * follows its body, and may release it early.
 */
export function createPacer() {
  const turns = new Map<string | undefined, MemoryBudget>();
  return async (tenant: string | undefined, bytes: number, waitFor: (turns: MemoryBudget) => Promise<Share>) => {
    if (bytes < MIN_PACED_BYTES) return undefined;
    const own = turns.get(tenant) ?? new MemoryBudget(1);
    turns.set(tenant, own);
    const turn = await waitFor(own);
    // The pause must outlast the request, which may release its share at any time.
    const pause = own.take(1);
    turn.release();
    void lull(bytes * LULL_MS_PER_BYTE).then(pause.release);
    return pause;
  };
}
