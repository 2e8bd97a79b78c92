import type { Codec } from "./codec.ts";
import { Committer } from "./committer.ts";
import type { Database } from "./database.ts";

export interface Store {
  database: Database;
  codec: Codec;
  committer: Committer;
}

export function createStore(
  database: Database,
  codec: Codec,
  options: { withJobs: boolean; onStatement?: (commits: number) => void },
): Store {
  return { database, codec, committer: new Committer(database.reserved ?? database, options) };
}

/** Names the row that a piece of content belongs to. Sealed content opens nowhere else. */
export const placeOf = {
  events: (runId: string, revision: number) => `journal/${runId}/${revision}/events`,
  state: (runId: string, revision: number) => `journal/${runId}/${revision}/state`,
  callback: (runId: string) => `runs/${runId}/callback`,
  definitions: (version: string) => `definitions/${version}`,
  tokens: (runId: string) => `tokens/${runId}`,
};
