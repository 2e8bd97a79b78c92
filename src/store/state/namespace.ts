import { compareWritesSortKeys, ERROR, WRITES_IDX_MAP, type WritesSortKey } from "@langchain/langgraph-checkpoint";
import type { Json } from "../../contract/json.ts";

/** One checkpoint in this many keeps its maps whole, which bounds the walk to any other. */
const WHOLE_MAPS_EVERY = 64;

/** Each encoded value is kept under the number of its name. */
export type NameMap = Map<number, Json>;
export type CheckpointMaps = [values: NameMap, versions: NameMap, seen: NameMap];
type MapChanges = [values: Json[], versions: Json[], seen: Json[]];

export interface CheckpointFields {
  id: string;
  parentId: string | undefined;
  v: number;
  ts: string;
  step: number | null;
  metadata: Json;
  changes: MapChanges;
  inherited: boolean;
}

export interface StoredCheckpoint extends CheckpointFields {
  /** This is the parent as it was when the checkpoint was stored, since an id can be stored again. */
  base: StoredCheckpoint | undefined;
  depth: number;
  maps?: CheckpointMaps;
}

export interface TaskWrites {
  taskId: string;
  taskPath: string;
  writes: [channel: string, encoded: Json][];
}

export type EncodedWrite = [taskId: string, channel: string, encoded: Json];

/** The checkpoints and writes of one graph or subgraph, still encoded. */
export class Namespace {
  /** Checkpoints are in the journal's order, because their ids come from clocks and replicas' clocks differ. */
  readonly checkpoints = new Map<string, StoredCheckpoint>();
  readonly #writes = new Map<string, TaskWrites[]>();
  #latestId: string | undefined;
  #lastRead: { checkpoint: StoredCheckpoint; maps: CheckpointMaps } | undefined;

  find(id: string | undefined = this.#latestId): StoredCheckpoint | undefined {
    return id === undefined ? undefined : this.checkpoints.get(id);
  }

  addCheckpoint(fields: CheckpointFields): void {
    const base = fields.parentId === undefined ? undefined : this.checkpoints.get(fields.parentId);
    if (!this.checkpoints.has(fields.id)) this.#latestId = fields.id;
    this.checkpoints.set(fields.id, { base, depth: (base?.depth ?? 0) + 1, ...fields });
  }

  /** Writes may be added before the checkpoint that they follow. */
  addWrites(checkpointId: string, writes: TaskWrites): void {
    const earlier = this.#writes.get(checkpointId);
    if (earlier) earlier.push(writes);
    else this.#writes.set(checkpointId, [writes]);
  }

  /** Gives writes in LangGraph's order. At each position a task's first write wins, or its last if it is special. */
  writesOf(checkpointId: string): EncodedWrite[] {
    const slots = new Map<string, { key: WritesSortKey; write: EncodedWrite }>();
    for (const { taskId, taskPath, writes } of this.#writes.get(checkpointId) ?? []) {
      // What is written beside an error must not keep the positions that the task's writes need when it later succeeds.
      const hasFailed = writes.some(([channel]) => channel === ERROR);
      for (const [position, [channel, encoded]] of writes.entries()) {
        const index = Object.hasOwn(WRITES_IDX_MAP, channel) ? (WRITES_IDX_MAP[channel] as number) : position;
        const isSpecial = index < 0 || hasFailed;
        const slot = `${isSpecial ? channel : index},${taskId}`;
        if (isSpecial || !slots.has(slot)) {
          slots.set(slot, { key: [taskPath, taskId, index], write: [taskId, channel, encoded] });
        }
      }
    }
    return [...slots.values()].sort((a, b) => compareWritesSortKeys(a.key, b.key)).map(({ write }) => write);
  }

  /** The result is shared: do not change it. */
  mapsOf(checkpoint: StoredCheckpoint | undefined): CheckpointMaps {
    const path: StoredCheckpoint[] = [];
    let start: CheckpointMaps | undefined;
    for (let step = checkpoint; step && !start; step = step.base) {
      start = step === this.#lastRead?.checkpoint ? this.#lastRead.maps : step.maps;
      if (!start) path.push(step);
    }
    if (start && path.length === 0) return start;

    const maps = copyOf(start);
    for (const step of path.reverse()) {
      for (const which of [0, 1, 2] as const) applyChanges(maps[which], step.changes[which]);
      if (step.depth % WHOLE_MAPS_EVERY === 0) step.maps = copyOf(maps);
    }
    if (checkpoint) this.#lastRead = { checkpoint, maps };
    return maps;
  }
}

function copyOf(maps: CheckpointMaps | undefined): CheckpointMaps {
  return [new Map(maps?.[0]), new Map(maps?.[1]), new Map(maps?.[2])];
}

function applyChanges(map: NameMap, changes: Json[]): void {
  for (let at = 0; at < changes.length; ) {
    const name = changes[at++] as number;
    if (name < 0) map.delete(~name);
    else map.set(name, changes[at++] as Json);
  }
}

export function changesBetween(before: NameMap, after: NameMap): Json[] {
  const changes: Json[] = [];
  for (const name of before.keys()) if (!after.has(name)) changes.push(~name);
  for (const [name, value] of after) if (!isSame(before.get(name), value)) changes.push(name, value);
  return changes;
}

/** The maps hold only primitives and flat arrays of them. */
function isSame(a: Json | undefined, b: Json): boolean {
  if (!Array.isArray(a) || !Array.isArray(b)) return a === b;
  return a.length === b.length && a.every((value, index) => value === b[index]);
}
