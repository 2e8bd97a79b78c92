import { hash } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { ConfigurationError } from "../contract/errors.ts";
import { callbackPlace } from "./callbacks.ts";
import { type Codec, MAX_HEADER_BYTES } from "./codec.ts";
import type { Queryable } from "./database.ts";
import { memoryPlace } from "./memories.ts";
import { promptCopyPlace } from "./prompt-copies.ts";
import { placeOf } from "./store.ts";

const ROWS_PER_PAGE = 500;
const BYTES_PER_BATCH = 8 * 2 ** 20;
/** A pass skips the rows that are locked, and cannot see those written behind it. */
const MAX_PASSES = 10;
const BETWEEN_PASSES_MS = 200;

/** The primary key of a row. Only the journal's has a revision. */
type RowKey = { id: string; revision: number };

interface SealedColumn {
  table: string;
  column: string;
  /** The primary key's columns. */
  key: string[];
  idType: "uuid" | "text";
  /** It holds a file, and not text. */
  isBinary?: true;
  place(id: string, revision: number): string;
}

// Streamed tokens are left out: their rows last a minute.
const SEALED_COLUMNS: SealedColumn[] = [
  { table: "journal", column: "events", key: ["run_id", "revision"], idType: "uuid", place: placeOf.events },
  { table: "journal", column: "state", key: ["run_id", "revision"], idType: "uuid", place: placeOf.state },
  { table: "briefs", column: "body", key: ["run_id"], idType: "uuid", place: placeOf.brief },
  { table: "attachments", column: "body", key: ["id"], idType: "uuid", place: placeOf.attachment, isBinary: true },
  { table: "runs", column: "callback", key: ["id"], idType: "uuid", place: placeOf.callback },
  { table: "definitions", column: "body", key: ["version"], idType: "text", place: placeOf.definitions },
  { table: "memories", column: "body", key: ["id"], idType: "text", place: memoryPlace },
  { table: "prompt_copies", column: "body", key: ["id"], idType: "text", place: promptCopyPlace },
  { table: "stops", column: "body", key: ["id"], idType: "uuid", place: placeOf.stop },
  { table: "stops", column: "lifted_by", key: ["id"], idType: "uuid", place: placeOf.stopLifter },
  { table: "callbacks", column: "body", key: ["id"], idType: "text", place: callbackPlace },
  { table: "secrets", column: "body", key: ["id"], idType: "text", place: placeOf.secret },
];

/** Gives SQL for the key of the table's row `t`, and of the row `w` of the JSON array in $1. */
function sqlOf({ key, idType }: SealedColumn) {
  const columns = key.map((name) => `t.${name}`);
  return {
    own: columns.join(", "),
    selected: `${columns[0]} as id, ${columns[1] ?? 0} as revision`,
    given: ["w.id", "w.revision"].slice(0, key.length).join(", "),
    rows: `json_to_recordset($1::text::json) as w (id ${idType}, revision integer, was text, sealed text)`,
  };
}

/** Yields the keys of the rows that are not under the first key, in batches. Only headers are read to find them. */
async function* staleBatches(database: Queryable, codec: Codec, target: SealedColumn): AsyncGenerator<RowKey[]> {
  const { table, column } = target;
  const { own, selected, given, rows } = sqlOf(target);
  for (let last: RowKey | undefined, isFull = true; isFull; ) {
    const page: (RowKey & { header: Buffer; bytes: number })[] = await database.query(
      `select ${selected}, substring(t.${column} for ${MAX_HEADER_BYTES}) as header, length(t.${column}) as bytes
       from synedrix.${table} t where t.${column} is not null ${last ? `and (${own}) > (select ${given} from ${rows})` : ""}
       order by ${own} limit ${ROWS_PER_PAGE}`,
      last ? [JSON.stringify([last])] : [],
    );
    const batch: RowKey[] = [];
    let batchBytes = 0;
    for (const { id, revision, header, bytes } of page) {
      last = { id, revision };
      if (codec.isCurrent(header)) continue;
      batch.push(last);
      batchBytes += bytes;
      if (batchBytes < BYTES_PER_BATCH) continue;
      yield batch.splice(0);
      batchBytes = 0;
    }
    if (batch.length > 0) yield batch;
    isFull = page.length === ROWS_PER_PAGE;
  }
}

/** Replaces only content that is still what was read, so nothing erased comes back. It waits for no lock. */
async function resealBatch(database: Queryable, codec: Codec, target: SealedColumn, keys: RowKey[]): Promise<number> {
  const { table, column, key } = target;
  const { own, selected, given, rows } = sqlOf(target);
  const found = await database.query<RowKey & { content: Buffer }>(
    `select ${selected}, t.${column} as content from ${rows}
     join synedrix.${table} t on (${own}) = (${given}) where t.${column} is not null`,
    [JSON.stringify(keys)],
  );
  const changes = found.map(({ id, revision, content }) => {
    const place = target.place(id, revision);
    const sealed = target.isBinary
      ? codec.sealBytes(codec.openBytes(content, place), place)
      : codec.seal(codec.open(content, place), place);
    return { id, revision, was: hash("sha256", content), sealed: sealed.toString("base64") };
  });
  const changed = await database.query(
    `with w as (
       select w.* from ${rows} join synedrix.${table} t on (${own}) = (${given})
       where sha256(t.${column}) = decode(w.was, 'hex') for no key update of t skip locked)
     update synedrix.${table} t set ${column} = decode(w.sealed, 'base64') from w
     where (${own}) = (${given}) returning t.${key[0]}`,
    [JSON.stringify(changes)],
  );
  return changed.length;
}

/**
 * Rewrites all stored content under the codec's first key, while replicas go on working. It resolves only after a
 * whole pass has found nothing else, and can be stopped and started again. `onProgress` gets the count so far.
 */
export async function resealAll(
  database: Queryable,
  codec: Codec,
  onProgress?: (resealed: number) => void,
): Promise<{ resealed: number }> {
  let resealed = 0;
  for (let pass = 0; pass < MAX_PASSES; pass += 1) {
    let isClean = true;
    for (const target of SEALED_COLUMNS) {
      for await (const keys of staleBatches(database, codec, target)) {
        isClean = false;
        resealed += await resealBatch(database, codec, target, keys);
        onProgress?.(resealed);
      }
    }
    if (isClean) return { resealed };
    if (pass > 0) await sleep(BETWEEN_PASSES_MS);
  }
  throw new ConfigurationError(
    `Content under another key is still there after ${MAX_PASSES} passes. ` +
      "Restart every replica with the new key first in ENCRYPTION_KEYS, then try again.",
  );
}
