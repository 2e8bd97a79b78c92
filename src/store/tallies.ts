import { createHmac } from "node:crypto";
import { sharedSecret } from "./secrets.ts";
import type { Store } from "./store.ts";
import { toStored } from "./stored-text.ts";

/** A larger amount could overflow a sum, which would fail every call of the tenant until the window had passed. */
const MAX_AMOUNT = 1e290;

export interface WindowCall {
  tenant: string;
  tool: string;
  callId: string;
}

/** A total belongs to its tool and to `when`, `count` and `per`. */
export interface WindowCounter {
  when?: string;
  count: string;
  /** The canonical JSON of the value. */
  per?: string;
  amount: number;
  windowMs: number;
  denyOver?: number;
}

/**
 * Gives each counter's total with the call in it. The call is added unless a total is over its `denyOver` or this is
 * a dry run. Adding the same call again can only raise its part.
 */
export async function addToWindows(
  store: Store,
  {
    tenant,
    tool,
    callId,
    counters,
    dryRun = false,
  }: WindowCall & { counters: readonly WindowCounter[]; dryRun?: boolean },
): Promise<number[]> {
  if (counters.length === 0) return [];
  // A value of `per` is content, and a plain digest of it could be guessed.
  const secret = counters.some(({ per }) => per !== undefined) ? await sharedSecret(store, "tallies") : "";
  const rows = counters.map(({ when, count, per, amount, windowMs, denyOver }) => ({
    digest: createHmac("sha256", per === undefined ? "" : secret)
      .update(JSON.stringify([tenant, tool, when, count, per]))
      .digest("base64url"),
    is_plain: when === undefined && per === undefined,
    amount: Math.min(amount, MAX_AMOUNT),
    window_ms: windowMs,
    deny_over: denyOver,
  }));
  const [row] = await store.database.query<{ totals: number[] }>(
    "select synedrix.add_to_windows($1, $2, $3, $4::text::json, $5) as totals",
    [toStored(tenant), tool, callId, JSON.stringify(rows), dryRun],
  );
  if (!row) throw new Error("the database gave no totals");
  return row.totals;
}

export async function removeFromWindows({ database }: Store, { tenant, tool, callId }: WindowCall): Promise<void> {
  await database.query(
    "delete from synedrix.tallies where tenant = $1 and entry = $3 and (tool = $2 or starts_with(tool, $2 || ' '))",
    [toStored(tenant), tool, callId],
  );
}

export async function dropLapsedTallies({ database }: Store): Promise<void> {
  await database.query("delete from synedrix.tallies where keep_until < now()");
}
