import { claimByWeight, type Room } from "./inputs.ts";
import { FORMAT_2, queryRuns, RUN_COLUMNS, type RunRow } from "./run-rows.ts";
import { chooseInTurn } from "./shares.ts";
import type { Store } from "./store.ts";

export interface ReplicaRecord {
  id: string;
  timeoutMs: number;
  offers: string[];
}

/** Only a claim reads these two, since only a claim follows a replica's death. */
export type ClaimedRun = RunRow & { crashes?: number; suspect_crash?: number | null; is_set_aside?: boolean };

const IS_ALIVE = "p.seen_at > now() - p.timeout_ms * interval '1 millisecond'";

const MAX_WOKEN_A_SWEEP = 5000;
/** The database ignores a change to a run in format 2 unless `guard` rises with the revision. */
const NEXT_REVISION = "revision = revision + 1, guard = guard + 1";
const UNPARKED = "stop_ids = null, wake_at = null";

export interface HeartbeatAnswer {
  /** The runs that the database holds to be this replica's. */
  runs: { id: string; wants_tokens: boolean | null }[];
  stops_version: number;
  /** Commits of format 1 replicas are waiting to be indexed. */
  has_unindexed: boolean;
  has_due_callbacks: boolean;
  /** This is null once the server has crashed or been replaced, until a replica begins the next. */
  epoch: { id: string; is_settled: boolean } | null;
  /** How many of this replica's heartbeats the database has kept. */
  beats: number;
  has_lost_work: boolean;
}

/** Marks the replica alive. The answer carries all that an idle replica must keep learning. */
export async function heartbeat(
  { database }: Store,
  { id, timeoutMs, offers }: ReplicaRecord,
): Promise<HeartbeatAnswer> {
  const [answer] = await (database.heartbeat ?? database).query<HeartbeatAnswer>(
    `with beat as (
       insert into synedrix.replicas as p (id, timeout_ms, offers) values ($1, $2, $3::text[])
       on conflict (id) do update set seen_at = now(), offers = excluded.offers, stalled_by = null, beats = p.beats + 1
       returning beats)
     select version as stops_version, (select beats from beat), (select to_json(e) from synedrix.epoch e) as epoch,
       exists (select from synedrix.lost_work) as has_lost_work,
       coalesce((select min(due_at) from synedrix.unindexed) <= now(), false) as has_unindexed,
       coalesce((select min(due_at) from synedrix.callbacks) <= now(), false) as has_due_callbacks,
       (select coalesce(json_agg(r), '[]') from (
          select id, tokens_wanted_until > now() as wants_tokens from synedrix.runs
          where status = 'running' and owner = $1) r) as runs
     from synedrix.stops_version limit 1`,
    [id, timeoutMs, [...offers, FORMAT_2]],
  );
  if (!answer) throw new Error("synedrix.stops_version has lost its row");
  return answer;
}

export async function setRunningCodeOf({ database }: Store, replicaId: string, runId: string | null): Promise<void> {
  await database.query("update synedrix.replicas set running_code_of = $2 where id = $1", [replicaId, runId]);
}

export async function retire({ database }: Store, replicaId: string): Promise<void> {
  await database.query("delete from synedrix.replicas where id = $1", [replicaId]);
}

export async function forgetDeadReplicas({ database }: Store): Promise<void> {
  await database.query("delete from synedrix.replicas where seen_at < now() - interval '1 day'");
}

/**
 * Queues the parked runs whose time has come, and the orphans: the runs of dead replicas, and those of `strayIds`,
 * which this replica owns but is not running. It gives the number of orphans.
 *
 * A death is laid on a run only if another replica has died with it before. If its code was blocking the replica, it is
 * set aside. If it was only its turn, something else may have killed the replica, so it is only suspected. Where a
 * death points to one run, it does not count towards the others' `moves`.
 */
