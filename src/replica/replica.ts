import { randomUUID } from "node:crypto";
import type { Envelope } from "../contract/envelope.ts";
import { Refusal } from "../contract/errors.ts";
import { Execution, RunTakenAway } from "../runs/execute.ts";
import { type OpenRun, openForRunning } from "../runs/open.ts";
import type { Runtime } from "../runs/runtime.ts";
import { CommitRefused } from "../store/journal.ts";
import { claimQueued, countQueued, forgiveMoves, isOwner, type ReplicaRecord } from "../store/leases.ts";
import type { RunRow } from "../store/run-rows.ts";
import { coalesced } from "./coalesced.ts";

const MAX_RUNS_A_CLAIM = 64;
const MAX_RUNS_COUNTED = 1024;
const CLOSING_GRACE_MS = 3000;

export interface ActiveRun {
  execution: Execution;
  /** Never rejects. Gives the envelope if the run came to rest here. */
  done: Promise<Envelope | undefined>;
}

/** One of `MAX_CONCURRENT_RUNS`, held from before the commit that claims a run. */
export interface Slot {
  /** Hands the slot to a run that this replica now owns. */
  fill(runId: string, open: () => Promise<OpenRun> | OpenRun, moves?: number): void;
  /** Does nothing once the slot is filled. */
  release(): void;
}

/** The runs that this process is running, and its room for more. */
export class Replica {
  readonly id = randomUUID();
  readonly active = new Map<string, ActiveRun>();
  /** Looks for queued runs. Calls that come while it is looking share one more look. */
  readonly pull = coalesced(
    () => this.#claim(),
    (error) => this.#runtime.log.debug({ err: error }, "could not read the queue"),
  );
  /** Until then, by the monotonic clock, no other replica can have taken this one for dead. */
  trustedUntil = 0;
  /** When another replica's silence means that it is dead. After an outage all look dead, until they have beaten again. */
  readonly judging = { from: Number.POSITIVE_INFINITY, until: 0 };
  readonly #runtime: Runtime;
  #slotsInUse = 0;
  /** Queued runs that were counted and have not been claimed here since. */
  #counted = 0;
  #mayHaveBacklog = false;
  #isDraining = false;

  constructor(runtime: Runtime) {
    this.#runtime = runtime;
  }

