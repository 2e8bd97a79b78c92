import type { Logger } from "pino";
import { DatabaseUnavailable } from "../store/database.ts";
import { heartbeat } from "../store/leases.ts";
import type { Store } from "../store/store.ts";
import { coalesced } from "./coalesced.ts";
import type { Replica } from "./replica.ts";
import type { Stops } from "./stops.ts";

const LONGEST_BEAT_MS = 500;
const FIRST_BEAT_TRIES = 4;

interface HeartbeatParts {
  replica: Replica;
  store: Store;
  log: Logger;
  stops: Stops;
  tokens: { setWantedElsewhere(runIds: string[]): void };
}

/** Tells the database that this replica is alive, and learns from it which runs are still its own. */
export class Heartbeat {
  /** Whether the last heartbeat reached the database. */
  isConnected = false;
  /** Whether the last heartbeat found commits of format 1 replicas that are not indexed yet. */
  hasUnindexed = false;
  /** Whether it found callbacks that are stored, and should be in their runs' journals by now. */
  hasDueCallbacks = false;
  readonly intervalMs: number;
  readonly #parts: HeartbeatParts;
  #isAlone = false;
  #timer: NodeJS.Timeout | undefined;
  #suspects: ReadonlySet<string> = new Set();
  #strays: string[] = [];

  constructor(parts: HeartbeatParts) {
    this.#parts = parts;
    this.intervalMs = Math.min(LONGEST_BEAT_MS, parts.replica.record.timeoutMs / 4);
  }

  /** `isAlone` says that no other replica can be using the database. */
  async start({ isAlone }: { isAlone: boolean }): Promise<void> {
    this.#isAlone = isAlone;
    await this.#firstBeat();
    this.#parts.replica.lease.judgeOthersAfter(isAlone ? 0 : 3 * this.intervalMs);
    const beat = coalesced(
      () => this.#beat(),
      (error) => this.#lostDatabase(error),
    );
    this.#timer = setInterval(beat, this.intervalMs);
  }

  stop(): void {
    clearInterval(this.#timer);
  }

  /** The runs that this replica owns but is not running, because a write failed or a commit's reply was lost. */
  takeStrays(): string[] {
    return this.#strays.splice(0).filter((id) => !this.#parts.replica.active.has(id));
  }

  /** A heartbeat's time-out starts short, and a slow database must not keep the replica from starting. */
  async #firstBeat(triesLeft = FIRST_BEAT_TRIES): Promise<void> {
    try {
      await this.#beat();
    } catch (error) {
      if (triesLeft === 1 || !(error instanceof DatabaseUnavailable)) throw error;
      await this.#firstBeat(triesLeft - 1);
    }
  }

  async #beat(): Promise<void> {
    const { replica, store, tokens, stops } = this.#parts;
    const sentAt = performance.now();
    const activeBefore = [...replica.active];
    const answer = await heartbeat(store, replica.record);
    const { runs: rows, stops_version, has_unindexed, has_due_callbacks } = answer;
    if (!this.#isAlone) await replica.epochs.follow(replica.record, answer);
    void replica.suspects.tell();
    const owned = new Set(rows.map(({ id }) => id));
    for (const [id, execution] of activeBefore) if (!owned.has(id)) execution.halt({ kind: "abandon" });
    tokens.setWantedElsewhere(rows.filter((row) => row.wants_tokens).map(({ id }) => id));
    // A run that is idle at one heartbeat may only be about to start, so it takes two to make a stray.
    const idle = [...owned].filter((id) => !replica.active.has(id));
    this.#strays = idle.filter((id) => this.#suspects.has(id));
    this.#suspects = new Set(idle);
    this.hasUnindexed = has_unindexed;
    this.hasDueCallbacks = has_due_callbacks;
    await stops.follow(stops_version);
    replica.lease.renew(sentAt);
    // A standby that was behind has old heartbeats, so its first moments show every replica dead.
    if (replica.epochs.isWaiting) replica.lease.judgeOthersAfter(replica.record.timeoutMs);
    this.isConnected = true;
  }

  #lostDatabase(error: unknown): void {
    if (this.isConnected) this.#parts.log.error({ err: error }, "the database cannot be reached");
    this.isConnected = false;
  }
}
