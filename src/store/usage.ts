import { setImmediate as nextTurn } from "node:timers/promises";
import type { Usage, UsageGroup } from "../contract/reports.ts";
import type { Period } from "./pages.ts";
import type { Store } from "./store.ts";
import { fromStored, toStored } from "./stored-text.ts";

const DAY_MS = 86_400_000;
/** The spans that `synedrix.add_usage` adds each reply to, longest first. */
const SPANS_MS = [DAY_MS, 3_600_000, 60_000, 1];
/** No reply is this late. It is a whole day, so that an open period ends with no shorter spans. */
const END_OF_TIME = 100_000_000 * DAY_MS;

const GROUP_VALUES: Record<UsageGroup, string> = {
  agent_id: "agent_ids[cardinality(agent_ids)]",
  model: "model",
  day: `(at / ${DAY_MS})::text`,
};

type Range = [spanMs: number, from: number, to: number];

/** Covers `from <= time < to` exactly, with the longest spans that fit. That takes at most seven ranges. */
function cover(from: number, to: number, [spanMs, ...shorter] = SPANS_MS): Range[] {
  if (spanMs === undefined || from >= to) return [];
  const [start, end] = [Math.ceil(from / spanMs) * spanMs, Math.floor(to / spanMs) * spanMs];
  if (start >= end) return cover(from, to, shorter);
  return [...cover(from, start, shorter), [spanMs, start, end], ...cover(end, to, shorter)];
}

/** SQL for the tenant's rows that add up to the period. The tenant is $1. */
function rowsIn(from: number, to: number): string {
  const ranges = cover(from, to).map(
    ([spanMs, start, end]) =>
      `select * from synedrix.usage where tenant = $1 and span_ms = ${spanMs} and at >= ${start} and at < ${end}`,
  );
  return `(${ranges.join(" union all ") || "select * from synedrix.usage where tenant = $1 limit 0"}) as u`;
}

function sumIfKnown(column: string): string {
  return `case when count(${column}) = count(*) then coalesce(sum(${column}), 0)::float8 end as ${column}`;
}

type SpendingWindow = { tenant: string; agentIds?: readonly string[]; windowMs: number };

/**
 * What the tenant's model replies have cost in the window that ends now. A reply with no known cost adds none. Runs
 * that ask in one turn of the event loop share a query, which starts after they have all asked.
 */
export function spentInWindow(store: Store, window: SpendingWindow) {
  const key = JSON.stringify(window);
  // The first run's query may give up on an outage that the others would wait out.
  const shared = store.spending.get(key)?.catch(() => readSpent(store, window));
  if (shared) return shared;
  const spent = nextTurn().then(() => {
    store.spending.delete(key);
    return readSpent(store, window);
  });
  store.spending.set(key, spent);
  return spent;
}

async function readSpent({ database }: Store, { tenant, agentIds, windowMs }: SpendingWindow) {
  const [row] = await database.query<{ tokens: number; cost_usd: number }>(
    `select coalesce(sum(counted_tokens), 0)::float8 as tokens, coalesce(sum(known_cost_usd), 0)::float8 as cost_usd
     from ${rowsIn(Math.max(0, Date.now() - windowMs), END_OF_TIME)}
     where $2::text[] is null or agent_ids && $2::text[]`,
    [toStored(tenant), agentIds?.map(toStored) ?? null],
  );
  return { tokens: row?.tokens ?? 0, costUsd: row?.cost_usd ?? 0 };
}

/** One item for each value of the group, in order. */
export async function sumUsage(
  { database }: Store,
  tenant: string,
  { from, to, group_by }: Period & { group_by: UsageGroup },
): Promise<Usage[]> {
  const rows = await database.query<Usage & { value: string }>(
    `select ${GROUP_VALUES[group_by]} as value, sum(model_calls)::float8 as model_calls,
       ${["input_tokens", "output_tokens", "cost_usd"].map(sumIfKnown).join(", ")}
     from ${rowsIn(from?.getTime() ?? 0, to?.getTime() ?? END_OF_TIME)} group by 1 order by 1`,
    [toStored(tenant)],
  );
  return rows.map(({ value, ...sums }) => ({
    [group_by]: group_by === "day" ? new Date(Number(value) * DAY_MS).toISOString().slice(0, 10) : fromStored(value),
    ...sums,
  }));
}
