import type { Status } from "../contract/vocabulary.ts";
import { readRevisions } from "../store/run-rows.ts";
import type { Store } from "../store/store.ts";

const POLL_MS = 150;

/** `status` is there if it is known. */
export type Change = { id: string; revision: number; status: Status | undefined };

/**
 * Tells those who wait on a run that it has changed. This replica's own commits are told at once. Others' are found by
 * one query for all the runs being watched, which works through a transaction pooler, where `LISTEN` does not.
 */
export class RunWatch {
  readonly #store: Store;
  readonly #listeners = new Map<string, Set<(change: Change | undefined) => void>>();
  #isPolling = false;
  #isClosed = false;

  constructor(store: Store) {
    this.#store = store;
  }

  get isClosed(): boolean {
    return this.#isClosed;
  }

  notify(change: Change): void {
    for (const listener of this.#listeners.get(change.id) ?? []) listener(change);
  }

  /** Resolves at a change that `isAwaited` accepts, after `timeoutMs`, when the signal aborts, or on shutdown. */
  until(
    id: string,
    isAwaited: (change: Change) => boolean,
    { timeoutMs, signal }: { timeoutMs: number; signal?: AbortSignal },
  ) {
    if (this.#isClosed || timeoutMs <= 0 || signal?.aborted) return Promise.resolve();
    return new Promise<void>((resolve) => {
      const listeners = this.#listeners.get(id) ?? new Set();
      const stop = () => {
        clearTimeout(timer);
        signal?.removeEventListener("abort", stop);
        listeners.delete(listener);
        if (listeners.size === 0) this.#listeners.delete(id);
        resolve();
      };
      const listener = (change: Change | undefined) => (!change || isAwaited(change)) && stop();
      const timer = setTimeout(stop, timeoutMs);
      signal?.addEventListener("abort", stop);
      this.#listeners.set(id, listeners.add(listener));
      this.#pollSoon();
    });
  }

  close(): void {
    this.#isClosed = true;
    for (const listeners of this.#listeners.values()) for (const listener of listeners) listener(undefined);
  }

  #pollSoon(): void {
    if (this.#isPolling || this.#listeners.size === 0) return;
    this.#isPolling = true;
    setTimeout(async () => {
      const ids = [...this.#listeners.keys()];
      // While the database is away there is nothing to tell. Whoever waits learns of it when they read the run.
      const changes = ids.length > 0 ? await readRevisions(this.#store, ids).catch(() => []) : [];
      for (const change of changes) this.notify(change);
      this.#isPolling = false;
      this.#pollSoon();
    }, POLL_MS).unref();
  }
}
