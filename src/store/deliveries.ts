import type { Queryable } from "./database.ts";
import { fromStored, toStored } from "./stored-text.ts";

export const DELIVERY_TARGETS = ["hitl_gateway", "events", "callback"] as const;
export type DeliveryTarget = (typeof DELIVERY_TARGETS)[number];
export type DeliveryStatus = "pending" | "delivered" | "failed" | "withheld";

/** How many of a delivery's latest answers are kept. */
export const MAX_HISTORY = 20;
const MAX_ERROR_LENGTH = 300;

export interface Delivery {
  id: string;
  runId: string;
  seq: number;
  target: DeliveryTarget;
  type: string;
}

export interface ClaimedDelivery extends Delivery {
  /** The count includes this attempt. It is also the fence, since another replica's claim raises it. */
  attempts: number;
  /** The time since it was made, or since someone last asked for it to be sent again. */
  ageMs: number;
  tenant: string;
  invocationId: string;
}

export interface DeliveryAnswer {
  at: string;
  /** The HTTP status, if the receiver gave one. */
  status: number | null;
  error: string | null;
}

export interface DeliveryItem {
  delivery_id: string;
  target: DeliveryTarget;
  type: string;
  status: DeliveryStatus;
  attempts: number;
  last_answer: DeliveryAnswer | null;
  history: DeliveryAnswer[];
  next_attempt_at: string | null;
}

/** Takes up to `room` due deliveries for each target, and hides them from other replicas for `leaseMs`. */
export async function claimDeliveries(
  database: Queryable,
  room: Record<DeliveryTarget, number>,
  leaseMs: number,
): Promise<ClaimedDelivery[]> {
  const claimed = await database.query<ClaimedDelivery>(
    `update synedrix.deliveries
     set attempts = attempts + 1, due_at = now() + $3::float8 * interval '1 millisecond',
       leased_until = now() + $3::float8 * interval '1 millisecond'
     where id = any (array(
       select due.id
       from unnest($1::text[], $2::int[]) as room (target, size),
       lateral (
         select id from synedrix.deliveries
         where status = 'pending' and target = room.target and due_at <= now()
         order by due_at limit room.size
         for update skip locked
       ) due
     ))
     returning id, run_id as "runId", seq, target, type, attempts,
       extract(epoch from now() - coalesce(retried_at, created_at))::float8 * 1000 as "ageMs",
       coalesce((select tenant from synedrix.runs r where r.id = run_id), '') as tenant,
       coalesce((select invocation_id from synedrix.runs r where r.id = run_id), '') as "invocationId"`,
    [DELIVERY_TARGETS, DELIVERY_TARGETS.map((target) => String(room[target])), leaseMs],
  );
  return claimed.map((row) => ({ ...row, tenant: fromStored(row.tenant), invocationId: fromStored(row.invocationId) }));
}

export async function recordAttempt(
  database: Queryable,
  { id, attempts }: ClaimedDelivery,
  result: { status: DeliveryStatus; answer: Omit<DeliveryAnswer, "at">; retryInMs: number },
): Promise<void> {
  const { status, error } = result.answer;
  const answer = { at: new Date().toISOString(), status, error: error && toStored(error.slice(0, MAX_ERROR_LENGTH)) };
  await database.query(
    `update synedrix.deliveries
     set status = $3, leased_until = null, due_at = now() + $4::float8 * interval '1 millisecond',
       history = (case when jsonb_array_length(history) < ${MAX_HISTORY} then history else history - 0 end) || $5::jsonb
     where id = $1 and attempts = $2 and status = 'pending'`,
    [id, attempts, result.status, result.retryInMs, JSON.stringify([answer])],
  );
}

/** Gives back a claim under which nothing was sent. */
export async function postponeDelivery(
  database: Queryable,
  { id, attempts }: ClaimedDelivery,
  delayMs: number,
): Promise<void> {
  await database.query(
    `update synedrix.deliveries
     set attempts = attempts - 1, leased_until = null, due_at = now() + $3::float8 * interval '1 millisecond'
     where id = $1 and attempts = $2 and status = 'pending'`,
    [id, attempts, delayMs],
  );
}

const ITEM_COLUMNS = "id as delivery_id, target, type, status, attempts, history, due_at";
type ItemRow = Omit<DeliveryItem, "last_answer" | "next_attempt_at"> & { due_at: Date };

function toItem({ due_at, ...row }: ItemRow): DeliveryItem {
  return {
    ...row,
    last_answer: row.history.at(-1) ?? null,
    next_attempt_at: row.status === "pending" ? due_at.toISOString() : null,
  };
}

export async function listDeliveries(database: Queryable, runId: string): Promise<DeliveryItem[]> {
  const sql = `select ${ITEM_COLUMNS} from synedrix.deliveries where run_id = $1 order by seq, created_at, target, id`;
  return (await database.query<ItemRow>(sql, [runId])).map(toItem);
}

/** Makes one of the run's deliveries due now. An attempt that is under way is left to finish, and is not doubled. */
export async function makeDeliveryDue(
  database: Queryable,
  runId: string,
  deliveryId: string,
): Promise<DeliveryItem | undefined> {
  const [row] = await database.query<ItemRow>(
    `update synedrix.deliveries
     set status = 'pending', retried_at = now(), due_at = greatest(now(), leased_until)
     where run_id = $1 and id::text = lower($2) returning ${ITEM_COLUMNS}`,
    [runId, toStored(deliveryId)],
  );
  return row && toItem(row);
}