export async function requeueOrphansAndDue(
  { database, committer }: Store,
  { replicaId, strayIds, judgesOthers }: { replicaId: string; strayIds: string[]; judgesOthers: boolean },
): Promise<number> {
  const rows = await database.query(
    `with due as (
       update synedrix.runs set status = 'queued', ${UNPARKED}, ${NEXT_REVISION}
       where id = any(array(
         select id from synedrix.runs where wake_at <= $4
         order by wake_at limit ${MAX_WOKEN_A_SWEEP} for update skip locked)))
     update synedrix.runs o
     set status = 'queued', owner = null, ${NEXT_REVISION}, crashes = crashes + (owner <> $1)::integer,
         (moves, is_set_aside, suspect_crash) = (
           select o.moves + coalesce(coalesce(p.stalled_by, p.running_code_of) = o.id, true)::integer,
                  o.is_set_aside or o.crashes > 0 and coalesce(p.stalled_by = o.id, false),
                  case when o.crashes > 0 and coalesce(p.stalled_by, p.running_code_of) = o.id then o.crashes + 1
                       else o.suspect_crash end
           from (select) one left join synedrix.replicas p on p.id = o.owner and p.id <> $1)
     where id = any(array(
       select id from synedrix.runs r
       where status = 'running' and owner is not null and (select synedrix.is_epoch($5)) and case
         when owner = $1 then id = any($2::uuid[])
         else $3 and not exists (select from synedrix.replicas p where p.id = r.owner and ${IS_ALIVE}) end
       for update skip locked))
     returning id`,
    [replicaId, strayIds, judgesOthers, new Date(), committer.epochId],
  );
  return rows.length;
}

/**
 * Takes queued runs, in turn. One that needs an agent or graph file that this replica lacks is left for a replica
 * that has it; if there is none, and this one `judgesOthers`, it is taken all the same, so that it comes to an end.
 */
export function claimQueued(
  { database, committer }: Store,
  replica: ReplicaRecord,
  { count, judgesOthers, memory }: { count: number; judgesOthers: boolean; memory?: Room },
): Promise<ClaimedRun[]> {
  const { mayFit, fitsWithOthers } = claimByWeight(6);
  const isEligible = `${mayFit} and (needs <@ $2::text[] or $4 and not ${IS_SERVED})`;
  return queryRuns(
    database,
    `with ${chooseInTurn(isEligible, "$3::integer")}
     update synedrix.runs set status = 'running', owner = $1, ${NEXT_REVISION}
     from chosen where id = chosen_id and ${fitsWithOthers} and (select synedrix.is_epoch($5))
     returning ${RUN_COLUMNS}, crashes, suspect_crash, is_set_aside`,
    [
      replica.id,
      [...replica.offers, FORMAT_2],
      count,
      judgesOthers,
      committer.epochId,
      memory?.room ?? 0,
      memory?.isIdle ?? true,
    ],
  );
}

/** Takes a running run from its owner, whose next commit is then refused. */
export async function seize({ database }: Store, runId: string, replicaId: string): Promise<RunRow | undefined> {
  const [run] = await queryRuns(
    database,
    `update synedrix.runs set owner = $2, ${UNPARKED}, ${NEXT_REVISION} where id = $1 and status = 'running'
     returning ${RUN_COLUMNS}`,
    [runId, replicaId],
  );
  return run;
}

export async function isOwner({ database }: Store, runId: string, replicaId: string): Promise<boolean> {
  const sql = "select 1 from synedrix.runs where id = $1 and owner = $2 and status = 'running'";
  return (await database.query(sql, [runId, replicaId])).length > 0;
}

const IS_SERVED = `exists (select from synedrix.replicas p where r.needs <@ p.offers and ${IS_ALIVE})`;

/**
 * Counts the runs that have not ended and that no live replica can run, by each need that `offers` lacks.
 * `offers` are those of the replica that asks, which counts as live.
 */
export async function findUnservedRuns(
  { database }: Store,
  offers: string[],
): Promise<{ need: string; runs: number }[]> {
  return database.query(
    `select need, sum(r.runs)::integer as runs
     from (
       select needs, count(*) as runs from synedrix.runs
       where status = 'queued' or status = 'running' or status = 'awaiting_approval' group by needs) r,
       unnest(r.needs) as need
     where need <> all($1::text[]) and not ${IS_SERVED} group by need order by need`,
    [[...offers, FORMAT_2]],
  );
}

/** Gives those of the runs that no live replica can run. */
export async function filterUnserved({ database }: Store, runIds: readonly string[]): Promise<Set<string>> {
  const sql = `select id from synedrix.runs r where id = any($1::uuid[]) and not ${IS_SERVED}`;
  return new Set((await database.query<{ id: string }>(sql, [runIds])).map(({ id }) => id));
}

export async function isServed(store: Store, runId: string): Promise<boolean> {
  return (await filterUnserved(store, [runId])).size === 0;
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

/** Only the embedded database may do this. Its lock on its folder proves that every earlier process is dead. */
export async function retireAll({ database }: Store): Promise<void> {
  // The rows stay, since they say in whose code each process died.
  await database.query("update synedrix.replicas set timeout_ms = 0, seen_at = least(seen_at, now())");
}
