import type { DeliveryTarget } from "./deliveries.ts";
import type { Store } from "./store.ts";

export interface Pile {
  count: number;
  /** How long ago the oldest was made. It is 0 if there is none. */
  oldest_seconds: number;
}

/** What waits in the whole deployment, over all tenants. */
export interface Backlog {
  queued: number;
  approvals: Pile;
  /** The parked runs, by the kinds of thing that they wait for. */
  parked: { kinds: string[] | null; count: number }[];
  /** The deliveries whose last attempt failed, and that will be tried again. */
  failing: (Pile & { target: DeliveryTarget })[];
}

const PILE = "count(*), coalesce(greatest(extract(epoch from now() - min(created_at)), 0), 0) as oldest_seconds";

/** One statement, in which each part reads a partial index, so its cost does not grow with the runs that have ended. */
export async function readBacklog({ database }: Store): Promise<Backlog | undefined> {
  const [backlog] = await database.query<Backlog>(
    `select
       (select count(*) from synedrix.runs where status = 'queued') as queued,
       (select to_json(a) from (select ${PILE} from synedrix.approvals where status = 'pending') a) as approvals,
       (select coalesce(json_agg(p), '[]') from (
          select waiting as kinds, count(*) from synedrix.runs
          where status = 'running' and owner is null group by waiting) p) as parked,
       (select coalesce(json_agg(d), '[]') from (
          select target, ${PILE} from synedrix.deliveries
          where status = 'pending' and history -> -1 ->> 'error' is not null group by target) d) as failing`,
  );
  return backlog;
}
