import { setMaxListeners } from "node:events";
import { RunFailure } from "../contract/errors.ts";
import type { Json } from "../contract/json.ts";
import { type Task, Tasks } from "./tasks.ts";

/** Why a graph is no longer followed, from the reason that yields most to the one that yields least. */
export type Halt =
  | { kind: "handover" }
  | { kind: "pause" }
  | { kind: "done"; output: Json }
  | { kind: "failure"; failure: RunFailure }
  /** Nothing more can be stored: the lease is lost, or a write failed. */
  | { kind: "abandon"; error?: unknown };

const RANK = { handover: 0, pause: 1, done: 1, failure: 2, abandon: 3 };

/** How long a pause is put off for the sake of a call that may yet go ahead unasked. */
const RECONSIDER_MS = 500;

/** What the gate makes of one call. A call that waits goes through the gate again if `until` resolves. */
export type Outcome<Result> = { is: "answered"; result: Result } | { is: "waiting"; until?: Promise<void> };

export const WAITING: Outcome<never> = { is: "waiting" };

export function answered<Result>(result: Result): Outcome<Result> {
  return { is: "answered", result };
}

/** Thrown inside the gate by a call that finds the run halted. The graph never sees it. */
export class Halted extends Error {}
/** Carries an error that is the graph's own business, such as its node's time-out, through the gate. */
export class ForGraph extends Error {}

/**
 * Decides when a run stops. A call that must wait is not answered at all, neither by a value nor by an error, so no
 * `catch` or retry policy can get past it. Once all else has settled the graph is dropped, as if its process had died.
 */
export class Flow {
  readonly tasks = new Tasks();
  /** Resolves once the run has halted and its calls in flight have been recorded. */
  readonly settled: Promise<Halt>;
  /** This is there while the graph's code is suspected of crashing replicas. */
  watch: { around<Result>(call: () => Promise<Outcome<Result>>): Promise<Outcome<Result>> } | undefined;
  readonly #harmless = new AbortController();
  readonly #actions = new AbortController();
  #graph: AbortController | undefined;
  #halt: Halt | undefined;
  #callsInFlight = 0;
  #waitingCalls = 0;
  #reconsiderAt = 0;
  #callsToReconsider = 0;
  #restTimer: NodeJS.Timeout | undefined;
  #settle: (halt: Halt) => void = () => {};

  constructor() {
    this.settled = new Promise((resolve) => {
      this.#settle = resolve;
    });
    // One listener for each call in flight, which the run's limits bound.
    setMaxListeners(0, this.#harmless.signal, this.#actions.signal);
  }

  get isHalted(): boolean {
    return this.#halt !== undefined;
  }

  get hasWaitingCalls(): boolean {
    return this.#waitingCalls > 0;
  }

  /** For model calls and reads, which cost little to drop. */
  get harmlessSignal(): AbortSignal {
    return this.#harmless.signal;
  }

  /** For actions: cutting one off leaves its outcome unknown. */
  get actionSignal(): AbortSignal {
    return this.#actions.signal;
  }

  /** Tells the nodes of a user's graph that it has been dropped. */
  get graphSignal(): AbortSignal {
    this.#graph ??= new AbortController();
    return this.#graph.signal;
  }

  dropGraph(): void {
    this.tasks.endAll();
    clearTimeout(this.#restTimer);
    this.#graph?.abort(new Halted());
  }

  halt(halt: Halt): void {
    if (!this.#halt || RANK[halt.kind] > RANK[this.#halt.kind]) this.#halt = halt;
    if (this.#callsInFlight > 0 && halt.kind === "failure") this.#harmless.abort(new Halted());
    if (halt.kind === "abandon") this.cutOffCalls();
    this.review();
  }

  cutOffCalls(): void {
    this.#harmless.abort(new Halted());
    this.#actions.abort(new Halted());
  }

  throwIfHalted(): void {
    if (this.#halt) throw new Halted();
  }

  /** Runs one of a task's calls. It settles only if the run goes on, and then with a value or the agent's own failure. */
  async call<Result>(task: Task, work: () => Promise<Outcome<Result>>): Promise<Result> {
    while (!this.#halt && !task.isSuperseded) {
      const outcome = await this.#attempt(task, work);
      if (outcome.is === "answered" && !this.#halt) return outcome.result;
      if (outcome.is === "answered" || !outcome.until) break;
      this.#callsToReconsider += 1;
      this.#reconsiderAt = performance.now() + RECONSIDER_MS;
      await outcome.until;
      this.#callsToReconsider -= 1;
      this.#waitingCalls -= 1;
      task.waitingCalls -= 1;
    }
    return never();
  }

  async #attempt<Result>(task: Task, work: () => Promise<Outcome<Result>>): Promise<Outcome<Result>> {
    this.#callsInFlight += 1;
    try {
      const outcome = await (this.watch?.around(work) ?? work());
      if (outcome.is === "waiting") this.wait(task);
      return outcome;
    } catch (error) {
      if (error instanceof RunFailure || error instanceof ForGraph) {
        if (!this.#halt) throw error instanceof ForGraph ? error.cause : error;
      } else if (!(error instanceof Halted)) {
        this.halt({ kind: "abandon", error });
      }
      return WAITING;
    } finally {
      this.#callsInFlight -= 1;
      this.review();
    }
  }

  /** Notes that the task cannot finish in this stretch of the run. */
  wait(task: Task): void {
    task.waitingCalls += 1;
    this.#waitingCalls += 1;
    if (task.hasEnded) this.halt({ kind: "pause" });
    else this.review();
  }

  /** Looks whether the run has come to rest. */
  review(): void {
    if (this.#callsInFlight > 0) return;
    if (this.#halt) this.#settle(this.#halt);
    // A turn of the event loop lets the engine start whatever follows from the call that has just ended.
    else if (this.hasWaitingCalls) setImmediate(() => this.#pauseIfAtRest());
  }

  #pauseIfAtRest(): void {
    if (this.#callsInFlight > 0 || this.#halt || !this.hasWaitingCalls || !this.tasks.areAllWaiting()) return;
    const leftMs = this.#callsToReconsider > 0 ? this.#reconsiderAt - performance.now() : 0;
    clearTimeout(this.#restTimer);
    if (leftMs > 0) this.#restTimer = setTimeout(() => this.#pauseIfAtRest(), leftMs);
    else this.halt({ kind: "pause" });
  }
}

/** A new promise each time, so that what awaits it can be collected. */
export function never(): Promise<never> {
  return new Promise(() => {});
}
