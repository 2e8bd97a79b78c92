import type { Token, TokenSink } from "../gate/governed-run.ts";
import type { Store } from "../store/store.ts";
import { keepWantingTokens, wantTokens, writeTokens } from "../store/tokens.ts";
import type { RunWatch } from "./watch.ts";

const GATHER_MS = 40;
const WANT_SECONDS = 30;
const RENEW_MS = 10_000;
/** For one run, while the database is slow. What is dropped reaches readers with the stored reply. */
const MAX_WAITING_TOKENS = 10_000;

/** Carries tokens from the replica that runs a run to those that stream it, and only while someone reads them. */
export class TokenRelay implements TokenSink {
  readonly #store: Store;
  readonly #watch: RunWatch;
  readonly #localReaders = new Map<string, { count: number; announced: Promise<void> }>();
  readonly #waiting = new Map<string, Token[]>();
  #wantedElsewhere: ReadonlySet<string> = new Set();
  #renewal: NodeJS.Timeout | undefined;

  constructor(store: Store, watch: RunWatch) {
    this.#store = store;
    this.#watch = watch;
  }

  isWanted(runId: string): boolean {
    return this.#localReaders.has(runId) || this.#wantedElsewhere.has(runId);
  }

  setWantedElsewhere(runIds: string[]): void {
    this.#wantedElsewhere = new Set(runIds);
  }

  /** Lets every replica know that the run has a reader here, and gives the function that ends the reading. */
  async addReader(runId: string): Promise<() => void> {
    const store = this.#store;
    // Until a renewal makes up for a failure here, replies arrive whole.
    const readers = this.#localReaders.get(runId) ?? {
      count: 0,
      announced: wantTokens(store, runId, WANT_SECONDS).catch(() => {}),
    };
    readers.count += 1;
    this.#localReaders.set(runId, readers);
    this.#renewal ??= setInterval(() => {
      keepWantingTokens(store, [...this.#localReaders.keys()], WANT_SECONDS).catch(() => {});
    }, RENEW_MS).unref();
    await readers.announced;
    return () => {
      readers.count -= 1;
      if (readers.count === 0) this.#localReaders.delete(runId);
      if (this.#localReaders.size > 0) return;
      clearInterval(this.#renewal);
      this.#renewal = undefined;
    };
  }

  send(runId: string, token: Token): void {
    const waiting = this.#waiting.get(runId);
    if (waiting) {
      if (waiting.length < MAX_WAITING_TOKENS) waiting.push(token);
      return;
    }
    this.#waiting.set(runId, [token]);
    void this.#relay(runId);
  }

  async #relay(runId: string): Promise<void> {
    for (const tokens = this.#waiting.get(runId) ?? []; tokens.length > 0; ) {
      // Tokens are a preview. Losing some must not disturb the run.
      const row = await writeTokens(this.#store, runId, tokens.splice(0)).catch(() => undefined);
      if (row !== undefined) this.#watch.notifyTokens(runId, row);
      await new Promise((resolve) => setTimeout(resolve, GATHER_MS));
    }
    this.#waiting.delete(runId);
  }
}
