import { queryRuns, RUN_COLUMNS, type RunRow } from "./run-rows.ts";
import type { Store } from "./store.ts";

export interface ReplicaRecord {
  id: string;
  timeoutMs: number;
  offers: string[];
}

const IS_ALIVE = "p.seen_at > now() - p.timeout_ms * interval '1 millisecond'";

/** Marks the replica alive, and says which runs the database holds to be its own. */
export function heartbeat({ database }: Store, { id, timeoutMs, offers }: ReplicaRecord) {
  return (database.reserved ?? database).query<{ id: string; wants_tokens: boolean | null }>(
    `with beat as (
       insert into synedrix.replicas (id, timeout_ms, offers) values ($1, $2, $3::text[])
       on conflict (id) do update set seen_at = now(), offers = excluded.offers)
     select id, tokens_wanted_until > now() as wants_tokens from synedrix.runs where status = 'running' and owner = $1`,
    [id, timeoutMs, offers],
  );
}

export async function retire({ database }: Store, replicaId: string): Promise<void> {
  await database.query("delete from synedrix.replicas where id = $1", [replicaId]);
}

export async function forgetDeadReplicas({ database }: Store): Promise<void> {
  await database.query("delete from synedrix.replicas where seen_at < now() - interval '1 day'");
}

/** Puts back in the queue the runs of dead replicas, and those of `strayIds` that this replica holds but is not running. */
export async function requeueOrphans(
  { database }: Store,
  { replicaId, strayIds, judgesOthers }: { replicaId: string; strayIds: string[]; judgesOthers: boolean },
): Promise<number> {
  const rows = await database.query(
    `update synedrix.runs set status = 'queued', owner = null, revision = revision + 1, moves = moves + 1
     where id in (
       select id from synedrix.runs r
       where status = 'running' and case
         when owner = $1 then id = any($2::uuid[])
         else $3 and not exists (select from synedrix.replicas p where p.id = r.owner and ${IS_ALIVE}) end
       for update skip locked)
     returning id`,
    [replicaId, strayIds, judgesOthers],
  );
  return rows.length;
}

/**
 * Takes the oldest queued runs. One that needs an agent or graph file that this replica lacks is left for a replica
 * that has it; if there is none, and this one `judgesOthers`, it is taken all the same, so that it comes to an end.
 */
export function claimQueued(
  { database }: Store,
  replica: ReplicaRecord,
  { count, judgesOthers }: { count: number; judgesOthers: boolean },
): Promise<RunRow[]> {
  return queryRuns(
    database,
    `with chosen as materialized (
       select id as chosen_id from synedrix.runs r
       where status = 'queued' and (
         needs <@ $2::text[]
         or $4 and not exists (select from synedrix.replicas p where r.needs <@ p.offers and ${IS_ALIVE}))
       order by created_at limit $3 for update skip locked)
     update synedrix.runs set status = 'running', owner = $1, revision = revision + 1
     from chosen where id = chosen_id
     returning ${RUN_COLUMNS}`,
    [replica.id, replica.offers, count, judgesOthers],
  );
}

/** Takes a running run from its owner, whose next commit is then refused. */
export async function seize({ database }: Store, runId: string, replicaId: string): Promise<RunRow | undefined> {
  const [run] = await queryRuns(
    database,
    `update synedrix.runs set owner = $2, revision = revision + 1 where id = $1 and status = 'running'
     returning ${RUN_COLUMNS}`,
    [runId, replicaId],
  );
  return run;
}

export async function isOwner({ database }: Store, runId: string, replicaId: string): Promise<boolean> {
  const sql = "select 1 from synedrix.runs where id = $1 and owner = $2 and status = 'running'";
  return (await database.query(sql, [runId, replicaId])).length > 0;
}

export async function countQueued({ database }: Store, atMost?: number): Promise<number> {
  const [row] = await database.query<{ count: number }>(
    "select count(*) from (select from synedrix.runs where status = 'queued' limit $1) queued",
    [atMost ?? null],
  );
  return row?.count ?? 0;
}

/** A run that no replica can read has not crashed any, so its moves must not add up to `recovery_exhausted`. */
export async function forgiveMoves({ database }: Store, runId: string): Promise<void> {
  await database.query("update synedrix.runs set moves = 0 where id = $1", [runId]);
}

/** For the embedded database, whose lock on its folder proves that every earlier process is dead. */
export async function retireAll({ database }: Store): Promise<void> {
  await database.query("delete from synedrix.replicas");
}
