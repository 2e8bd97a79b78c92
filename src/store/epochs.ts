import type { RunIdentity } from "./run-rows.ts";
import type { Store } from "./store.ts";
import { toStored } from "./stored-text.ts";

/** No epoch has this id, so a replica that names it can write nothing. */
export const NO_EPOCH = "00000000-0000-0000-0000-000000000000";
/** A new epoch waits no longer than this for a replica, whatever its `REPLICA_TIMEOUT_MS`. */
const LONGEST_WAIT_MS = 30_000;
const LOST_WORK_DAYS = 7;

/** The last commit that a replica made for a run. */
export interface RunWrite extends Pick<RunIdentity, "id" | "tenant" | "invocation_id"> {
  seq: number;
  head: string;
  /** The run had begun an action, or was cancelled. */
  has_acted: boolean;
}

/** Begins an epoch if there is none, or if the present one is `endedId`. */
export async function beginEpoch({ database }: Store, endedId: string | null): Promise<void> {
  await (database.heartbeat ?? database).query(
    `insert into synedrix.epoch as e default values on conflict (is_only)
     do update set id = excluded.id, began_at = now(), is_settled = false where e.id = $1`,
    [endedId],
  );
}

/** Gives the number of runs whose commits the database has lost. Those runs are taken from their owners. */
export async function reportWrites(
  { database }: Store,
  { replicaId, epochId, writes }: { replicaId: string; epochId: string; writes: RunWrite[] },
): Promise<number> {
  const stored = writes.map((write) => ({
    ...write,
    tenant: toStored(write.tenant),
    invocation_id: toStored(write.invocation_id),
  }));
  const [row] = await (database.heartbeat ?? database).query<{ lost: number }>(
    "select synedrix.report_writes($1, $2, $3::text::json) as lost",
    [replicaId, epochId, JSON.stringify(stored)],
  );
  return row?.lost ?? 0;
}

/** The least wait is for a replica that started so lately that the database has lost its row too. */
export async function settleEpoch({ database }: Store, leastWaitMs: number): Promise<void> {
  await (database.heartbeat ?? database).query(
    `update synedrix.epoch e set is_settled = true
     where not is_settled and now() >= began_at + interval '1 millisecond' * least(${LONGEST_WAIT_MS}, greatest(
       $1::integer, (select max(timeout_ms) from synedrix.replicas where epoch_id is distinct from e.id)))`,
    [Math.ceil(leastWaitMs)],
  );
}

/** When it was last found that the database had lost work of this invocation. */
export async function findLoss({ database }: Store, run: RunIdentity): Promise<Date | undefined> {
  const [row] = await database.query<{ found_at: Date | null }>(
    "select max(found_at) as found_at from synedrix.lost_work where tenant = $1 and invocation_id = $2",
    [toStored(run.tenant), toStored(run.invocation_id)],
  );
  return row?.found_at ?? undefined;
}

export async function forgetOldLosses({ database }: Store): Promise<void> {
  await database.query(
    `delete from synedrix.lost_work l where found_at < now() - interval '${LOST_WORK_DAYS} days' and not exists (
       select from synedrix.runs r where r.tenant = l.tenant and r.invocation_id = l.invocation_id and ended_at is null)`,
  );
}
