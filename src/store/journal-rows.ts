import { chainHash, chainStart, type Link } from "../contract/chain.ts";
import type { JsonObject } from "../contract/json.ts";
import { unreadable } from "./codec.ts";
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
  /** `events` is the copy without the input. */
  is_brief?: boolean;
}

/** An entry is one opened commit. An erased entry has no salt, and its events have empty data. */
export interface JournalEntry {
  revision: number;
  salt: string | undefined;
  events: StoredEvent[];
  state: string;
}

type Weighed = { weight?: number | null; listed_weight?: number | null };
type ReadOptions = { withState: boolean; withInputs?: boolean };

const HEAVY_READ_WEIGHT = 4 * 2 ** 20;

const OWN_EVENTS = "events from synedrix.journal j";
const BRIEF_EVENTS = `coalesce(b.body, events) as events, b.body is not null as is_brief
  from synedrix.journal j left join synedrix.briefs b on b.run_id = j.run_id and j.revision = 1 and events is not null`;

/**
 * Reads the rows of each run up to the revision given, so that they agree with a run's row read earlier. Without
 * `withInputs`, a large input is left in the database.
 */
export async function readJournalRows(
  { database, heavyReads }: Store,
  runs: readonly (Weighed & { id: string; revision: number; afterRevision?: number })[],
  { withState, withInputs = true }: ReadOptions,
): Promise<Map<string, JournalRow[]>> {
  const wanted = runs.map(({ id, revision, afterRevision = 0 }) => ({ id, upto: revision, after: afterRevision }));
  const weighed = runs.filter((run) => run.weight && !run.afterRevision);
  const read = () =>
    database.query<JournalRow>(
      `select j.* from json_to_recordset($1::text::json) as w (id uuid, upto integer, after integer),
       lateral (
         select j.run_id, revision, last_seq, links, head, ${withState ? "state" : "null::bytea as state"},
           ${withInputs || weighed.length === 0 ? OWN_EVENTS : BRIEF_EVENTS}
         where j.run_id = w.id and revision > w.after and revision <= w.upto order by revision
       ) j`,
      [JSON.stringify(wanted)],
    );
  const weight = weighed.reduce((sum, run) => sum + ((withInputs ? run.weight : run.listed_weight) ?? 0), 0);
  const rows = await (weight < HEAVY_READ_WEIGHT ? read() : heavyReads(read));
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

function parseEvents(text: string): [string?, ...[JsonObject, JsonObject?][]] {
  try {
    const [...parsed] = JSON.parse(text);
    return parsed as ReturnType<typeof parseEvents>;
  } catch {
    // The parser's own message would quote the content.
    throw unreadable("is damaged. Restore the row from a backup.");
  }
}

/** `previousHead` is the chain's hash before this row. */
export function openJournalRow({ codec }: Store, row: JournalRow, previousHead: string): JournalEntry {
  const place = row.is_brief ? placeOf.brief(row.run_id) : placeOf.events(row.run_id, row.revision);
  const [salt, ...contents] = row.events ? parseEvents(codec.open(row.events, place)) : [];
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
  run: Weighed & { id: string; revision: number },
  options: ReadOptions,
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
