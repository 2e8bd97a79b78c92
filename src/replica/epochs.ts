import type { Logger } from "pino";
import { beginEpoch, NO_EPOCH, type RunWrite, reportWrites, settleEpoch } from "../store/epochs.ts";
import type { HeartbeatAnswer, ReplicaRecord } from "../store/leases.ts";
import type { Store } from "../store/store.ts";

/** A replica remembers at least this many of the latest runs that acted, and at most twice as many. */
const REMEMBERED_RUNS = 10_000;
/** So many writes are checked well within a heartbeat's time-out. */
const WRITES_A_REPORT = 2000;

/**
 * Notices that the database may have lost commits, and tells it which. The database takes a replica's commits and
 * claims only in the epoch that the replica names, and a replica names a new one only once all have reported.
 */
export class Epochs {
  /** Whether any invocation has lost work. While none has, no run needs to look itself up. */
  hasLostWork = false;
  readonly #store: Store;
  readonly #log: Logger;
  readonly #writesInProgress: () => RunWrite[];
  #recent = new Map<string, RunWrite>();
  #older = new Map<string, RunWrite>();
  #reportedIn: string | undefined;
  #beats = 0;

  constructor(parts: { store: Store; log: Logger; writesInProgress(): RunWrite[] }) {
    this.#store = parts.store;
    this.#log = parts.log;
    this.#writesInProgress = parts.writesInProgress;
  }

  /** Whether the replica is waiting for a new epoch to settle. */
  get isWaiting(): boolean {
    return this.#store.committer.epochId === NO_EPOCH;
  }

  remember(write: RunWrite): void {
    if (!write.has_acted) return;
    if (this.#recent.size >= REMEMBERED_RUNS) [this.#older, this.#recent] = [this.#recent, new Map()];
    this.#recent.set(write.id, write);
  }

  async follow({ id, timeoutMs }: ReplicaRecord, { epoch, beats, has_lost_work }: HeartbeatAnswer): Promise<void> {
    const { committer } = this.#store;
    const wasRestored = epoch?.id === this.#reportedIn && beats <= this.#beats;
    if (epoch?.id !== committer.epochId || wasRestored) this.#beginWaiting();
    if (!epoch || wasRestored) return beginEpoch(this.#store, epoch?.id ?? null);
    this.#beats = beats;
    if (epoch.id !== this.#reportedIn) {
      const lost = await this.#report(id, epoch.id);
      // The answer came before the report, so it does not show what was lost.
      if (lost > 0) return;
    }
    if (!epoch.is_settled) return settleEpoch(this.#store, timeoutMs / 3);
    this.hasLostWork = has_lost_work;
    committer.epochId = epoch.id;
  }

  #beginWaiting(): void {
    if (this.#reportedIn !== undefined && !this.isWaiting)
      this.#log.warn("the database has restarted or been replaced, so writes wait until the replicas have checked it");
    this.#store.committer.epochId = NO_EPOCH;
  }

  async #report(replicaId: string, epochId: string): Promise<number> {
    const writes = [...this.#older.values(), ...this.#recent.values(), ...this.#writesInProgress()];
    let lost = 0;
    do {
      const part = writes.splice(0, WRITES_A_REPORT);
      const isLast = writes.length === 0;
      lost += await reportWrites(this.#store, { replicaId, epochId: isLast ? epochId : NO_EPOCH, writes: part });
    } while (writes.length > 0);
    this.#reportedIn = epochId;
    if (lost > 0)
      this.#log.error({ runs: lost }, "the database went back and lost commits; runs that had acted will ask");
    return lost;
  }
}
