import { randomUUID } from "node:crypto";
import { Refusal } from "../contract/errors.ts";
import type { Stop, StopRecord } from "../contract/stops.ts";
import type { Codec } from "./codec.ts";
import { isUuid, type Page, type PageRequest, readPage } from "./pages.ts";
import { placeOf, type Store } from "./store.ts";
import { fromStored, toStored } from "./stored-text.ts";

const MAX_STOPS_IN_FORCE = 1000;
const UNREADABLE = { reason: "The reason for this stop cannot be read with this replica's keys.", by: null };

export interface SealedStop {
  id: string;
  tool: string | null;
  agent_id: string | null;
  body: Buffer;
}

interface StopRow extends SealedStop {
  tenant: string;
  created_at: Date;
  lifted_at: Date | null;
  lifted_by: Buffer | null;
}

/** A stop holds, and can be listed and lifted, even where its text cannot be read. */
function openOr<Value>(fallback: Value, codec: Codec, sealed: Buffer, place: string): Value {
  try {
    return JSON.parse(codec.open(sealed, place));
  } catch (error) {
    if (error instanceof Refusal) return fallback;
    throw error;
  }
}

function openBody(codec: Codec, { id, body }: SealedStop): { reason: string; by: string | null } {
  return openOr(UNREADABLE, codec, body, placeOf.stop(id));
}

export function openStop(codec: Codec, row: SealedStop): Stop {
  return {
    stop_id: row.id,
    tool: row.tool && fromStored(row.tool),
    agent_id: row.agent_id && fromStored(row.agent_id),
    reason: openBody(codec, row).reason,
  };
}

function toRecord(codec: Codec, row: StopRow): StopRecord {
  return {
    ...openStop(codec, row),
    created_at: row.created_at.toISOString(),
    created_by: openBody(codec, row).by,
    lifted_at: row.lifted_at?.toISOString() ?? null,
    lifted_by: row.lifted_by && openOr<string | null>(null, codec, row.lifted_by, placeOf.stopLifter(row.id)),
  };
}

/** Once this resolves, no replica can commit an intent that the stop matches. */
export async function insertStop(
  { database, codec }: Store,
  tenant: string,
  { tool, agent_id, reason, by }: Omit<Stop, "stop_id"> & { by: string | null },
): Promise<StopRecord> {
  const id = randomUUID();
  const [row] = await database.query<StopRow>("select * from synedrix.create_stop($1, $2, $3, $4, $5, $6)", [
    id,
    toStored(tenant),
    tool && toStored(tool),
    agent_id && toStored(agent_id),
    codec.seal(JSON.stringify({ reason, by }), placeOf.stop(id)),
    MAX_STOPS_IN_FORCE,
  ]);
  if (row) return toRecord(codec, row);
  throw new Refusal("input_invalid", `${MAX_STOPS_IN_FORCE} stops are in force already. Lift one first.`);
}

/** Lifts the stop and queues the runs that wait for it. It gives undefined if the tenant has no such stop. */
export async function markLifted(
  { database, codec, withJobs }: Store,
  tenant: string,
  stopId: string,
  by: string | null,
): Promise<StopRecord | undefined> {
  if (!isUuid(stopId)) return undefined;
  const [row] = await database.query<StopRow>("select * from synedrix.lift_stop($1, $2, $3, $4)", [
    stopId,
    toStored(tenant),
    codec.seal(JSON.stringify(by), placeOf.stopLifter(stopId.toLowerCase())),
    withJobs,
  ]);
  return row && toRecord(codec, row);
}

/** Newest first. */
export async function listStopRecords(
  { database, codec }: Store,
  { tenant, includesLifted }: { tenant: string; includesLifted: boolean },
  page: PageRequest,
): Promise<Page<StopRecord>> {
  const where = includesLifted ? undefined : "lifted_at is null";
  const found = await readPage<StopRow>(database, { table: "stops", columns: "*", equal: { tenant }, where }, page);
  return { ...found, items: found.items.map((row) => toRecord(codec, row)) };
}

export interface StopsInForce {
  version: number;
  /** Oldest first. */
  byTenant: ReadonlyMap<string, readonly Stop[]>;
}

/** Gives `known` itself, and reads no stop, if that is still current. */
export async function readStopsInForce({ database, codec }: Store, known: StopsInForce): Promise<StopsInForce> {
  const rows = await (database.heartbeat ?? database).query<{ version: number } & (StopRow | { id: null })>(
    `select v.version, s.* from synedrix.stops_version v
     left join synedrix.stops s on s.lifted_at is null and v.version <> $1 order by s.created_at, s.id`,
    [known.version],
  );
  const version = rows[0]?.version ?? 0;
  if (version === known.version) return known;
  const byTenant = new Map<string, Stop[]>();
  for (const row of rows) {
    if (row.id === null) continue;
    const tenant = fromStored(row.tenant);
    const stops = byTenant.get(tenant) ?? [];
    stops.push(openStop(codec, row));
    byTenant.set(tenant, stops);
  }
  return { version, byTenant };
}
