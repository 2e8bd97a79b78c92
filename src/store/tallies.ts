import type { Store } from "./store.ts";
import { toStored } from "./stored-text.ts";

const MAX_AMOUNT = 1e290;

/** Counts a call, once, towards its tool's window, and gives the tenant's total. */
export async function addToWindow(
  { database }: Store,
  entry: { tenant: string; tool: string; callId: string; amount: number; windowMs: number },
): Promise<number> {
  const [row] = await database.query<{ total: number }>("select synedrix.tally($1, $2, $3, $4, $5) as total", [
    toStored(entry.tenant),
    entry.tool,
    entry.callId,
    // A larger one could overflow the sum, which would fail every call of the tenant until the window had passed.
    Math.min(entry.amount, MAX_AMOUNT),
    entry.windowMs,
  ]);
  return row?.total ?? Number.POSITIVE_INFINITY;
}

export async function dropLapsedTallies({ database }: Store): Promise<void> {
  await database.query("delete from synedrix.tallies where keep_until < now()");
}
