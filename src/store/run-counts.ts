import { countRows } from "./pages.ts";
import { type RunFilter, selectionOfRuns } from "./run-rows.ts";
import type { Store } from "./store.ts";

const MAX_COUNTED_RUNS = 10_000;

export function countRuns({ database }: Store, tenant: string, filter: RunFilter): Promise<number> {
  return countRows(database, selectionOfRuns(tenant, filter), MAX_COUNTED_RUNS);
}
