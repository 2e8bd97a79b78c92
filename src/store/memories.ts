import { setImmediate } from "node:timers/promises";
import {
  BaseStore,
  type GetOperation,
  type Item,
  type ListNamespacesOperation,
  type Operation,
  type OperationResults,
  type PutOperation,
} from "@langchain/langgraph-checkpoint";
import { digestOf, isJsonObject, isNestedDeeperThan, MAX_JSON_DEPTH } from "../contract/json.ts";
import { MODES, type Mode } from "../contract/vocabulary.ts";
import type { Codec } from "./codec.ts";
import type { Queryable } from "./database.ts";
import { namespacesOf, searchItems } from "./memory-search.ts";
import { toStored } from "./stored-text.ts";

/** This bounds the namespace, key and value together, as JSON. */
export const MAX_MEMORY_BYTES = 32_768;
/** Content is sealed, so a search must open each row. It opens the latest under its prefix, up to about this size. */
export const MAX_BYTES_SEARCHED = 32_000_000;
/** Other runs get a turn between batches. */
const BYTES_A_BATCH = 128_000;
const ROWS_A_QUERY = 250;
const MAX_NAMESPACE_DEPTH = 16;

type MemoryTrust = { tainted: boolean; confidential: boolean };
type StoredItem = Item & { trust: MemoryTrust };

/** Nothing says what the writer of a memory of format 1 had read. */
const UNKNOWN_TRUST: MemoryTrust = { tainted: true, confidential: false };

export interface MemoryStoreOptions {
  database: Queryable;
  codec: Codec;
  owner: { tenant: string; agentId: string; subjectId: string | null };
  runId: string;
  /** This is the run's mode. A stricter run's memories are hidden from it, so that they cannot reach a cloud model. */
  mode: Mode;
  /** Write only while the run is running on this replica. */
  fence?: { replicaId: string };
  /** Each memory keeps what its writer had read, and hands that on to whoever is given the memory. */
  trust?: { now(): MemoryTrust; onRead(trust: MemoryTrust): void };
  /** A search has met `MAX_BYTES_SEARCHED`, and has left older memories unread. */
  onSearchCut?(memoriesRead: number): void;
}

interface MemoryRow {
  id: string;
  body: Buffer;
  created_at: Date;
  updated_at: Date;
}

/** A write was refused because the run has ended, paused or moved to another replica. */
export class MemoryFenced extends Error {
  override readonly name = "MemoryFenced";
}

export function memoryPlace(id: string): string {
  return `memories/${id}`;
}

/** One agent's long-term memory of one subject, or of none. */
export class MemoryStore extends BaseStore {
  readonly #options: MemoryStoreOptions;

  constructor(options: MemoryStoreOptions) {
    super();
    this.#options = options;
  }

