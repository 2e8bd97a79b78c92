import type {
  ChannelVersions,
  Checkpoint,
  CheckpointMetadata,
  CheckpointPendingWrite,
} from "@langchain/langgraph-checkpoint";
import type { Json } from "../../contract/json.ts";
import { Bulk, type BulkOptions } from "./bulk.ts";
import { Decoder } from "./decoder.ts";
import { Encoder } from "./encoder.ts";
import { Entries } from "./entries.ts";
import {
  type CheckpointRecord,
  FORMAT_VERSION,
  type HeaderRecord,
  setOwn,
  unknownToThisRelease,
  unreadableState,
  VALUE_TAGS,
  type WritesRecord,
} from "./format.ts";
import { Lists } from "./lists.ts";
import { changesBetween, type NameMap, Namespace, type StoredCheckpoint, type TaskWrites } from "./namespace.ts";

export type StateChange =
  | { kind: "checkpoint"; ns: string; id: string }
  | {
      kind: "writes";
      ns: string;
      checkpointId: string;
      taskId: string;
      taskPath: string;
      read(): [channel: string, value: unknown][];
    };

export interface CheckpointSummary {
  id: string;
  parentId: string | undefined;
  step: number;
  inherited: boolean;
}

export interface LoggedCheckpoint {
  checkpoint: Checkpoint;
  metadata: CheckpointMetadata;
  parentId: string | undefined;
  pendingWrites: CheckpointPendingWrite[];
  inherited: boolean;
}

