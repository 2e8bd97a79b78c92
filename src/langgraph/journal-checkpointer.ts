import { isDeepStrictEqual } from "node:util";
import type { RunnableConfig } from "@langchain/core/runnables";
import {
  BaseCheckpointSaver,
  type ChannelVersions,
  type Checkpoint,
  type CheckpointListOptions,
  type CheckpointMetadata,
  type CheckpointPendingWrite,
  type CheckpointTuple,
  type DeltaChannelHistory,
  getCheckpointId,
  maxChannelVersion,
  type PendingWrite,
  TASKS,
} from "@langchain/langgraph-checkpoint";
import type { StateLog } from "../store/state/state-log.ts";

/** Before this version, a checkpoint's pending sends were kept as writes of its parent. */
const FIRST_VERSION_WITH_TASKS_CHANNEL = 4;

export interface ThreadSource {
  read(threadId: string): Promise<StateLog | undefined>;
  write(threadId: string, change: (log: StateLog) => void): Promise<void>;
  threadIds(): Promise<string[]>;
  erase(threadId: string): Promise<void>;
}

/** What a run uses. A change is made before `write` returns, so the journal's order is the order of the calls. */
export function singleThread(threadId: string, log: StateLog): ThreadSource {
  return {
    read: async (id) => (id === threadId ? log : undefined),
    write: async (id, change) => {
      if (id !== threadId)
        throw new Error("A run can store checkpoints only in its own thread. Leave thread_id as it is.");
      change(log);
    },
    threadIds: async () => [threadId],
    erase: async () => {
      throw new Error("A run cannot delete its own thread. Erase it through the API once the run has ended.");
    },
  };
}

export class JournalCheckpointer extends BaseCheckpointSaver {
  // A `#private` field would fail, because LangGraph may reach a checkpointer through a proxy or a derived object.
  private readonly threads: ThreadSource;

  constructor(threads: ThreadSource) {
    super();
    this.threads = threads;
  }

  override async getTuple(config: RunnableConfig): Promise<CheckpointTuple | undefined> {
    const { thread_id: threadId, checkpoint_ns: ns = "" } = config.configurable ?? {};
    const log = threadId === undefined ? undefined : await this.threads.read(threadId);
    return log && tupleOf(log, threadId, ns, getCheckpointId(config) || undefined);
  }

  override async *list(config: RunnableConfig, options: CheckpointListOptions = {}): AsyncGenerator<CheckpointTuple> {
    const { thread_id: onlyThread, checkpoint_ns: onlyNs, checkpoint_id: onlyId } = config.configurable ?? {};
    const beforeId = options.before?.configurable?.checkpoint_id;
    let remaining = options.limit ?? Number.POSITIVE_INFINITY;
    for (const threadId of onlyThread ? [onlyThread] : await this.threads.threadIds()) {
      const log = await this.threads.read(threadId);
      if (!log) continue;
      for (const ns of onlyNs === undefined ? log.namespaces() : [onlyNs]) {
        for (const { id } of log.checkpoints(ns).reverse()) {
          if (remaining <= 0) return;
          if ((onlyId && id !== onlyId) || (beforeId && id >= beforeId)) continue;
          if (options.filter && !matches(log.getMetadata(ns, id), options.filter)) continue;
          remaining--;
          yield tupleOf(log, threadId, ns, id) as CheckpointTuple;
        }
      }
    }
  }

  override async put(
    config: RunnableConfig,
    checkpoint: Checkpoint,
    metadata: CheckpointMetadata,
    newVersions: ChannelVersions,
  ): Promise<RunnableConfig> {
    const threadId = required(config, "thread_id");
    const { checkpoint_ns: ns = "", checkpoint_id: parentId } = config.configurable ?? {};
    await this.threads.write(threadId, (log) => {
      const kept = parentId ? checkpoint : withoutUnannouncedChannels(log, ns, checkpoint, newVersions);
      log.putCheckpoint(ns, kept, metadata, parentId || undefined);
    });
    return configOf(threadId, ns, checkpoint.id);
  }

  override async putWrites(
    config: RunnableConfig,
    writes: PendingWrite[],
    taskId: string,
    taskPath = "",
  ): Promise<void> {
    const threadId = required(config, "thread_id");
    const checkpointId = required(config, "checkpoint_id");
    const ns = config.configurable?.checkpoint_ns ?? "";
    await this.threads.write(threadId, (log) => log.putWrites(ns, checkpointId, taskId, taskPath, writes));
  }

