import { setRunningCodeOf } from "../store/leases.ts";
import type { Store } from "../store/store.ts";

/** How long in all a run waits for other suspects to leave their code, after one crash and after more. */
const FIRST_WAIT_MS = 2000;
const LATER_WAIT_MS = 30_000;

/** Each `enter` is followed by one `leave`. */
export interface CodeWatch {
  /** Resolves once the run's own code may start. It never rejects. */
  enter(): Promise<void>;
  leave(): void;
}

/**
 * Finds out which run is crashing replicas. The runs that have been on a dead replica take turns in their own code,
 * and the database is told whose turn it is, so that a second death can be laid on one run and spares the others.
 */
export class Suspects {
  readonly #store: Store;
  readonly #replicaId: string;
  /** For each suspect in its own code, how many pieces of it are running. */
  readonly #inCode = new Map<string, number>();
  /** For each suspect that waits for its turn, in order, what starts its pieces. */
  readonly #waiting = new Map<string, (() => void)[]>();
  #told: string | null | undefined = null;
  #telling: Promise<void> | undefined;
  #isExcusing = false;

  constructor(store: Store, replicaId: string) {
    this.#store = store;
    this.#replicaId = replicaId;
  }

  watch(runId: string, crashes: number): CodeWatch {
    let waitLeftMs = crashes > 1 ? LATER_WAIT_MS : FIRST_WAIT_MS;
    return {
      enter: async () => {
        const startedAt = performance.now();
        await this.#takeTurn(runId, waitLeftMs);
        waitLeftMs -= performance.now() - startedAt;
        await this.tell();
      },
      leave: () => {
        const left = (this.#inCode.get(runId) ?? 0) - 1;
        if (left > 0) this.#inCode.set(runId, left);
        else this.#inCode.delete(runId);
        const [next] = this.#waiting.keys();
        if (this.#inCode.size === 0 && next !== undefined) this.#giveTurn(next);
        void this.tell();
      },
    };
  }

  /** A replica that has been told to stop may be killed for taking too long, which is no fault of a run's code. */
  excuseAll(): void {
    this.#isExcusing = true;
    void this.tell();
  }

  /** Brings the database up to date, and gives nothing if it is so already. A write that fails is left for next time. */
  tell(): Promise<void> | undefined {
    if (this.#told !== this.#alone()) this.#telling ??= this.#write();
    return this.#telling;
  }

  /** With two suspects in their code a death says nothing of either. */
  #alone(): string | null {
    return this.#inCode.size === 1 && !this.#isExcusing ? ([...this.#inCode.keys()][0] ?? null) : null;
  }

  async #write(): Promise<void> {
    for (let runId = this.#alone(); this.#told !== runId; runId = this.#alone()) {
      this.#told = await setRunningCodeOf(this.#store, this.#replicaId, runId).then(
        () => runId,
        () => undefined,
      );
      if (this.#told === undefined) break;
    }
    this.#telling = undefined;
  }

  #takeTurn(runId: string, waitMs: number): Promise<void> {
    return new Promise((resolve) => {
      const timer = setTimeout(() => this.#giveTurn(runId), Math.max(0, waitMs));
      const start = () => {
        clearTimeout(timer);
        resolve();
      };
      const pieces = this.#waiting.get(runId) ?? [];
      pieces.push(start);
      this.#waiting.set(runId, pieces);
      if (this.#inCode.size === 0 || this.#inCode.has(runId)) this.#giveTurn(runId);
    });
  }

  /** All of the run's pieces start together, because one may await another, and would then hold the turn for nothing. */
  #giveTurn(runId: string): void {
    const pieces = this.#waiting.get(runId) ?? [];
    this.#waiting.delete(runId);
    this.#inCode.set(runId, (this.#inCode.get(runId) ?? 0) + pieces.length);
    for (const start of pieces) start();
  }
}
