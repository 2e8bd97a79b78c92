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

/** Sends a statement again, with growing waits, for as long as `mayPass` says that its error may pass. */
export async function withBackOff<Result>(
  send: () => Promise<Result>,
  mayPass: (error: unknown, tried: { isFirst: boolean; forMs: number }) => boolean,
): Promise<Result> {
  const startedAt = performance.now();
  for (let waitMs = FIRST_RETRY_MS; ; waitMs = Math.min(waitMs * 2, LONGEST_RETRY_MS)) {
    try {
      return await send();
    } catch (error) {
      if (!mayPass(error, { isFirst: waitMs === FIRST_RETRY_MS, forMs: performance.now() - startedAt })) throw error;
      await sleep(waitMs, undefined, { ref: false });
    }
  }
}

/** Gives a store whose statements are sent again while the database is away. Each must be harmless to send twice. */
export function waitingOutOutages(store: Store, { retryForMs, isWanted, onGiveUp }: OutageWait): Store {
  const { database } = store;
  const query = <Row>(sql: string, parameters?: readonly unknown[]) =>
    withBackOff(
      () => database.query<Row>(sql, parameters),
      (error, { forMs }) => {
        if (!(error instanceof DatabaseUnavailable) || !isWanted()) return false;
        if (forMs >= retryForMs) onGiveUp(error);
        return forMs < retryForMs;
      },
    );
  return { ...store, database: { ...database, query } };
}
