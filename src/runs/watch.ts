import type { Status } from "../contract/vocabulary.ts";
import { readRevisions } from "../store/run-rows.ts";
import type { Store } from "../store/store.ts";

const POLL_MS = 150;
const POLL_MS_WHILE_STREAMING = 50;

/** `status` is there if it is known. */
export type Change = { id: string; revision: number; status: Status | undefined };

interface Waiter {
  isAwaited(change: Change): boolean;
  afterToken: number | undefined;
  stop(hasNews: boolean): void;
}

/**
 * Tells those who wait on a run that it has changed. This replica's own commits and tokens are told at once. Others' are
 * found by one query for all the runs being watched, which works through a transaction pooler, where `LISTEN` does not.
 */
export class RunWatch {
  readonly #store: Store;
  readonly #waiters = new Map<string, Set<Waiter>>();
  readonly #reads = new Map<string, Promise<unknown>>();
  #isPolling = false;
  #isStreaming = false;
  #isClosed = false;

  constructor(store: Store) {
    this.#store = store;
  }

  get isClosed(): boolean {
    return this.#isClosed;
  }

  notify(change: Change): void {
    for (const waiter of this.#waiters.get(change.id) ?? []) if (waiter.isAwaited(change)) waiter.stop(true);
  }

  /** Says whether anyone was waiting for the run's tokens up to that row. */
  notifyTokens(id: string, lastToken: number): boolean {
    const behind = [...(this.#waiters.get(id) ?? [])].filter(({ afterToken = lastToken }) => afterToken < lastToken);
    for (const waiter of behind) waiter.stop(true);
    return behind.length > 0;
  }

  /**
   * Gives true at a change that `isAwaited` accepts, at a row of tokens past `afterToken`, or on shutdown. It gives false
   * after `timeoutMs`, or when the signal aborts.
   */
  until(
    id: string,
    isAwaited: (change: Change) => boolean,
    { timeoutMs, signal, afterToken }: { timeoutMs: number; signal?: AbortSignal; afterToken?: number },
  ): Promise<boolean> {
    if (this.#isClosed || timeoutMs <= 0 || signal?.aborted) return Promise.resolve(this.#isClosed);
    return new Promise((resolve) => {
      const waiters = this.#waiters.get(id) ?? new Set();
      const stop = (hasNews: boolean) => {
        clearTimeout(timer);
        signal?.removeEventListener("abort", giveUp);
        waiters.delete(waiter);
        if (waiters.size === 0) this.#waiters.delete(id);
        resolve(hasNews);
      };
      const giveUp = () => stop(false);
      const waiter = { isAwaited, afterToken, stop };
      const timer = setTimeout(giveUp, timeoutMs);
      signal?.addEventListener("abort", giveUp);
      this.#waiters.set(id, waiters.add(waiter));
      this.#pollSoon();
    });
  }

  /**
   * Lets readers who were woken together share one query. The answer may be from just before the call, so the caller must
   * go on to wait for whatever is newer, and must not change it.
   */
  share<Answer>(key: string, read: () => Promise<Answer>): Promise<Answer> {
    const answer = this.#reads.get(key) ?? read().finally(() => this.#reads.delete(key));
    this.#reads.set(key, answer);
    return answer as Promise<Answer>;
  }

  close(): void {
    this.#isClosed = true;
    for (const waiters of this.#waiters.values()) for (const waiter of waiters) waiter.stop(true);
  }

  #pollSoon(): void {
    if (this.#isPolling || this.#waiters.size === 0) return;
    this.#isPolling = true;
    setTimeout(() => this.#poll(), this.#isStreaming ? POLL_MS_WHILE_STREAMING : POLL_MS).unref();
  }

  async #poll(): Promise<void> {
    const ids = [...this.#waiters.keys()];
    // While the database is away there is nothing to tell. Whoever waits learns of it when they read the run.
    const changes = ids.length > 0 ? await readRevisions(this.#store, ids).catch(() => []) : [];
    this.#isStreaming = false;
    for (const change of changes) {
      if (change.last_token !== null && this.notifyTokens(change.id, change.last_token)) this.#isStreaming = true;
      this.notify(change);
    }
    this.#isPolling = false;
    this.#pollSoon();
  }
}
