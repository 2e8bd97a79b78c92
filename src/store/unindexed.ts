import type { ActionEntry, ApprovalEntry, UsageEntry } from "./index-entries.ts";
import type { Store } from "./store.ts";
import { toStored } from "./stored-text.ts";

/** A run that was taken but not indexed, because it changed or could not be read, is tried again after this long. */
const RETRY_SECONDS = 30;
const MAX_ROWS_SEARCHED = 1000;

/** Commits that a format 1 replica made, and so left out of the usage and action indexes. */
export interface UnindexedCommits {
  run_id: string;
  after_revision: number;
  last_revision: number;
}

export interface BackfilledRun {
  id: string;
  /** The revision that was read. Nothing is stored if the run has gone past it. */
  revision: number;
  parts: { last_revision: number; usage: UsageEntry[] }[];
  actions: ActionEntry[];
  approvals: ApprovalEntry[];
}

/** Takes up to `limit` runs, which other replicas then leave alone, and gives all their unindexed commits. */
export function takeUnindexed({ database }: Store, limit: number): Promise<UnindexedCommits[]> {
  return database.query<UnindexedCommits>(
    `with taken as (
       update synedrix.unindexed set due_at = now() + interval '${RETRY_SECONDS} seconds'
       where (run_id, last_revision) in (
         select run_id, last_revision from synedrix.unindexed where due_at <= now()
         order by due_at limit $1 for update skip locked)
       returning run_id)
     select run_id, after_revision, last_revision from synedrix.unindexed
     where run_id = any(array(select run_id from taken))`,
    [limit],
  );
}

export async function storeBackfill({ database }: Store, runs: readonly BackfilledRun[]): Promise<void> {
  await database.query("select synedrix.backfill($1::text::json)", [JSON.stringify(runs)]);
}

/** A backlog that is too long to search is taken to hold some of the tenant's runs. */
export async function hasUnindexedRuns({ database }: Store, tenant: string): Promise<boolean> {
  const [row] = await database.query<{ found: boolean | null }>(
    `select count(*) = ${MAX_ROWS_SEARCHED} or bool_or((select tenant from synedrix.runs where id = run_id) = $1) as found
     from (select run_id from synedrix.unindexed order by due_at limit ${MAX_ROWS_SEARCHED}) first_rows`,
    [toStored(tenant)],
  );
  return row?.found ?? false;
}
