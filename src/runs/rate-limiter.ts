import { Refusal } from "../contract/errors.ts";
import type { Caller } from "../contract/vocabulary.ts";
import type { Settings } from "../settings/settings.ts";

const MINUTE_MS = 60_000;
/** Past this, the person who has been quiet for longest is forgotten, and starts again with a full allowance. */
const MAX_PEOPLE = 10_000;

const fullBucket = (perMinute: number) => ({ perMinute, tokens: perMinute, filledAt: 0 });
type Bucket = ReturnType<typeof fullBucket>;

/** A token bucket for each key and each person, on each replica. It holds a minute's allowance. */
export class RateLimiter {
  readonly #keys = new Map<string | null, Bucket>();
  /** In the order of their last requests. */
  readonly #people = new Map<string, Bucket>();
  readonly #defaultPerMinute: number | undefined;

  constructor({ apiKeys, rateLimitPerMinute }: Pick<Settings, "apiKeys" | "rateLimitPerMinute">) {
    this.#defaultPerMinute = rateLimitPerMinute;
    for (const key of [...apiKeys, { name: null, rateLimitPerMinute }]) {
      const perMinute = key.rateLimitPerMinute ?? rateLimitPerMinute;
      if (perMinute !== undefined) this.#keys.set(key.name, fullBucket(perMinute));
    }
  }

  /** Counts one request, or refuses it. */
  spend(caller: Caller): void {
    const bucket = this.#bucketOf(caller);
    if (!bucket) return;
    const now = performance.now();
    const { perMinute } = bucket;
    bucket.tokens = Math.min(perMinute, bucket.tokens + ((now - bucket.filledAt) * perMinute) / MINUTE_MS);
    bucket.filledAt = now;
    if (bucket.tokens < 1) {
      const retryAfterSeconds = Math.ceil(((1 - bucket.tokens) * 60) / perMinute);
      const who = caller.isPerson ? "A person" : "This key";
      throw new Refusal("rate_limited", `${who} may make ${perMinute} requests a minute.`, { retryAfterSeconds });
    }
    bucket.tokens -= 1;
  }

  /** For a request that was counted, and turned out to be a repeat. */
  refund(caller: Caller): void {
    const bucket = this.#bucketOf(caller);
    if (bucket) bucket.tokens += 1;
  }

  #bucketOf({ keyName, isPerson }: Caller): Bucket | undefined {
    if (!isPerson || keyName === null) return this.#keys.get(keyName);
    if (this.#defaultPerMinute === undefined) return undefined;
    const name = keyName.toLowerCase();
    const bucket = this.#people.get(name) ?? fullBucket(this.#defaultPerMinute);
    this.#people.delete(name);
    this.#people.set(name, bucket);
    const [quietest = name] = this.#people.keys();
    if (this.#people.size > MAX_PEOPLE) this.#people.delete(quietest);
    return bucket;
  }
}
