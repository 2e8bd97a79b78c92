import { createHmac, hash } from "node:crypto";
import { CALLBACK_TOKEN_PREFIX, type Callback } from "../contract/callbacks.ts";
import type { RunRow } from "./run-rows.ts";
import { sharedSecret } from "./secrets.ts";
import type { Store } from "./store.ts";

/** The sweep leaves a callback alone this long, since the replica that stored it is about to record it. */
const FIRST_SWEEP = "now() + interval '1 second'";
/** The waits grow to 32 seconds for a callback whose run stays busy, queued or unreadable. */
const NEXT_SWEEP = "now() + interval '1 second' * 2 ^ least(sweeps, 5)";

/** The call that an address belongs to. */
export interface CallbackRow {
  id: string;
  run_id: string;
  call_id: string;
  max_result_bytes: number;
  digest: string | null;
  closings: number;
  closed_under: string | null;
}

/** A callback as the model is to read it: cut to size and masked. */
export type CallbackResult = { status: Callback["status"]; text: string; isMasked: boolean };
export type StoredCallback = CallbackResult & { callId: string };

type BodyRow = { id: string; call_id: string; body: Buffer | null };

export function callbackPlace(id: string): string {
  return `callbacks/${id}`;
}

function idOf(token: string): string {
  return hash("sha256", token);
}

function openBodies({ codec }: Store, rows: BodyRow[]): StoredCallback[] {
  return rows.flatMap(({ id, call_id, body }) =>
    body ? { ...(JSON.parse(codec.open(body, callbackPlace(id))) as CallbackResult), callId: call_id } : [],
  );
}

/** Gives the token of a call's address, which is the same each time that the call is sent. */
export async function openAddress(
  store: Store,
  { runId, callId, maxResultBytes }: { runId: string; callId: string; maxResultBytes: number },
): Promise<string> {
  const secret = await sharedSecret(store, "callbacks");
  const token = CALLBACK_TOKEN_PREFIX + createHmac("sha256", secret).update(`${runId} ${callId}`).digest("hex");
  await store.database.query(
    `insert into synedrix.callbacks (id, run_id, call_id, max_result_bytes) values ($1, $2, $3, $4)
     on conflict (id) do nothing`,
    [idOf(token), runId, callId, maxResultBytes],
  );
  return token;
}

export async function findAddress({ database }: Store, token: string): Promise<CallbackRow | undefined> {
  const [row] = await database.query<CallbackRow>(
    "select id, run_id, call_id, max_result_bytes, digest, closings, closed_under from synedrix.callbacks where id = $1",
    [idOf(token)],
  );
  return row;
}

/**
 * Stores a callback, unless its call may have ended since `row`, and after it `run`, were read. It says whether it did.
 * An owner is never fenced out, because it closes the address before it ends the call. A run with no owner gets a new
 * revision, so that a cancellation which has closed the address but has not committed starts over and finds the callback.
 */
export async function storeCallback(
  { database, codec }: Store,
  row: CallbackRow,
  run: Pick<RunRow, "owner" | "revision">,
  { digest, result }: { digest: string; result: CallbackResult },
): Promise<boolean> {
  if (run.owner !== null && run.owner === row.closed_under) return false;
  const body = codec.seal(JSON.stringify(result), callbackPlace(row.id));
  const stored = await database.query(
    `with fenced as (
       update synedrix.runs set revision = revision + 1, guard = guard + 1 where id = $2 and revision = $3 returning id)
     update synedrix.callbacks set digest = $5, body = $6, due_at = ${FIRST_SWEEP}
     where id = $1 and digest is null and closings = $4 and ($3 is null or exists (select from fenced)) returning id`,
    [row.id, row.run_id, run.owner === null ? run.revision : null, row.closings, digest, body],
  );
  return stored.length > 0;
}

/** The callbacks that are stored for a run, or for one of its calls. */
export async function readCallbacks(store: Store, runId: string, callId?: string): Promise<StoredCallback[]> {
  const rows = await store.database.query<BodyRow>(
    `select id, call_id, body from synedrix.callbacks
     where run_id = $1 and ($2::text is null or call_id = $2) and body is not null`,
    [runId, callId ?? null],
  );
  return openBodies(store, rows);
}

/**
 * Gives the callbacks that have come for these calls, and keeps any other out until the writer has committed or lost
 * the run. Nothing has to open an address again after a crash.
 */
export async function closeAddresses(store: Store, runId: string, callIds: string[]): Promise<StoredCallback[]> {
  const rows = await store.database.query<BodyRow>(
    `update synedrix.callbacks
     set closings = closings + 1, closed_under = (select owner from synedrix.runs where id = $1)
     where run_id = $1 and call_id = any($2::text[]) returning id, call_id, body`,
    [runId, callIds],
  );
  return openBodies(store, rows);
}

/** Drops the copies of callbacks that are in the journal. Their digests stay. */
export async function dropBodies({ database }: Store, runId: string, callIds: string[]): Promise<void> {
  await database.query(
    "update synedrix.callbacks set body = null, due_at = null where run_id = $1 and call_id = any($2::text[])",
    [runId, callIds],
  );
}

/** Gives the runs whose callbacks are due, and puts those off, so that one which is stuck holds up no other. */
export async function takeDueRuns({ database }: Store, limit: number): Promise<string[]> {
  const rows = await database.query<{ run_id: string }>(
    `update synedrix.callbacks set due_at = ${NEXT_SWEEP}, sweeps = sweeps + 1
     where id = any(array(
       select id from synedrix.callbacks where due_at <= now() order by due_at limit $1 for update skip locked))
     returning run_id`,
    [limit],
  );
  return [...new Set(rows.map(({ run_id }) => run_id))];
}
