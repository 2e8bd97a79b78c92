import type { Store } from "./store.ts";
import { toStored } from "./stored-text.ts";

/** Counts a call, once, towards its tool's window, and gives the tenant's total. */
export async function addToWindow(
  { database }: Store,
  entry: { tenant: string; tool: string; callId: string; amount: number; windowMs: number },
): Promise<number> {
  const [row] = await database.query<{ total: number }>("select synedrix.tally($1, $2, $3, $4, $5) as total", [
    toStored(entry.tenant),
    entry.tool,
    entry.callId,
    entry.amount,
    entry.windowMs,
  ]);
  return row?.total ?? Number.POSITIVE_INFINITY;
}

export async function dropLapsedTallies({ database }: Store): Promise<void> {
  await database.query("delete from synedrix.tallies where keep_until < now()");
}
