import type { Queryable } from "./database.ts";
import { toStored } from "./stored-text.ts";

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
  ageMs: number;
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
export function claimDeliveries(
  database: Queryable,
  room: Record<DeliveryTarget, number>,
  leaseMs: number,
): Promise<ClaimedDelivery[]> {
  return database.query<ClaimedDelivery>(
    `update synedrix.deliveries
     set attempts = attempts + 1, due_at = now() + $3::float8 * interval '1 millisecond'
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
       extract(epoch from now() - created_at)::float8 * 1000 as "ageMs"`,
    [DELIVERY_TARGETS, DELIVERY_TARGETS.map((target) => String(room[target])), leaseMs],
  );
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
     set status = $3, due_at = now() + $4::float8 * interval '1 millisecond',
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
     set attempts = attempts - 1, due_at = now() + $3::float8 * interval '1 millisecond'
     where id = $1 and attempts = $2 and status = 'pending'`,
    [id, attempts, delayMs],
  );
}

export async function listDeliveries(database: Queryable, runId: string): Promise<DeliveryItem[]> {
  const rows = await database.query<Omit<DeliveryItem, "last_answer" | "next_attempt_at"> & { due_at: Date }>(
    `select id as delivery_id, target, type, status, attempts, history, due_at
     from synedrix.deliveries where run_id = $1 order by seq, created_at, target, id`,
    [runId],
  );
  return rows.map(({ due_at, ...row }) => ({
    ...row,
    last_answer: row.history.at(-1) ?? null,
    next_attempt_at: row.status === "pending" ? due_at.toISOString() : null,
  }));
}
