import type { Token, TokenSink } from "../gate/governed-run.ts";
import type { Store } from "../store/store.ts";
import { writeTokens } from "../store/tokens.ts";

const GATHER_MS = 40;
/** For one run, while the database is slow. What is dropped reaches readers with the stored reply. */
const MAX_WAITING_TOKENS = 10_000;

/** Carries tokens from the replica that runs a run to those that stream it, and only while someone reads them. */
export class TokenRelay implements TokenSink {
  readonly #store: Store;
  readonly #localReaders = new Map<string, number>();
  readonly #waiting = new Map<string, Token[]>();
  #wantedElsewhere: ReadonlySet<string> = new Set();

  constructor(store: Store) {
    this.#store = store;
  }

  isWanted(runId: string): boolean {
    return this.#localReaders.has(runId) || this.#wantedElsewhere.has(runId);
  }

  setWantedElsewhere(runIds: string[]): void {
    this.#wantedElsewhere = new Set(runIds);
  }

  /** Gives the function that ends the reading. */
  addReader(runId: string): () => void {
    const count = (change: number) => {
      const readers = (this.#localReaders.get(runId) ?? 0) + change;
      if (readers > 0) this.#localReaders.set(runId, readers);
      else this.#localReaders.delete(runId);
    };
    count(1);
    return () => count(-1);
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
      await writeTokens(this.#store, runId, tokens.splice(0)).catch(() => {});
      await new Promise((resolve) => setTimeout(resolve, GATHER_MS));
    }
    this.#waiting.delete(runId);
  }
}
