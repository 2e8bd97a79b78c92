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
}

export function createStore(
  database: Database,
  codec: Codec,
  options: { withJobs: boolean; onStatement?: (commits: number) => void },
): Store {
  const committer = new Committer(database.reserved ?? database, options);
  return { database, codec, committer, withJobs: options.withJobs, secrets: new Map() };
}

/** Names the row that a piece of content belongs to. Sealed content opens nowhere else. */
export const placeOf = {
  events: (runId: string, revision: number) => `journal/${runId}/${revision}/events`,
  state: (runId: string, revision: number) => `journal/${runId}/${revision}/state`,
  callback: (runId: string) => `runs/${runId}/callback`,
  definitions: (version: string) => `definitions/${version}`,
  tokens: (runId: string) => `tokens/${runId}`,
  stop: (id: string) => `stops/${id}/body`,
  stopLifter: (id: string) => `stops/${id}/lifted_by`,
  secret: (id: string) => `secrets/${id}`,
};
