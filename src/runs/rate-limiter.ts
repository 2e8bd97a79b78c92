import { Refusal } from "../contract/errors.ts";
import type { Caller } from "../contract/vocabulary.ts";
import type { Settings } from "../settings/settings.ts";

const MINUTE_MS = 60_000;

/** A token bucket for each key, on each replica. It holds a minute's allowance. */
export class RateLimiter {
  readonly #buckets = new Map<string | null, { perMinute: number; tokens: number; filledAt: number }>();

  constructor({ apiKeys, rateLimitPerMinute }: Pick<Settings, "apiKeys" | "rateLimitPerMinute">) {
    for (const key of [...apiKeys, { name: null, rateLimitPerMinute }]) {
      const perMinute = key.rateLimitPerMinute ?? rateLimitPerMinute;
      if (perMinute !== undefined) this.#buckets.set(key.name, { perMinute, tokens: perMinute, filledAt: 0 });
    }
  }

  /** Counts one request, or refuses it. */
  spend({ keyName }: Caller): void {
    const bucket = this.#buckets.get(keyName);
    if (!bucket) return;
    const now = performance.now();
    const { perMinute } = bucket;
    bucket.tokens = Math.min(perMinute, bucket.tokens + ((now - bucket.filledAt) * perMinute) / MINUTE_MS);
    bucket.filledAt = now;
    if (bucket.tokens < 1) {
      const retryAfterSeconds = Math.ceil(((1 - bucket.tokens) * 60) / perMinute);
      throw new Refusal("rate_limited", `This key may make ${perMinute} requests a minute.`, { retryAfterSeconds });
    }
    bucket.tokens -= 1;
  }

  /** For a request that was counted, and turned out to be a repeat. */
  refund({ keyName }: Caller): void {
    const bucket = this.#buckets.get(keyName);
    if (bucket) bucket.tokens += 1;
  }
}
