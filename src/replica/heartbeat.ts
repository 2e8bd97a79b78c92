import { expireApprovals } from "../runs/decide.ts";
import type { Runtime } from "../runs/runtime.ts";
import { findExpiredApprovals } from "../store/approval-rows.ts";
import { eraseEndedBefore } from "../store/erasure.ts";
import { forgetDeadReplicas, heartbeat, requeueOrphans } from "../store/leases.ts";
import { dropLapsedTallies } from "../store/tallies.ts";
import { dropOldTokens } from "../store/tokens.ts";
import { coalesced } from "./coalesced.ts";

const LONGEST_BEAT_MS = 500;
const SWEEP_MS = 1000;
const TOKEN_SWEEP_MS = 30_000;
const EXPIRY_BATCH = 100;
const MAX_RETENTION_BATCHES = 5000;
const DAY_MS = 86_400_000;

/** A replica's background duties: its heartbeat, and the sweep for work that has no owner. */
export class Keeper {
  readonly expire = coalesced(
    () => this.#expire(),
    (error) => this.#logError(error),
  );
  /** Whether the last heartbeat reached the database. */
  isConnected = false;
  readonly #runtime: Runtime;
  readonly #beatMs: number;
  readonly #timers: NodeJS.Timeout[] = [];
  readonly #isAlone: boolean;
  #suspects: ReadonlySet<string> = new Set();
  #strays: string[] = [];
  /** Approvals that could not be expired, for want of a key say, and that must not hold up those behind them. */
  #stuckExpiries = 0;

  /** `isAlone`: no other replica can be using the database. */
  constructor(runtime: Runtime, { isAlone }: { isAlone: boolean }) {
    this.#runtime = runtime;
    this.#beatMs = Math.min(LONGEST_BEAT_MS, runtime.settings.replicaTimeoutMs / 4);
    this.#isAlone = isAlone;
  }

  async start(): Promise<void> {
    await this.#beat();
    this.#runtime.replica.judging.from = this.#isAlone ? 0 : performance.now() + 3 * this.#beatMs;
    const logError = (error: unknown) => this.#logError(error);
    const beat = coalesced(
      () => this.#beat(),
      (error) => this.#lostDatabase(error),
    );
    const sweep = coalesced(() => this.#sweep(), logError);
    const sweepTokens = coalesced(() => dropOldTokens(this.#runtime.store), logError);
    this.#timers.push(
      setInterval(beat, this.#beatMs),
      setInterval(sweep, Math.min(SWEEP_MS, 2 * this.#beatMs)),
      setInterval(sweepTokens, TOKEN_SWEEP_MS),
    );
    sweep();
  }

  stop(): void {
    for (const timer of this.#timers) clearInterval(timer);
  }

  /** Hourly, on one replica. */
  async tidy(): Promise<void> {
    const { store, settings, log } = this.#runtime;
    await dropLapsedTallies(store);
    await forgetDeadReplicas(store);
    if (settings.retentionDays === undefined) return;
    const before = new Date(Date.now() - settings.retentionDays * DAY_MS);
    for (let batch = 0; batch < MAX_RETENTION_BATCHES && !this.#runtime.replica.isDraining; batch += 1) {
      const erased = await eraseEndedBefore(store, before);
      if (erased === 0) return;
      log.info({ erased }, "erased runs past their retention");
    }
  }

  async #beat(): Promise<void> {
    const { replica, store, settings, tokens } = this.#runtime;
    const sentAt = performance.now();
    const activeBefore = [...replica.active];
    const rows = await heartbeat(store, replica.record);
    const owned = new Set(rows.map(({ id }) => id));
    for (const [id, { execution }] of activeBefore) if (!owned.has(id)) execution.halt({ kind: "abandon" });
    tokens.setWantedElsewhere(rows.filter((row) => row.wants_tokens).map(({ id }) => id));
    // A run that is ours but not running here lost its commit's reply, or failed to write. Once may be mere timing.
    const idle = [...owned].filter((id) => !replica.active.has(id));
    this.#strays = idle.filter((id) => this.#suspects.has(id));
    this.#suspects = new Set(idle);
    const now = performance.now();
    if (now > replica.judging.until) replica.judging.from = now + settings.replicaTimeoutMs;
    replica.judging.until = now + settings.replicaTimeoutMs / 2;
    replica.trustedUntil = sentAt + settings.replicaTimeoutMs;
    this.isConnected = true;
  }

  async #sweep(): Promise<void> {
    const { replica, store, deliverer, log } = this.#runtime;
    const { judgesOthers } = replica;
    const strayIds = this.#strays.splice(0).filter((id) => !replica.active.has(id));
    const requeued = await requeueOrphans(store, { replicaId: replica.id, strayIds, judgesOthers });
    if (requeued > 0) log.warn({ runs: requeued }, "queued runs again that had lost their replica");
    replica.pull();
    deliverer.wake();
    this.expire();
  }

  async #expire(): Promise<void> {
    const due = await findExpiredApprovals(this.#runtime.store, EXPIRY_BATCH, this.#stuckExpiries);
    const runIds = [...new Set(due)];
    const results = await Promise.allSettled(runIds.map((runId) => expireApprovals(this.#runtime, runId)));
    const moved = runIds.filter((_, index) => results[index]?.status === "fulfilled" && results[index].value);
    const stuck = due.filter((runId) => !moved.includes(runId)).length;
    this.#stuckExpiries = due.length < EXPIRY_BATCH ? 0 : this.#stuckExpiries + stuck;
    if (moved.length > 0) this.expire();
    const failed = results.find((result) => result.status === "rejected");
    if (failed) throw failed.reason;
  }

  #lostDatabase(error: unknown): void {
    if (this.isConnected) this.#runtime.log.error({ err: error }, "the database cannot be reached");
    this.isConnected = false;
  }

  #logError(error: unknown): void {
    if (this.isConnected) this.#runtime.log.warn({ err: error }, "a background sweep failed, and will be tried again");
  }
}
