import { getHeapStatistics } from "node:v8";

/** Running runs may have one such share of the heap, the requests that are being read another, and streams half of one. */
export function shareOfHeap(): number {
  return Math.floor(getHeapStatistics().heap_size_limit / 4);
}

/** A part of a budget, held until it is released. */
export interface Share {
  resize(weight: number): void;
  /** Releasing a second time does nothing. */
  release(): void;
}

interface Waiter {
  weight: number;
  admit(share: Share): void;
}

/** Admits work by its weight. Work that is heavier than the whole budget is admitted when it would be alone. */
export class MemoryBudget {
  readonly #capacity: number;
  readonly #waiters = new Set<Waiter>();
  #used = 0;
  #isScheduled = false;

  constructor(capacity: number) {
    this.#capacity = capacity;
  }

  /** The weight that is left. */
  get room(): number {
    return Math.max(0, this.#capacity - this.#used);
  }

  get isIdle(): boolean {
    return this.#used === 0;
  }

  fits(weight: number): boolean {
    return this.isIdle || weight <= this.room;
  }

  /** Takes a share whether or not it fits. */
  take(weight: number): Share {
    let held = 0;
    let isReleased = false;
    const resize = (next: number) => {
      if (isReleased) return;
      this.#used += next - held;
      held = next;
      this.#admitSoon();
    };
    resize(weight);
    return {
      resize,
      release() {
        resize(0);
        isReleased = true;
      },
    };
  }

  /** Waits for room, in order of arrival. Gives undefined if the time runs out or the signal aborts first. */
  wait(weight: number, timeoutMs?: number, signal?: AbortSignal): Promise<Share | undefined> {
    return new Promise((resolve) => {
      if (signal?.aborted) return resolve(undefined);
      const settle = (share?: Share) => {
        this.#waiters.delete(waiter);
        clearTimeout(timer);
        signal?.removeEventListener("abort", giveUp);
        resolve(share);
        this.#admitSoon();
      };
      const giveUp = () => settle();
      const timer = timeoutMs === undefined ? undefined : setTimeout(giveUp, timeoutMs);
      const waiter = { weight, admit: settle };
      this.#waiters.add(waiter);
      signal?.addEventListener("abort", giveUp);
      this.#admitSoon();
    });
  }

  /** One waiter is admitted in each turn of the event loop, so that their work does not add up to a stall. */
  #admitSoon(): void {
    if (this.#isScheduled || this.#waiters.size === 0) return;
    this.#isScheduled = true;
    setImmediate(() => {
      this.#isScheduled = false;
      const [first] = this.#waiters;
      if (first && this.fits(first.weight)) first.admit(this.take(first.weight));
    });
  }
}
