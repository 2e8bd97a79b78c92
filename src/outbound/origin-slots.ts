/** A full origin that has begun nothing for this long is slow, not just busy, and is not worth waiting for. */
const REPLY_TIMEOUT_MS = 500;

interface Origin {
  active: number;
  lastStartedAt: number;
  waiting: Set<() => void>;
}

/** Bounds the requests in flight to each origin. */
export class OriginSlots {
  readonly #origins = new Map<string, Origin>();
  readonly #size: number;

  constructor(size: number) {
    this.#size = size;
  }

  /** What `work` gives, or undefined, without running it, if no slot came free in time. */
  async run<Result>(name: string, work: () => Promise<Result>): Promise<Result | undefined> {
    const origin = this.#origins.get(name) ?? { active: 0, lastStartedAt: 0, waiting: new Set() };
    this.#origins.set(name, origin);
    if (origin.active < this.#size) origin.active++;
    else if (!(await inheritSlot(origin))) return undefined;
    origin.lastStartedAt = performance.now();
    try {
      return await work();
    } finally {
      const [handOver] = origin.waiting;
      if (handOver) handOver();
      else if (--origin.active === 0) this.#origins.delete(name);
    }
  }
}

function inheritSlot({ lastStartedAt, waiting }: Origin): Promise<boolean> {
  return new Promise((resolve) => {
    const timer = setTimeout(settle, Math.max(0, lastStartedAt + REPLY_TIMEOUT_MS - performance.now()), false);
    waiting.add(settle);
    function settle(inherited = true) {
      clearTimeout(timer);
      waiting.delete(settle);
      resolve(inherited);
    }
  });
}
