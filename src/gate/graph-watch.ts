import type { Outcome } from "./flow.ts";
import type { GateServices } from "./governed-run.ts";

/**
 * Tells a `codeWatch` when a graph file's own code has control: from the start, and from each answer of the gate, until
 * it next calls the gate. While another of its calls is in flight it may only be waiting, so that time does not count.
 */
export class GraphWatch {
  readonly #watch: NonNullable<GateServices["codeWatch"]>;
  #callsInGate = 0;
  #isInCode = false;
  #isClosed = false;

  constructor(watch: NonNullable<GateServices["codeWatch"]>) {
    this.#watch = watch;
  }

  async enter(): Promise<void> {
    await this.#watch.enter();
    if (this.#isInCode || this.#isClosed) this.#watch.leave();
    else this.#isInCode = true;
    if (this.#callsInGate > 0) this.#leaveIfStillInGate();
  }

  async around<Result>(call: () => Promise<Outcome<Result>>): Promise<Outcome<Result>> {
    this.#callsInGate += 1;
    this.#leaveIfStillInGate();
    let isWaiting = false;
    try {
      const outcome = await call();
      isWaiting = outcome.is === "waiting";
      return outcome;
    } finally {
      this.#callsInGate -= 1;
      if (isWaiting) this.#leave();
      else await this.enter();
    }
  }

  close(): void {
    this.#isClosed = true;
    this.#leave();
  }

  /**
   * What happens in this turn of the event loop is still watched. So a call that is answered from the record does not
   * give up the run's turn, which would cost two writes for each call of a node that runs again.
   */
  #leaveIfStillInGate(): void {
    if (this.#isInCode) setImmediate(() => this.#callsInGate > 0 && this.#leave());
  }

  #leave(): void {
    if (this.#isInCode) this.#watch.leave();
    this.#isInCode = false;
  }
}
