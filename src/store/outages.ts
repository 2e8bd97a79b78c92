import { setTimeout as sleep } from "node:timers/promises";
import { DatabaseUnavailable } from "./database.ts";
import type { Store } from "./store.ts";

const FIRST_RETRY_MS = 50;
const LONGEST_RETRY_MS = 1000;

export interface OutageWait {
  retryForMs: number;
  /** Whether anyone still wants the answer. */
  isWanted(): boolean;
  /** Is called before a statement's error is thrown, if the outage has outlasted the wait. */
  onGiveUp(error: DatabaseUnavailable): void;
}

/** Gives a store whose statements are sent again while the database is away. Each must be harmless to send twice. */
export function waitingOutOutages(store: Store, { retryForMs, isWanted, onGiveUp }: OutageWait): Store {
  const { database } = store;
  async function query<Row>(sql: string, parameters?: readonly unknown[]): Promise<Row[]> {
    const giveUpAt = performance.now() + retryForMs;
    for (let waitMs = FIRST_RETRY_MS; ; waitMs = Math.min(waitMs * 2, LONGEST_RETRY_MS)) {
      try {
        return await database.query<Row>(sql, parameters);
      } catch (error) {
        if (!(error instanceof DatabaseUnavailable) || !isWanted()) throw error;
        if (performance.now() >= giveUpAt) {
          onGiveUp(error);
          throw error;
        }
        await sleep(waitMs, undefined, { ref: false });
      }
    }
  }
  return { ...store, database: { ...database, query } };
}
