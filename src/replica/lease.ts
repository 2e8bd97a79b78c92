/** The run was cancelled, or has gone to another replica. */
export class RunTakenAway extends Error {
  override readonly name = "RunTakenAway";
}

/** What a replica can conclude from its own heartbeats, by the monotonic clock. */
export class Lease {
  readonly #timeoutMs: number;
  #trustedUntil = 0;
  #judgesFrom = Number.POSITIVE_INFINITY;
  #judgesUntil = 0;

  constructor(timeoutMs: number) {
    this.#timeoutMs = timeoutMs;
  }

  /** While this holds, no other replica can have taken this one for dead. */
  get isTrusted(): boolean {
    return performance.now() < this.#trustedUntil;
  }

  /** Whether another replica's silence means that it is dead. After an outage all look dead until they beat again. */
  get judgesOthers(): boolean {
    const now = performance.now();
    return now >= this.#judgesFrom && now < this.#judgesUntil;
  }

  renew(sentAt: number): void {
    const now = performance.now();
    if (now > this.#judgesUntil) this.#judgesFrom = now + this.#timeoutMs;
    this.#judgesUntil = now + this.#timeoutMs / 2;
    this.#trustedUntil = sentAt + this.#timeoutMs;
  }

  judgeOthersAfter(delayMs: number): void {
    this.#judgesFrom = performance.now() + delayMs;
  }
}
