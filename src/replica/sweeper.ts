import type { Logger } from "pino";
import type { Settings } from "../settings/settings.ts";
import { findExpiredApprovals } from "../store/approval-rows.ts";
import { forgetOldLosses } from "../store/epochs.ts";
import { eraseEndedBefore } from "../store/erasure.ts";
import { forgetDeadReplicas, requeueOrphansAndDue } from "../store/leases.ts";
import type { Store } from "../store/store.ts";
import { dropLapsedTallies } from "../store/tallies.ts";
import { dropOldTokens } from "../store/tokens.ts";
import { coalesced } from "./coalesced.ts";
import type { Heartbeat } from "./heartbeat.ts";
import type { Replica } from "./replica.ts";

const SWEEP_MS = 1000;
const TOKEN_SWEEP_MS = 30_000;
const EXPIRY_BATCH = 100;
const MAX_RETENTION_BATCHES = 5000;
const DAY_MS = 86_400_000;

interface SweeperParts {
  replica: Replica;
  heartbeat: Heartbeat;
  store: Store;
  log: Logger;
  settings: Pick<Settings, "retentionDays">;
  deliverer: { wake(): void };
  /** Closes the run's approvals whose time is up, and says whether there were any. */
  expireApprovals(runId: string): Promise<boolean>;
  /** Indexes a batch of the runs that format 1 replicas have written to, and says whether there were any. */
  backfill(): Promise<boolean>;
  /** Puts a batch of stored callbacks in their runs' journals, and says whether there were any. */
  settleDueCallbacks(): Promise<boolean>;
}

/** Finds the work that has no owner: orphaned and queued runs, deliveries, expiries and old content. */
export class Sweeper {
  readonly expire = coalesced(
    () => this.#expire(),
    (error) => this.#logError(error),
  );
  readonly #backfill: () => void = coalesced(
    async () => {
      if (!this.#isStopped && (await this.#parts.backfill())) this.#backfill();
    },
    (error) => this.#logError(error),
  );
  readonly #settleCallbacks: () => void = coalesced(
    async () => {
      if (!this.#isStopped && (await this.#parts.settleDueCallbacks())) this.#settleCallbacks();
    },
    (error) => this.#logError(error),
  );
  readonly #parts: SweeperParts;
  readonly #timers: NodeJS.Timeout[] = [];
  /** Approvals that cannot be expired, for want of a key say, are skipped so that they hold up no others. */
  #stuckExpiries = 0;
  #isStopped = false;

  constructor(parts: SweeperParts) {
    this.#parts = parts;
  }

  start(): void {
    const logError = (error: unknown) => this.#logError(error);
    const sweep = coalesced(() => this.#sweep(), logError);
    const sweepTokens = coalesced(() => dropOldTokens(this.#parts.store), logError);
    this.#timers.push(
      setInterval(sweep, Math.min(SWEEP_MS, 2 * this.#parts.heartbeat.intervalMs)),
      setInterval(sweepTokens, TOKEN_SWEEP_MS),
    );
    sweep();
  }

  stop(): void {
    this.#isStopped = true;
    for (const timer of this.#timers) clearInterval(timer);
  }

  /** One replica calls this each hour. */
  async tidy(): Promise<void> {
    const { store, settings, log } = this.#parts;
    await dropLapsedTallies(store);
    await forgetDeadReplicas(store);
    await forgetOldLosses(store);
    if (settings.retentionDays === undefined) return;
    const before = new Date(Date.now() - settings.retentionDays * DAY_MS);
    for (let batch = 0; batch < MAX_RETENTION_BATCHES && !this.#parts.replica.isDraining; batch += 1) {
      const erased = await eraseEndedBefore(store, before);
      if (erased === 0) return;
      log.info({ erased }, "erased runs past their retention");
    }
  }

  async #sweep(): Promise<void> {
    const { replica, store, deliverer, log } = this.#parts;
    const { judgesOthers } = replica.lease;
    const strayIds = this.#parts.heartbeat.takeStrays();
    const requeued = await requeueOrphansAndDue(store, { replicaId: replica.id, strayIds, judgesOthers });
    if (requeued > 0) log.warn({ runs: requeued }, "queued runs again that had lost their replica");
    replica.pull();
    deliverer.wake();
    this.expire();
    if (this.#parts.heartbeat.hasUnindexed) this.#backfill();
    if (this.#parts.heartbeat.hasDueCallbacks) this.#settleCallbacks();
  }

  async #expire(): Promise<void> {
    const due = await findExpiredApprovals(this.#parts.store, EXPIRY_BATCH, this.#stuckExpiries);
    const runIds = [...new Set(due)];
    const results = await Promise.allSettled(runIds.map((runId) => this.#parts.expireApprovals(runId)));
    const moved = runIds.filter((_, index) => results[index]?.status === "fulfilled" && results[index].value);
    const stuck = due.filter((runId) => !moved.includes(runId)).length;
    this.#stuckExpiries = due.length < EXPIRY_BATCH ? 0 : this.#stuckExpiries + stuck;
    if (moved.length > 0) this.expire();
    const failed = results.find((result) => result.status === "rejected");
    if (failed) throw failed.reason;
  }

  #logError(error: unknown): void {
    const { heartbeat, log } = this.#parts;
    if (heartbeat.isConnected) log.warn({ err: error }, "a background sweep failed, and will be tried again");
  }
}
