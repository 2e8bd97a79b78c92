import { Refusal } from "../../contract/errors.ts";
import { MemoryBudget, type Share, shareOfHeap } from "../../policy/memory-budget.ts";
import type { JournalEntry } from "../../store/journal-rows.ts";
import type { Runtime } from "../runtime.ts";

const MAX_WAIT_MS = 30_000;
const RETRY_SECONDS = 5;

const budgets = new WeakMap<Runtime, MemoryBudget>();

/** A stream holds what it has read for as long as its reader takes, so only so many can be on heavy runs at once. */
export async function roomForReader(runtime: Runtime, weight: number, hangUp: AbortSignal): Promise<Share> {
  const budget = budgets.get(runtime) ?? new MemoryBudget(shareOfHeap() / 2);
  budgets.set(runtime, budget);
  // It waits for any room at all, or the streams that stay open would keep out the reader of a heavier run.
  const share = await budget.wait(1, MAX_WAIT_MS, hangUp);
  share?.resize(weight);
  if (share) return share;
  const message = "This replica is busy with other streams of large runs. Connect again later.";
  throw new Refusal("unavailable", message, { retryAfterSeconds: RETRY_SECONDS });
}

/** Empties events that have been sent. A waiting generator keeps its last item, which may be the whole input. */
export function letGoOfEvents({ events }: JournalEntry): void {
  for (const event of events) {
    for (const key of Object.keys(event.data)) event.data[key] = null;
    event.detail = undefined;
  }
}