  get record(): ReplicaRecord {
    return { id: this.id, timeoutMs: this.#runtime.settings.replicaTimeoutMs, offers: this.#runtime.catalog.offers };
  }

  get isDraining(): boolean {
    return this.#isDraining;
  }

  get judgesOthers(): boolean {
    const now = performance.now();
    return now >= this.judging.from && now < this.judging.until;
  }

  takeSlot(): Slot | undefined {
    if (this.#isDraining || this.#slotsInUse >= this.#runtime.settings.maxConcurrentRuns) {
      this.#mayHaveBacklog = true;
      return undefined;
    }
    this.#slotsInUse += 1;
    let isHeld = true;
    return {
      fill: (runId, open, moves = 0) => {
        isHeld = false;
        this.#launch(runId, open, moves);
      },
      release: () => {
        if (isHeld) this.#slotsInUse -= 1;
        isHeld = false;
      },
    };
  }

  /** Runs a run whose row says that it is this replica's. */
  resume(slot: Slot, run: RunRow): void {
    slot.fill(
      run.id,
      async () => {
        const opened = await openForRunning(this.#runtime, run);
        opened.recorder.record("invocation.started", {});
        return opened;
      },
      run.moves,
    );
  }

  /** After a freeze or an outage, asks the database whether the run is still this replica's. */
  confirmLease(runId: string): Promise<void> | undefined {
    if (performance.now() < this.trustedUntil) return undefined;
    return isOwner(this.#runtime.store, runId, this.id).then((isOwn) => {
      if (!isOwn) throw new RunTakenAway();
    });
  }

  /** The envelope if the run is being run here and comes to rest in time. */
  async envelopeAtRest(runId: string, timeoutMs: number): Promise<Envelope | undefined> {
    const done = this.active.get(runId)?.done;
    return done && within(done, timeoutMs);
  }

  /** Takes no more work, lets the calls in flight finish, and puts every run back in the queue. */
  async drain(timeoutMs: number): Promise<void> {
    this.#isDraining = true;
    const allDone = () => Promise.all([...this.active.values()].map(({ done }) => done));
    const deadline = performance.now() + timeoutMs;
    // A slot that was taken before now is about to be filled.
    while (this.#slotsInUse > 0 && performance.now() < deadline) {
      for (const { execution } of this.active.values()) execution.halt({ kind: "handover" });
      await within(
        Promise.all([allDone(), new Promise((resolve) => setTimeout(resolve, 10))]),
        deadline - performance.now(),
      );
    }
    for (const { execution } of this.active.values()) execution.cutOffCalls();
    await within(allDone(), CLOSING_GRACE_MS);
  }

  #launch(runId: string, open: () => Promise<OpenRun> | OpenRun, moves: number): void {
    const execution = new Execution(this.#runtime);
    if (this.#isDraining) execution.halt({ kind: "handover" });
    this.active.get(runId)?.execution.halt({ kind: "abandon" });
    const run = async () => {
      let opened: OpenRun | undefined;
      try {
        opened = await open();
        return await execution.run(opened, moves);
      } catch (error) {
        await this.#reportLoss(runId, opened, error);
        return undefined;
      } finally {
        if (this.active.get(runId)?.execution === execution) this.active.delete(runId);
        this.#slotsInUse -= 1;
        if (this.#mayHaveBacklog) this.pull();
      }
    };
    this.active.set(runId, { execution, done: run() });
  }

  async #reportLoss(runId: string, opened: OpenRun | undefined, error: unknown): Promise<void> {
    const { store } = this.#runtime;
    const log = opened?.recorder.log ?? this.#runtime.log.child({ run_id: runId });
    if (error instanceof RunTakenAway || error instanceof CommitRefused) {
      log.info("the run was cancelled or has moved to another replica");
    } else {
      log.error({ err: error }, "the run could not go on here, and will be taken up again");
    }
    if (error instanceof Refusal && error.code === "content_unreadable")
      await forgiveMoves(store, runId).catch(() => {});
  }

  #takeSlots(wanted: number): Slot[] {
    const slots: Slot[] = [];
    while (slots.length < wanted) {
      const slot = this.takeSlot();
      if (!slot) break;
      slots.push(slot);
    }
    return slots;
  }

  async #claim(): Promise<void> {
    if (this.#isDraining) return;
    const { store } = this.#runtime;
    // Slots are set aside only for runs that are there, or a look at an empty queue would turn new callers away.
    this.#counted ||= await countQueued(store, MAX_RUNS_COUNTED);
    this.#mayHaveBacklog = this.#counted > 0;
    const slots = this.#takeSlots(Math.min(this.#counted, MAX_RUNS_A_CLAIM));
    if (slots.length === 0) return;
    try {
      const runs = await claimQueued(store, this.record, { count: slots.length, judgesOthers: this.judgesOthers });
      this.#mayHaveBacklog = runs.length === slots.length;
      this.#counted = this.#mayHaveBacklog ? this.#counted - runs.length : 0;
      for (const [index, slot] of slots.entries()) {
        const run = runs[index];
        if (run) this.resume(slot, run);
      }
      if (this.#mayHaveBacklog) this.pull();
    } finally {
      for (const slot of slots) slot.release();
    }
  }
}

function within<Value>(promise: Promise<Value>, timeoutMs: number): Promise<Value | undefined> {
  return new Promise((resolve) => {
    const timer = setTimeout(resolve, Math.max(0, timeoutMs), undefined);
    promise.then((value) => {
      clearTimeout(timer);
      resolve(value);
    });
  });
}
