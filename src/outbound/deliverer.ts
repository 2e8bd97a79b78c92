import { setTimeout as sleep } from "node:timers/promises";
import type { Logger } from "pino";
import { Webhook } from "standardwebhooks";
import { messageOf } from "../contract/errors.ts";
import { startTimeout } from "../contract/timeouts.ts";
import { DatabaseUnavailable, type Queryable } from "../store/database.ts";
import {
  type ClaimedDelivery,
  claimDeliveries,
  DELIVERY_TARGETS,
  type Delivery,
  type DeliveryTarget,
  postponeDelivery,
  recordAttempt,
} from "../store/deliveries.ts";
import { classifyError, judgeReply, postponementMs, type Verdict, withheld } from "./delivery-policy.ts";
import { type HttpClient, OutboundError } from "./http.ts";
import { OriginSlots } from "./origin-slots.ts";
import { postWebhook } from "./webhook.ts";

export const SLOTS_PER_ORIGIN = 16;
/** Only callbacks go to more than one origin. */
const SLOTS: Record<DeliveryTarget, number> = {
  hitl_gateway: SLOTS_PER_ORIGIN,
  events: SLOTS_PER_ORIGIN,
  callback: 4 * SLOTS_PER_ORIGIN,
};
const ATTEMPT_TIMEOUT_MS = 15_000;
/** What a lease allows, beyond the request itself, for loading the body and recording the answer. */
const LEASE_MARGIN_MS = 5_000;
const STOP_GRACE_MS = 2_000;
/** A retry further off than this is left to the caller's sweep. */
const TIMER_HORIZON_MS = 5_000;
const TIMER_GRAIN_MS = 50;
/** Early attempts often fail, as when a workflow has not reached its Wait node, and are no cause for a warning. */
const WARN_AFTER_MS = 60_000;

type AttemptOutcome = "delivered" | "retrying" | "failed" | "withheld";

export interface DeliveryPayload {
  url: string;
  body: string;
  localOnly: boolean;
  onBlocked(host: string): Promise<void>;
}

export interface DelivererOptions {
  database: Queryable;
  http: HttpClient;
  webhookSecrets?: readonly string[];
  log: Logger;
  /** Undefined when there is nothing to send any more. */
  load(delivery: Delivery): Promise<DeliveryPayload | undefined>;
  onAttempt?(target: DeliveryTarget, outcome: AttemptOutcome): void;
  attemptTimeoutMs?: number;
}

export interface Deliverer {
  /** Looks for due deliveries. Calls made meanwhile add up to one more look. */
  wake(): void;
  stop(): Promise<void>;
}

export function createDeliverer(options: DelivererOptions): Deliverer {
  return new DeliveryLoop(options);
}

class DeliveryLoop implements Deliverer {
  readonly #options: DelivererOptions;
  readonly #signers: Webhook[];
  readonly #timeoutMs: number;
  readonly #room = { ...SLOTS };
  readonly #origins = new OriginSlots(SLOTS_PER_ORIGIN);
  /** Targets whose last claim took all the room, so that more may be due. */
  readonly #backlogged = new Set<DeliveryTarget>();
  readonly #inFlight = new Map<AbortController, Promise<void>>();
  readonly #timers = new Map<number, NodeJS.Timeout>();
  #claiming: Promise<void> | undefined;
  #wanted = false;
  #stopped = false;

  constructor(options: DelivererOptions) {
    this.#options = options;
    this.#signers = options.webhookSecrets?.map((secret) => new Webhook(secret)) ?? [];
    this.#timeoutMs = options.attemptTimeoutMs ?? ATTEMPT_TIMEOUT_MS;
  }

