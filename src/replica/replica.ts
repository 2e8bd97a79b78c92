import { randomUUID } from "node:crypto";
import type { Logger } from "pino";
import type { Envelope } from "../contract/envelope.ts";
import { MemoryBudget, shareOfHeap } from "../policy/memory-budget.ts";
import type { Settings } from "../settings/settings.ts";
import type { RunWrite } from "../store/epochs.ts";
import { type ClaimedRun, claimQueued, countQueued, isOwner, type ReplicaRecord } from "../store/leases.ts";
import type { Store } from "../store/store.ts";
import { coalesced } from "./coalesced.ts";
import { Epochs } from "./epochs.ts";
import { Lease, RunTakenAway } from "./lease.ts";
import type { Stops } from "./stops.ts";
import { Suspects } from "./suspects.ts";

const MAX_RUNS_A_CLAIM = 64;
const MAX_RUNS_COUNTED = 1024;
const CLOSING_GRACE_MS = 3000;

export interface ActiveRun {
  /** Never rejects. It gives the envelope if the run came to rest here. */
  readonly done: Promise<Envelope | undefined>;
  /** This is there once the run's log has been read. */
  readonly lastWrite: RunWrite | undefined;
  halt(halt: { kind: "handover" | "abandon" }): void;
  cutOffCalls(): void;
  /** Stores what has happened so far, for a cancellation that is about to take the run away. */
  flush(): Promise<void>;
}

export interface ReplicaParts {
  store: Store;
  log: Logger;
  stops: Stops;
  settings: Pick<Settings, "replicaTimeoutMs" | "maxConcurrentRuns">;
  /** The agents, graph files and tools that this replica has now. */
  offers(): string[];
  /** Goes on with a run whose row says that it is this replica's. */
  resume(run: ClaimedRun): ActiveRun;
}

/** One of `MAX_CONCURRENT_RUNS`, held from before the commit that claims a run. */
export interface Slot {
  /** Hands the slot to a run that this replica now owns. The weight of a queued run is known only now. */
  fill(runId: string, active: ActiveRun, claimedWeight?: number | null): void;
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
    (error) => this.#parts.log.debug({ err: error }, "could not read the queue"),
  );
  readonly lease: Lease;
  readonly suspects: Suspects;
  readonly epochs: Epochs;
  readonly #parts: ReplicaParts;
  /** Unlike `active`, this keeps a run's earlier stretch until it has stopped writing. */
  readonly #executions = new Set<ActiveRun>();
  #slotsInUse = 0;
  /** For the runs that have attachments or a large input. */
  readonly #memory = new MemoryBudget(shareOfHeap());
  /** Queued runs that were counted and have not been claimed here since. */
  #counted = 0;
  #mayHaveBacklog = false;
  #isDraining = false;

  constructor(parts: ReplicaParts) {
    this.#parts = parts;
    this.lease = new Lease(parts.settings.replicaTimeoutMs);
    this.suspects = new Suspects(parts.store, this.id);
    const writesInProgress = () => [...this.#executions].flatMap(({ lastWrite }) => lastWrite ?? []);
    this.epochs = new Epochs({ ...parts, writesInProgress });
  }

  get record(): ReplicaRecord {
    return { id: this.id, timeoutMs: this.#parts.settings.replicaTimeoutMs, offers: this.#parts.offers() };
  }

  get isDraining(): boolean {
    return this.#isDraining;
  }

  takeSlot(weight = 0): Slot | undefined {
    if (this.#isDraining || !this.#memory.fits(weight) || this.#slotsInUse >= this.#parts.settings.maxConcurrentRuns) {
      this.#mayHaveBacklog = true;
      return undefined;
    }
    this.#slotsInUse += 1;
    let isHeld = true;
    let share = weight > 0 ? this.#memory.take(weight) : undefined;
    return {
      fill: (runId, active, claimedWeight) => {
        isHeld = false;
        if (claimedWeight) share = this.#memory.take(claimedWeight);
        if (share) void active.done.then(share.release).then(this.pull);
        this.#track(runId, active);
      },
      release: () => {
        if (isHeld) this.#slotsInUse -= 1;
        if (isHeld) share?.release();
        isHeld = false;
      },
    };
  }

  /** After a freeze or an outage, asks the database whether the run is still this replica's. */
  confirmLease(runId: string, store: Store): Promise<void> | undefined {
    if (this.lease.isTrusted) return undefined;
    return isOwner(store, runId, this.id).then((isOwn) => {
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
    this.suspects.excuseAll();
    const allDone = () => Promise.all([...this.active.values()].map(({ done }) => done));
    const deadline = performance.now() + timeoutMs;
    // A slot that was taken before now is about to be filled.
    while (this.#slotsInUse > 0 && performance.now() < deadline) {
      for (const execution of this.active.values()) execution.halt({ kind: "handover" });
      await within(
        Promise.all([allDone(), new Promise((resolve) => setTimeout(resolve, 10))]),
        deadline - performance.now(),
      );
    }
    for (const execution of this.active.values()) execution.cutOffCalls();
    await within(allDone(), CLOSING_GRACE_MS);
  }

  #track(runId: string, execution: ActiveRun): void {
    if (this.#isDraining) execution.halt({ kind: "handover" });
    this.active.get(runId)?.halt({ kind: "abandon" });
    this.active.set(runId, execution);
    this.#executions.add(execution);
    void execution.done.then(() => {
      const { lastWrite } = execution;
      if (lastWrite) this.epochs.remember(lastWrite);
      this.#executions.delete(execution);
      if (this.active.get(runId) === execution) this.active.delete(runId);
      this.#slotsInUse -= 1;
      if (this.#mayHaveBacklog) this.pull();
    });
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
    const { store } = this.#parts;
    // Slots are set aside only for runs that are there, or a look at an empty queue would turn new callers away.
    this.#counted ||= await countQueued(store, MAX_RUNS_COUNTED);
    this.#mayHaveBacklog = this.#counted > 0;
    const slots = this.#takeSlots(Math.min(this.#counted, MAX_RUNS_A_CLAIM));
    if (slots.length === 0) return;
    try {
      const runs = await claimQueued(store, this.record, {
        count: slots.length,
        memory: this.#memory,
        judgesOthers: this.lease.judgesOthers,
      });
      // If this fails, the claimed runs are strays, and the sweep queues them again.
      if (runs.length > 0) await this.#parts.stops.dropLifted();
      this.#mayHaveBacklog = runs.length === slots.length;
      this.#counted = this.#mayHaveBacklog ? this.#counted - runs.length : 0;
      for (const [index, slot] of slots.entries()) {
        const run = runs[index];
        if (run) slot.fill(run.id, this.#parts.resume(run), run.weight);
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
