import { chainHash, chainStart, type Link } from "../contract/chain.ts";
import type { JsonObject } from "../contract/json.ts";
import type { StoredEvent } from "./journal.ts";
import { placeOf, type Store } from "./store.ts";

export interface JournalRow {
  run_id: string;
  revision: number;
  last_seq: number;
  links: string;
  head: string;
  events: Buffer | null;
  state: Buffer | null;
}

/** An entry is one opened commit. An erased entry has no salt, and its events have empty data. */
export interface JournalEntry {
  revision: number;
  salt: string | undefined;
  events: StoredEvent[];
  state: string;
}

/** Reads the rows of each run up to the revision given, so that they agree with a run's row read earlier. */
export async function readJournalRows(
  { database }: Store,
  runs: readonly { id: string; revision: number; afterRevision?: number }[],
  options: { withState: boolean },
): Promise<Map<string, JournalRow[]>> {
  const wanted = runs.map(({ id, revision, afterRevision = 0 }) => ({ id, upto: revision, after: afterRevision }));
  const rows = await database.query<JournalRow>(
    `select j.* from json_to_recordset($1::text::json) as w (id uuid, upto integer, after integer),
     lateral (
       select run_id, revision, last_seq, links, head, events, ${options.withState ? "state" : "null::bytea as state"}
       from synedrix.journal where run_id = w.id and revision > w.after and revision <= w.upto order by revision
     ) j`,
    [JSON.stringify(wanted)],
  );
  const byRun = new Map(runs.map(({ id }): [string, JournalRow[]] => [id, []]));
  for (const row of rows) byRun.get(row.run_id)?.push(row);
  for (const ofRun of byRun.values()) ofRun.sort((a, b) => a.revision - b.revision);
  return byRun;
}

export function linksOf(row: JournalRow): Link[] {
  const links = row.links.split(",");
  return links.map((link, index) => {
    const [type = "", time = "", digest = ""] = link.split(" ");
    return { seq: row.last_seq - links.length + index + 1, type, time: Number(time), digest };
  });
}

/** `previousHead` is the chain's hash before this row. */
export function openJournalRow({ codec }: Store, row: JournalRow, previousHead: string): JournalEntry {
  const [salt, ...contents]: [string?, ...[JsonObject, JsonObject?][]] = row.events
    ? JSON.parse(codec.open(row.events, placeOf.events(row.run_id, row.revision)))
    : [];
  let hash = previousHead;
  const events = linksOf(row).map((link, index): StoredEvent => {
    const [data = {}, detail] = contents[index] ?? [];
    hash = chainHash(hash, link);
    return { seq: link.seq, type: link.type, time: link.time, data, detail, hash };
  });
  const state = row.state ? codec.open(row.state, placeOf.state(row.run_id, row.revision)) : "";
  return { revision: row.revision, salt, events, state };
}

/** Opens a run's rows. Where they do not start at its first, give the hash that they follow. */
export function openJournal(store: Store, rows: readonly JournalRow[], after?: string): JournalEntry[] {
  return rows.map((row, index) => openJournalRow(store, row, rows[index - 1]?.head ?? after ?? chainStart(row.run_id)));
}

export async function readJournal(
  store: Store,
  run: { id: string; revision: number },
  options: { withState: boolean },
): Promise<JournalEntry[]> {
  const rows = await readJournalRows(store, [run], options);
  return openJournal(store, rows.get(run.id) ?? []);
}

/** Reads one event, without its hash, for a reader that needs no other. */
export async function readEventAt(
  store: Store,
  runId: string,
  seq: number,
): Promise<Omit<StoredEvent, "hash"> | undefined> {
  const [row] = await store.database.query<JournalRow>(
    `select run_id, revision, last_seq, links, head, events, null::bytea as state from synedrix.journal
     where run_id = $1 and last_seq >= $2 order by revision limit 1`,
    [runId, seq],
  );
  return row?.events ? openJournalRow(store, row, "").events.find((event) => event.seq === seq) : undefined;
}
