import { Refusal } from "../contract/errors.ts";
import { hasEnded } from "../contract/vocabulary.ts";
import type { Queryable } from "./database.ts";
import { queryRuns, RUN_COLUMNS, type RunRow } from "./run-rows.ts";
import type { Store } from "./store.ts";
import { toStored } from "./stored-text.ts";

const RETENTION_BATCH = 200;
/** Each round finds the forks and turns that were accepted while the round before waited for its locks. */
const MAX_LOCKING_ROUNDS = 10;

export type ErasureTarget = { tenant: string; by: "subject_id" | "thread_id" | "invocation_id"; id: string };

/** Locks the runs named, their forks and every turn of their threads, since the turns share their state. */
function lockWithDependents(transaction: Queryable, { tenant, by, id }: ErasureTarget): Promise<RunRow[]> {
  return queryRuns(
    transaction,
    `with recursive doomed (run, thread) as (
       select id, thread_id from synedrix.runs where tenant = $1 and ${by} = $2
       union
       select next.id, next.thread_id from doomed, lateral (
         select id, thread_id from synedrix.runs where parent_id = doomed.run
         union all
         select earlier.id, earlier.thread_id from synedrix.runs later
         join synedrix.runs earlier on earlier.id = later.parent_id
         where later.id = doomed.run and doomed.thread is not null) next)
     select ${RUN_COLUMNS} from synedrix.runs where id in (select run from doomed) order by id for update`,
    [toStored(tenant), toStored(id)],
  );
}

async function eraseContent(transaction: Queryable, runIds: string[]): Promise<void> {
  await transaction.query(
    `with journal as (update synedrix.journal set events = null, state = null where run_id = any($1::uuid[])),
     approvals as (delete from synedrix.approvals where run_id = any($1::uuid[])),
     tokens as (delete from synedrix.tokens where run_id = any($1::uuid[])),
     deliveries as (
       update synedrix.deliveries set status = 'withheld' where run_id = any($1::uuid[]) and status = 'pending')
     update synedrix.runs set erased_at = now(), callback = null, request_digest = '' where id = any($1::uuid[])`,
    [runIds],
  );
}

/** Erases all or nothing. It gives every run concerned as it was before, including any that was erased already. */
export function eraseRuns({ database }: Store, target: ErasureTarget): Promise<RunRow[]> {
  return database.transaction(async (transaction) => {
    let runs: RunRow[] = [];
    for (let round = 0, before = -1; runs.length !== before; round += 1) {
      if (round === MAX_LOCKING_ROUNDS) throw new Refusal("not_erasable", "New runs keep arriving for it. Try again.");
      before = runs.length;
      runs = await lockWithDependents(transaction, target);
      const live = runs.find(({ status }) => !hasEnded(status));
      if (live) {
        const hint = "Cancel it, or wait for it to end.";
        throw new Refusal("not_erasable", `Invocation ${live.invocation_id} is ${live.status}. ${hint}`);
      }
    }
    await eraseContent(
      transaction,
      runs.filter((run) => run.erased_at === null).map(({ id }) => id),
    );
    await transaction.query(
      "delete from synedrix.memories where run_id = any($1::uuid[]) or (tenant = $2 and subject_id = $3)",
      [runs.map(({ id }) => id), toStored(target.tenant), target.by === "subject_id" ? toStored(target.id) : null],
    );
    return runs;
  });
}

/** Erases a batch of the runs that ended before the time, and gives how many. A thread is erased with its last turn. */
export function eraseEndedBefore({ database }: Store, time: Date): Promise<number> {
  const isLastTurn = `not exists (
    select from synedrix.runs later where later.tenant = r.tenant and later.thread_id = r.thread_id
    and later.turn > r.turn)`;
  return database.transaction(async (transaction) => {
    const locked = await transaction.query<{ id: string }>(
      `select id from synedrix.runs r where ended_at < $1 and erased_at is null and ${isLastTurn}
       order by ended_at limit ${RETENTION_BATCH} for update skip locked`,
      [time],
    );
    // The check is repeated under the locks, since a turn may have been accepted while they were being taken.
    const runs = await transaction.query<{ id: string }>(
      `select coalesce(t.id, r.id) as id from synedrix.runs r
       left join synedrix.runs t on t.tenant = r.tenant and t.thread_id = r.thread_id and t.erased_at is null
       where r.id = any($1::uuid[]) and ${isLastTurn}`,
      [locked.map(({ id }) => id)],
    );
    await eraseContent(
      transaction,
      runs.map(({ id }) => id),
    );
    return runs.length;
  });
}
