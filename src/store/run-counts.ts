import { RUN_FILTERS, type RunFilter } from "./run-rows.ts";
import type { Store } from "./store.ts";
import { toStored } from "./stored-text.ts";

/** Counting stops here, so that it costs the same however long the table is. */
const MAX_COUNTED_RUNS = 10_000;

export async function countRuns({ database }: Store, tenant: string, filter: RunFilter): Promise<number> {
  const parameters = [toStored(tenant)];
  const conditions = RUN_FILTERS.flatMap((column) => {
    const value = filter[column];
    return value === undefined ? [] : [`and ${column} = $${parameters.push(toStored(value))}`];
  });
  const [row] = await database.query<{ count: number }>(
    `select count(*)::int as count
     from (select from synedrix.runs where tenant = $1 ${conditions.join(" ")} limit ${MAX_COUNTED_RUNS}) as counted`,
    parameters,
  );
  return row?.count ?? 0;
}