  override async deleteThread(threadId: string): Promise<void> {
    await this.threads.erase(threadId);
  }

  /** The inherited walk would decode every channel of every ancestor. */
  override async getDeltaChannelHistory(options: {
    config: RunnableConfig;
    channels: string[];
  }): Promise<Record<string, DeltaChannelHistory>> {
    const { thread_id: threadId, checkpoint_ns: ns = "" } = options.config.configurable ?? {};
    const log = threadId === undefined ? undefined : await this.threads.read(threadId);
    const ancestors = log ? ancestorsOf(log, ns, getCheckpointId(options.config)) : [];
    return Object.fromEntries(
      options.channels.map((channel) => [channel, log ? historyOf(log, ns, ancestors, channel) : { writes: [] }]),
    );
  }
}

function required(config: RunnableConfig, key: "thread_id" | "checkpoint_id"): string {
  const value = config.configurable?.[key];
  if (typeof value !== "string") throw new Error(`Cannot store graph state: set configurable.${key} to a string.`);
  return value;
}

function configOf(threadId: string, ns: string, id: string): RunnableConfig {
  return { configurable: { thread_id: threadId, checkpoint_ns: ns, checkpoint_id: id } };
}

function matches(metadata: Record<string, unknown> | undefined, filter: Record<string, unknown>): boolean {
  return Object.entries(filter).every(([key, value]) => isDeepStrictEqual(metadata?.[key], value));
}

function tupleOf(log: StateLog, threadId: string, ns: string, id: string | undefined): CheckpointTuple | undefined {
  const found = log.getCheckpoint(ns, id);
  if (!found) return undefined;
  const { checkpoint, metadata, parentId, pendingWrites } = found;
  const tuple = { config: configOf(threadId, ns, checkpoint.id), checkpoint, metadata, pendingWrites };
  if (parentId === undefined) return tuple;
  if (checkpoint.v < FIRST_VERSION_WITH_TASKS_CHANNEL) {
    const versions = Object.values(checkpoint.channel_versions);
    checkpoint.channel_values[TASKS] = log.getWrites(ns, parentId, TASKS).map(([, , send]) => send);
    checkpoint.channel_versions[TASKS] = versions.length > 0 ? maxChannelVersion(...versions) : 1;
  }
  return { ...tuple, parentConfig: configOf(threadId, ns, parentId) };
}

/**
 * LangGraph's contract: a versioned channel that is not in `newVersions` was stored before, so one that never was has
 * no value. Nothing else is taken from `newVersions`, which misses edits in place.
 */
function withoutUnannouncedChannels(
  log: StateLog,
  ns: string,
  checkpoint: Checkpoint,
  newVersions: ChannelVersions,
): Checkpoint {
  const kept = Object.entries(checkpoint.channel_values).filter(
    ([channel]) =>
      Object.hasOwn(newVersions, channel) ||
      !Object.hasOwn(checkpoint.channel_versions, channel) ||
      log.checkpoints(ns).some(({ id }) => log.channelNames(ns, id).includes(channel)),
  );
  return { ...checkpoint, channel_values: Object.fromEntries(kept) };
}

/** Nearest first. An empty `id` means the latest checkpoint. */
function ancestorsOf(log: StateLog, ns: string, id: string): string[] {
  const checkpoints = log.checkpoints(ns);
  const parents = new Map(checkpoints.map((each) => [each.id, each.parentId]));
  const ancestors = new Set<string>();
  let at = id ? parents.get(id) : checkpoints.at(-1)?.parentId;
  for (; at !== undefined && parents.has(at) && !ancestors.has(at); at = parents.get(at)) ancestors.add(at);
  return [...ancestors];
}

function historyOf(log: StateLog, ns: string, ancestors: string[], channel: string): DeltaChannelHistory {
  const steps: CheckpointPendingWrite[][] = [];
  for (const id of ancestors) {
    steps.push(log.getWrites(ns, id, channel));
    const seed = log.getChannel(ns, id, channel);
    if (seed !== undefined) return { writes: steps.reverse().flat(), seed };
  }
  return { writes: steps.reverse().flat() };
}