  async batch<Operations extends Operation[]>(operations: Operations): Promise<OperationResults<Operations>> {
    const results: unknown[] = [];
    for (const operation of operations) results.push(await this.#perform(operation));
    return results as OperationResults<Operations>;
  }

  async #perform(operation: Operation): Promise<unknown> {
    if ("namespacePrefix" in operation) {
      const found = await searchItems(this.#scan(operation.namespacePrefix), operation);
      return found.map((item) => this.#handOver(item));
    }
    if ("value" in operation) return operation.value === null ? this.#remove(operation) : this.#write(operation);
    if ("key" in operation) {
      const item = await this.#read(operation);
      return item && this.#handOver(item);
    }
    const namespaces = new Map<string, string[]>();
    for await (const page of this.#scan(fixedPrefixOf(operation))) {
      for (const { namespace } of page.map((item) => this.#handOver(item)))
        namespaces.set(JSON.stringify(namespace), namespace);
    }
    return namespacesOf([...namespaces.values()], operation);
  }

  #handOver({ trust, ...item }: StoredItem): Item {
    this.#options.trust?.onRead(trust);
    return item;
  }

  async #read({ namespace, key }: GetOperation): Promise<StoredItem | null> {
    const [row] = await this.#options.database.query<MemoryRow>(
      "select id, body, created_at, updated_at from synedrix.memories where id = $1",
      [this.#digest(namespace, key)],
    );
    return (row && this.#itemOf(row, this.#open(row))) ?? null;
  }

  /** The memories under a prefix, latest first. */
  async *#scan(prefix: string[]): AsyncGenerator<StoredItem[]> {
    let batch: StoredItem[] = [];
    let [count, bytes, batchEnd] = [0, 0, BYTES_A_BATCH];
    for await (const row of this.#rows(prefix)) {
      if (bytes >= batchEnd) {
        yield batch;
        if (bytes >= MAX_BYTES_SEARCHED) return this.#options.onSearchCut?.(count);
        [batch, batchEnd] = [[], bytes + BYTES_A_BATCH];
        await setImmediate();
      }
      // A sealed row may be compressed, so its size says little about its cost.
      const text = this.#open(row);
      const item = this.#itemOf(row, text);
      if (item) batch.push(item);
      count += 1;
      bytes += Buffer.byteLength(text);
    }
    yield batch;
  }

  async *#rows(prefix: string[]): AsyncGenerator<MemoryRow> {
    for (let after = { time: "infinity", id: "" }; ; ) {
      // The time goes out and back as text, since a Date would lose its microseconds.
      const rows = await this.#options.database.query<MemoryRow & { time: string }>(
        `select id, body, created_at, updated_at, to_json(updated_at) as time from synedrix.memories
         where owner = $1 and $2 = any (scopes)
           and updated_at <= $3::text::timestamptz and (updated_at < $3::text::timestamptz or id > $4)
         order by updated_at desc, id limit ${ROWS_A_QUERY}`,
        [this.#digest(), this.#digest(prefix), after.time, after.id],
      );
      yield* rows;
      const last = rows[ROWS_A_QUERY - 1];
      if (!last) return;
      after = last;
    }
  }

  #write(operation: PutOperation): Promise<void> {
    const { codec, owner, mode } = this.#options;
    const { namespace, key } = operation;
    const id = this.#digest(namespace, key);
    const body = codec.seal(checkedText(operation, mode, this.#options.trust?.now()), memoryPlace(id));
    const scopes = [[], ...namespace.map((_label, at) => namespace.slice(0, at + 1))].map((path) => this.#digest(path));
    return this.#change(
      `insert into synedrix.memories (run_id, id, owner, scopes, tenant, subject_id, body)
       select $1::uuid, $3::text, $4::text, $5::text[], $6::text, $7::text, $8::bytea from permit where granted
       on conflict (id) do update set body = excluded.body, run_id = excluded.run_id, updated_at = now()`,
      [id, this.#digest(), scopes, toStored(owner.tenant), owner.subjectId && toStored(owner.subjectId), body],
    );
  }

  #remove({ namespace, key }: PutOperation): Promise<void> {
    const id = this.#digest(namespace, key);
    return this.#change("delete from synedrix.memories using permit where granted and id = $3", [id]);
  }

  /** `statement` gets the run's id as $1, its own parameters from $3 on, and must heed `permit.granted`. */
  async #change(statement: string, parameters: unknown[]): Promise<void> {
    const { database, runId, fence } = this.#options;
    const [permit] = await database.query<{ granted: boolean }>(
      `with permit as materialized (
         select $2::uuid is null or exists (
           select from synedrix.runs where id = $1::uuid and status = 'running' and owner = $2::uuid for share
         ) as granted
       ), changed as (${statement})
       select granted from permit`,
      [runId, fence?.replicaId ?? null, ...parameters],
    );
    if (!permit?.granted)
      throw new MemoryFenced("Memory was not written: the run is no longer running on this replica.");
  }

  #digest(...address: (string | string[])[]): string {
    const { tenant, agentId, subjectId } = this.#options.owner;
    return digestOf([tenant, agentId, subjectId, ...address]);
  }

  #open({ id, body }: MemoryRow): string {
    return this.#options.codec.open(body, memoryPlace(id));
  }

  #itemOf({ created_at, updated_at }: MemoryRow, text: string): StoredItem | undefined {
    const { namespace, key, value, mode, trust = UNKNOWN_TRUST } = JSON.parse(text);
    if (MODES.indexOf(mode) > MODES.indexOf(this.#options.mode)) return undefined;
    return { namespace, key, value, trust, createdAt: created_at, updatedAt: updated_at };
  }
}

function checkedText({ namespace, key, value }: PutOperation, mode: Mode, trust: MemoryTrust | undefined): string {
  if (!isJsonObject(value) || typeof value.toJSON === "function" || isNestedDeeperThan(value, MAX_JSON_DEPTH)) {
    throw new Error(`A memory's value must be a JSON object nested at most ${MAX_JSON_DEPTH} deep.`);
  }
  if (namespace.length > MAX_NAMESPACE_DEPTH) {
    throw new Error(`A memory's namespace may have at most ${MAX_NAMESPACE_DEPTH} labels.`);
  }
  const text = JSON.stringify({ namespace, key, value, mode });
  if (Buffer.byteLength(text) > MAX_MEMORY_BYTES) {
    throw new Error(
      `A memory may take at most ${MAX_MEMORY_BYTES} bytes as JSON. Shorten it, or split it over several keys.`,
    );
  }
  return JSON.stringify({ namespace, key, value, mode, trust });
}

function fixedPrefixOf({ matchConditions }: ListNamespacesOperation): string[] {
  const path = matchConditions?.find(({ matchType }) => matchType === "prefix")?.path ?? [];
  return path.includes("*") ? path.slice(0, path.indexOf("*")) : path;
}
