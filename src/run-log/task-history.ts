interface Siblings {
  running: Set<string>;
  /** One has finished since the last time that none was running. */
  hasLostOne: boolean;
}

/** How a run's tasks nested and overlapped, from its log. */
export class TaskHistory {
  readonly #parents = new Map<string, string | undefined>();
  readonly #calledBy = new Map<string, Siblings>();
  readonly #withChains = new Set<string>();

  /** `isCall`: it is a Functional API task, which LangGraph knows only by its turn among its caller's. */
  noteStart(task: string, parent: string | undefined, isCall: boolean): void {
    this.#parents.set(task, parent);
    if (!isCall || parent === undefined) return;
    const siblings = this.#calledBy.get(parent) ?? { running: new Set(), hasLostOne: false };
    if (siblings.hasLostOne) this.#withChains.add(parent);
    siblings.running.add(task);
    this.#calledBy.set(parent, siblings);
  }

  noteFinish(task: string): void {
    const parent = this.#parents.get(task) ?? "";
    const siblings = this.#calledBy.get(parent);
    if (!siblings?.running.delete(task)) return;
    siblings.hasLostOne = true;
    if (siblings.running.size === 0) this.#calledBy.delete(parent);
  }

  hasStarted(task: string): boolean {
    return this.#parents.has(task);
  }

  /** At any depth. */
  isBelow(inner: string, outer: string): boolean {
    const parent = this.#parents.get(inner);
    return parent !== undefined && (parent === outer || this.isBelow(parent, outer));
  }

  /** Whether it started a task after one had finished and while another still ran, so that timing set their order. */
  hasRunChains(task: string): boolean {
    return this.#withChains.has(task);
  }
}