const RECORD_KIND = /^\["(\w{1,16})"/;

/** A thread's checkpoints, writes and values, in memory, read from and written as the lines of format.ts. */
export class StateLog {
  readonly #emit: ((line: string) => void) | undefined;
  readonly #entries = new Entries((line) => this.#write(line));
  readonly #lists = new Lists(this.#entries);
  readonly #encoder: Encoder;
  /** For what the gate records. A conversation only grows, so no part of it is stored whole. */
  readonly #recordEncoder: Encoder;
  readonly #decoder = new Decoder(this.#entries, this.#lists);
  readonly #namespaces = new Map<string, Namespace>();
  #hasWrittenHeader = false;

  /** Every line given to `emit` must be kept, in order: later lines point to earlier ones. With no `emit`, nothing is written. */
  constructor(emit?: (line: string) => void, bulk?: BulkOptions) {
    this.#emit = emit;
    this.#recordEncoder = new Encoder(this.#entries, this.#lists);
    this.#encoder = bulk ? new Encoder(this.#entries, this.#lists, new Bulk(this.#entries, bulk)) : this.#recordEncoder;
  }

  /** Reads one commit's lines. `inherited` marks those of an earlier turn's run. */
  load(text: string, { inherited = false }: { inherited?: boolean } = {}): StateChange[] {
    const changes: StateChange[] = [];
    for (const line of text.split("\n")) {
      if (line === "") continue;
      const kind = RECORD_KIND.exec(line)?.[1];
      if (kind === "c") changes.push(this.#addCheckpoint(JSON.parse(line), inherited));
      else if (kind === "w") changes.push(this.#addWrites(JSON.parse(line)));
      else if (kind === "v") this.#checkHeader(JSON.parse(line));
      else this.#addEntry(line, kind);
    }
    return changes;
  }

  /** Stores a value and returns a small reference to it: a primitive, or `[number]`. */
  putValue(value: unknown): Json {
    const item = this.#recordEncoder.put(value);
    return Array.isArray(item) ? [...item] : item;
  }

  getValue(reference: Json): unknown {
    return this.#decoder.get(reference);
  }

  putCheckpoint(ns: string, checkpoint: Checkpoint, metadata: CheckpointMetadata, parentId: string | undefined): void {
    const namespace = this.#namespace(ns);
    const [values, versions, seen] = namespace.mapsOf(parentId === undefined ? undefined : namespace.find(parentId));
    // Without its step, the metadata of one checkpoint is that of the next, and is stored once.
    const step = Number.isSafeInteger(metadata?.step) ? metadata.step : null;
    const encodeChannel = (value: unknown, name: number) => this.#encoder.put(value, values.get(name));
    const encodeSeen = (each: ChannelVersions) => [...this.#encodeMap(each, (version) => version)].flat();
    const record: CheckpointRecord = [
      "c",
      this.#entries.putName(ns),
      this.#entries.putName(checkpoint.id),
      parentId === undefined ? null : this.#entries.putName(parentId),
      checkpoint.v,
      checkpoint.ts,
      step,
      this.#encoder.put(step === null ? metadata : { ...metadata, step: 0 }),
      changesBetween(values, this.#encodeMap(checkpoint.channel_values, encodeChannel)),
      changesBetween(
        versions,
        this.#encodeMap(checkpoint.channel_versions, (version) => this.#encoder.put(version)),
      ),
      changesBetween(seen, this.#encodeMap(checkpoint.versions_seen, encodeSeen)),
    ];
    this.#write(JSON.stringify(record));
    this.#addCheckpoint(record, false);
  }

  putWrites(
    ns: string,
    checkpointId: string,
    taskId: string,
    taskPath: string,
    writes: readonly (readonly [channel: string, value: unknown])[],
  ): void {
    const name = (text: string) => this.#entries.putName(text);
    const record: WritesRecord = ["w", name(ns), name(checkpointId), taskId, name(taskPath)];
    for (const [channel, value] of writes) record.push(name(channel), this.#encoder.put(value));
    this.#write(JSON.stringify(record));
    this.#addWrites(record);
  }

  /** The oldest comes first. */
  checkpoints(ns = ""): CheckpointSummary[] {
    const stored = [...(this.#namespaces.get(ns)?.checkpoints.values() ?? [])];
    return stored.map(({ id, parentId, step, inherited }) => ({ id, parentId, step: step ?? -1, inherited }));
  }

  hasCheckpoints(ns: string): boolean {
    return (this.#namespaces.get(ns)?.checkpoints.size ?? 0) > 0;
  }

  namespaces(): string[] {
    return [...this.#namespaces].filter(([, namespace]) => namespace.checkpoints.size > 0).map(([ns]) => ns);
  }

  /** Gives the latest checkpoint when no id is given. */
  getCheckpoint(ns: string, id?: string): LoggedCheckpoint | undefined {
    const namespace = this.#namespaces.get(ns);
    const stored = namespace?.find(id);
    if (!namespace || !stored) return undefined;
    const [values, versions, seen] = namespace.mapsOf(stored);
    const checkpoint: Checkpoint = {
      v: stored.v,
      id: stored.id,
      ts: stored.ts,
      channel_values: this.#decodeMap(values, (value) => this.getValue(value)),
      channel_versions: this.#decodeMap(versions, (version) => this.getValue(version) as number | string),
      versions_seen: this.#decodeMap(
        seen,
        (each) => Object.fromEntries(this.#named(each as Json[])) as ChannelVersions,
      ),
    };
    const { parentId, inherited } = stored;
    const pendingWrites = this.getWrites(ns, stored.id);
    return { checkpoint, metadata: this.#metadataOf(stored), parentId, pendingWrites, inherited };
  }

  getMetadata(ns: string, id: string): CheckpointMetadata | undefined {
    const stored = this.#namespaces.get(ns)?.find(id);
    return stored && this.#metadataOf(stored);
  }

  /** Gives the writes that follow a checkpoint, or those to one channel, in the order that LangGraph applies them. */
  getWrites(ns: string, id: string, onlyChannel?: string): CheckpointPendingWrite[] {
    return (this.#namespaces.get(ns)?.writesOf(id) ?? [])
      .filter(([, channel]) => onlyChannel === undefined || channel === onlyChannel)
      .map(([taskId, channel, encoded]) => [taskId, channel, this.getValue(encoded)]);
  }

  /** Names the channels that have a value, without decoding any. */
  channelNames(ns: string, id: string): string[] {
    return [...this.#channels(ns, id).keys()].map((name) => this.#entries.getName(name));
  }

  getChannel(ns: string, id: string, channel: string): unknown {
    for (const [name, encoded] of this.#channels(ns, id)) {
      if (this.#entries.getName(name) === channel) return this.getValue(encoded);
    }
    return undefined;
  }

  #channels(ns: string, id: string): NameMap {
    const namespace = this.#namespaces.get(ns);
    return namespace?.mapsOf(namespace.find(id))[0] ?? new Map();
  }

  #metadataOf({ metadata, step }: StoredCheckpoint): CheckpointMetadata {
    const decoded = this.getValue(metadata) as CheckpointMetadata;
    return step === null ? decoded : { ...decoded, step };
  }

  #namespace(ns: string): Namespace {
    const namespace = this.#namespaces.get(ns) ?? new Namespace();
    this.#namespaces.set(ns, namespace);
    return namespace;
  }

  #write(line: string): void {
    if (!this.#emit) throw new Error("This state log is read-only: it was made without `emit`.");
    if (!this.#hasWrittenHeader) {
      this.#emit(JSON.stringify(["v", FORMAT_VERSION, this.#entries.count] satisfies HeaderRecord));
      this.#hasWrittenHeader = true;
    }
    this.#emit(line);
  }

  #checkHeader([, format, count]: HeaderRecord): void {
    if (format !== FORMAT_VERSION) throw unknownToThisRelease(`format ${format}`);
    if (count !== this.#entries.count) {
      throw unreadableState(`it follows ${count} entries of its thread, but ${this.#entries.count} were found`);
    }
  }

  #addEntry(line: string, tag: string | undefined): void {
    const isKnown = tag ? VALUE_TAGS.has(tag) : line[0] === '"' || line[0] === "{" || line === "[]";
    if (!isKnown) throw unknownToThisRelease(tag ? `the kind of record "${tag}"` : "a kind of record");
    const number = this.#entries.load(line);
    if (tag === "L") this.#lists.load(number);
  }

  #addCheckpoint(record: CheckpointRecord, inherited: boolean): StateChange {
    const [, nsName, idName, parent, v, ts, step, metadata, ...changes] = record;
    const ns = this.#entries.getName(nsName);
    const id = this.#entries.getName(idName);
    const parentId = parent === null ? undefined : this.#entries.getName(parent);
    this.#namespace(ns).addCheckpoint({ id, parentId, v, ts, step, metadata, changes, inherited });
    return { kind: "checkpoint", ns, id };
  }

  #addWrites([, nsName, checkpoint, taskId, path, ...flat]: WritesRecord): StateChange {
    const ns = this.#entries.getName(nsName);
    const checkpointId = this.#entries.getName(checkpoint);
    const task: TaskWrites = { taskId, taskPath: this.#entries.getName(path), writes: this.#named(flat) };
    this.#namespace(ns).addWrites(checkpointId, task);
    const read = () => task.writes.map(([channel, encoded]): [string, unknown] => [channel, this.getValue(encoded)]);
    return { kind: "writes", ns, checkpointId, taskId, taskPath: task.taskPath, read };
  }

  #named(flat: Json[]): [string, Json][] {
    const pairs: [string, Json][] = [];
    for (let at = 0; at < flat.length; at += 2) {
      pairs.push([this.#entries.getName(flat[at] as number), flat[at + 1] as Json]);
    }
    return pairs;
  }

  #encodeMap<Value>(object: Record<string, Value> | undefined, encode: (value: Value, name: number) => Json): NameMap {
    const map: NameMap = new Map();
    for (const [key, value] of Object.entries(object ?? {})) {
      const name = this.#entries.putName(key);
      map.set(name, encode(value, name));
    }
    return map;
  }

  #decodeMap<Value>(map: NameMap, decode: (encoded: Json) => Value): Record<string, Value> {
    const object = {};
    for (const [name, encoded] of map) setOwn(object, this.#entries.getName(name), decode(encoded));
    return object;
  }
}