  readonly wake = (): void => {
    if (this.#stopped) return;
    this.#wanted = this.#claiming !== undefined;
    this.#claiming ??= this.#claim()
      .catch((error) => this.#report(error, "Deliveries could not be claimed"))
      .finally(() => {
        this.#claiming = undefined;
        if (this.#wanted) this.wake();
      });
  };

  readonly stop = async (): Promise<void> => {
    this.#stopped = true;
    for (const timer of this.#timers.values()) clearTimeout(timer);
    const settled = Promise.resolve(this.#claiming).then(() => Promise.all(this.#inFlight.values()));
    const briefly = () => Promise.race([settled, sleep(STOP_GRACE_MS, undefined, { ref: false })]);
    await briefly();
    for (const attempt of this.#inFlight.keys()) attempt.abort();
    // If the database does not answer now, the leases run out by themselves.
    await briefly();
  };

  async #claim(): Promise<void> {
    const asked = { ...this.#room };
    const claimed = await claimDeliveries(this.#options.database, asked, this.#timeoutMs + LEASE_MARGIN_MS);
    for (const target of DELIVERY_TARGETS) {
      const isFull = claimed.filter((delivery) => delivery.target === target).length === asked[target];
      if (isFull) this.#backlogged.add(target);
      else this.#backlogged.delete(target);
      if (isFull && this.#room[target] > asked[target]) this.#wanted = true;
    }
    for (const delivery of claimed.sort((a, b) => a.seq - b.seq)) this.#begin(delivery);
  }

  #begin(delivery: ClaimedDelivery): void {
    const attempt = new AbortController();
    const cancelTimeout = startTimeout(this.#timeoutMs, () => attempt.abort());
    this.#room[delivery.target]--;
    const done = this.#deliver(delivery, attempt.signal)
      .catch((error) => this.#report(error, "A delivery attempt could not be recorded, and will be made again"))
      .finally(() => {
        cancelTimeout();
        this.#inFlight.delete(attempt);
        this.#room[delivery.target]++;
        if (this.#backlogged.has(delivery.target)) this.wake();
      });
    this.#inFlight.set(attempt, done);
  }

  async #deliver(delivery: ClaimedDelivery, signal: AbortSignal): Promise<void> {
    const { database, log, onAttempt } = this.#options;
    const { id, runId, tenant, invocationId, target, ageMs } = delivery;
    const verdict = await this.#attempt(delivery, signal).catch((error) => {
      this.#report(error, "A delivery could not be prepared");
      return classifyError(delivery, "The delivery could not be prepared: see the runtime's log");
    });
    if (!verdict) {
      const delayMs = this.#stopped ? 0 : postponementMs(delivery);
      await postponeDelivery(database, delivery, delayMs);
      return this.#wakeIn(delayMs);
    }
    await recordAttempt(database, delivery, verdict);
    const outcome = verdict.status === "pending" ? "retrying" : verdict.status;
    if (outcome === "retrying") this.#wakeIn(verdict.retryInMs);
    const facts = {
      delivery_id: id,
      run_id: runId,
      tenant,
      invocation_id: invocationId,
      target,
      outcome,
      ...verdict.answer,
    };
    const needsAttention = outcome === "failed" || (outcome === "retrying" && ageMs > WARN_AFTER_MS);
    log[needsAttention ? "warn" : "debug"](facts, "Delivery attempted");
    onAttempt?.(target, outcome);
  }

  /** Undefined if nothing was tried: the receiver has no room, or this replica is stopping. */
  async #attempt(delivery: ClaimedDelivery, signal: AbortSignal): Promise<Verdict | undefined> {
    if (this.#stopped) return undefined;
    const { id, runId, seq, target, type } = delivery;
    const payload = await this.#options.load({ id, runId, seq, target, type });
    if (!payload) return withheld("There is nothing to send any more");
    return this.#origins.run(`${target} ${new URL(payload.url).origin}`, () => this.#send(delivery, payload, signal));
  }

  async #send(delivery: ClaimedDelivery, payload: DeliveryPayload, signal: AbortSignal): Promise<Verdict> {
    try {
      const reply = await postWebhook(this.#options.http, this.#signers, { ...payload, id: delivery.id }, signal);
      return judgeReply(delivery, reply);
    } catch (error) {
      if (!(error instanceof OutboundError)) throw error;
      if (error.kind === "blocked") {
        await payload.onBlocked(error.host);
        return withheld(error.message);
      }
      if (!signal.aborted) return classifyError(delivery, error.message);
      if (this.#stopped)
        return { ...classifyError(delivery, "The replica stopped before an answer came"), retryInMs: 0 };
      return classifyError(delivery, `No answer from ${error.host} within ${this.#timeoutMs / 1000} s`);
    }
  }

  #wakeIn(delayMs: number): void {
    const now = performance.now();
    // Rounded up, so that retries close together share a timer and none fires before its row is due.
    const at = (Math.ceil((now + delayMs) / TIMER_GRAIN_MS) + 1) * TIMER_GRAIN_MS;
    if (this.#stopped || delayMs > TIMER_HORIZON_MS || this.#timers.has(at)) return;
    const timer = setTimeout(() => {
      this.#timers.delete(at);
      this.wake();
    }, at - now);
    this.#timers.set(at, timer);
  }

  #report(error: unknown, what: string): void {
    // An outage is reported by those who wait on it, and would otherwise be logged here once a second.
    this.#options.log[error instanceof DatabaseUnavailable ? "debug" : "error"]({ cause: messageOf(error) }, what);
  }
}
