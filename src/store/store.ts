import { MemoryBudget } from "../policy/memory-budget.ts";
import type { Codec } from "./codec.ts";
import { Committer } from "./committer.ts";
import type { Database } from "./database.ts";

export interface Store {
  database: Database;
  codec: Codec;
  committer: Committer;
  /** The database has a job queue, through which replicas wake each other. */
  withJobs: boolean;
  /** The shared secrets that have been read so far, by id. */
  secrets: Map<string, string>;
  /** The sums of spending that have been asked for, and are about to be read. */
  spending: Map<string, Promise<{ tokens: number; costUsd: number }>>;
  /** Runs the reads of megabytes one at a time, so that what each has parsed is let go before the next. */
  heavyReads<Result>(read: () => Promise<Result>): Promise<Result>;
}

function oneAtATime(): Store["heavyReads"] {
  const turns = new MemoryBudget(1);
  return async (read) => {
    const turn = await turns.wait(1);
    return read().finally(turn?.release);
  };
}

export function createStore(
  database: Database,
  codec: Codec,
  options: { withJobs: boolean; onStatement?: (commits: number) => void },
): Store {
  const committer = new Committer(database.reserved ?? database, options);
  return {
    database,
    codec,
    committer,
    withJobs: options.withJobs,
    secrets: new Map(),
    spending: new Map(),
    heavyReads: oneAtATime(),
  };
}

/** Names the row that a piece of content belongs to. Sealed content opens nowhere else. */
export const placeOf = {
  events: (runId: string, revision: number) => `journal/${runId}/${revision}/events`,
  state: (runId: string, revision: number) => `journal/${runId}/${revision}/state`,
  brief: (runId: string) => `briefs/${runId}`,
  attachment: (id: string) => `attachments/${id}`,
  callback: (runId: string) => `runs/${runId}/callback`,
  definitions: (version: string) => `definitions/${version}`,
  tokens: (runId: string) => `tokens/${runId}`,
  stop: (id: string) => `stops/${id}/body`,
  stopLifter: (id: string) => `stops/${id}/lifted_by`,
  secret: (id: string) => `secrets/${id}`,
};
