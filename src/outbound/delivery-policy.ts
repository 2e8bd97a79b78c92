import { retryAfterMs } from "../contract/retry-after.ts";
import type { ClaimedDelivery, DeliveryStatus } from "../store/deliveries.ts";
import { saysN8nIsStarting } from "./n8n.ts";

const HOUR_MS = 3_600_000;
const FIRST_DELAY_MS = 500;
const LONGEST_DELAY_MS = 6 * HOUR_MS;
const GIVE_UP_AFTER_MS = 72 * HOUR_MS;
/** A workflow usually reaches its Wait node within moments, so gaps stay a small share of the time waited so far. */
const EARLY_CALLBACK = { firstDelayMs: 250, shareOfAge: 0.1 };
const BUSY_ORIGIN = { firstDelayMs: 1_000, shareOfAge: 0.25, longestDelayMs: 60_000 };

/** What n8n's own 404s say. One without these words may come from Express or a proxy, before n8n has its routes. */
const N8N_HAS_NO_EXECUTION = /does not exist|matching path\/method/;

export type Progress = Pick<ClaimedDelivery, "target" | "attempts" | "ageMs">;

export interface Reply {
  status: number;
  retryAfter: string | undefined;
  /** The start of the body. It is looked at and never kept. */
  text: string;
}

export interface Verdict {
  status: DeliveryStatus;
  answer: { status: number | null; error: string | null };
  retryInMs: number;
}

export function judgeReply(delivery: Progress, { status, retryAfter, text }: Reply): Verdict {
  if (saysN8nIsStarting(text)) return retry(delivery, { status, error: "n8n is starting up" }, backOffMs(delivery));
  if (status >= 200 && status < 300) return { status: "delivered", answer: { status, error: null }, retryInMs: 0 };
  if (status === 410) return failed(status, "The receiver is gone for good");
  if (delivery.target === "callback") {
    // n8n answers 409 both before its Wait node and after its end. Only the message tells which.
    if (status === 409 && text.includes("is running already")) {
      const delayMs = Math.max(EARLY_CALLBACK.firstDelayMs, delivery.ageMs * EARLY_CALLBACK.shareOfAge);
      return retry(delivery, { status, error: "The execution is not waiting yet" }, jitter(delayMs));
    }
    if (status === 409 && /\bfinished\b/i.test(text)) return failed(status, "The execution has finished already");
    if (status === 401) return failed(status, "The receiver refused the callback URL's signature or credentials");
    if (status === 404 && N8N_HAS_NO_EXECUTION.test(text)) {
      return failed(status, "The receiver has no execution waiting at the callback URL");
    }
  }
  const isRedirect = status >= 300 && status < 400;
  const error = isRedirect ? "Redirects are not followed: give the final URL" : `The receiver answered ${status}`;
  return retry(delivery, { status, error }, Math.max(backOffMs(delivery), retryAfterMs(retryAfter)));
}

/** For an attempt that got no answer. */
export function classifyError(delivery: Progress, error: string): Verdict {
  return retry(delivery, { status: null, error }, backOffMs(delivery));
}

export function withheld(error: string): Verdict {
  return { status: "withheld", answer: { status: null, error }, retryInMs: 0 };
}

/** How long to set aside a delivery whose receiver has no room. It grows, so that a backlog is not reread all the time. */
export function postponementMs({ ageMs }: Progress): number {
  const { firstDelayMs, shareOfAge, longestDelayMs } = BUSY_ORIGIN;
  return jitter(Math.min(Math.max(firstDelayMs, ageMs * shareOfAge), longestDelayMs));
}

function failed(status: number, error: string): Verdict {
  return { status: "failed", answer: { status, error }, retryInMs: 0 };
}

function retry({ ageMs }: Progress, answer: Verdict["answer"], delayMs: number): Verdict {
  if (ageMs >= GIVE_UP_AFTER_MS) return { status: "failed", answer, retryInMs: 0 };
  return { status: "pending", answer, retryInMs: Math.min(delayMs, LONGEST_DELAY_MS) };
}

function backOffMs({ attempts, ageMs }: Progress): number {
  // Held to the delivery's age as well, or one error after many early callbacks would cost hours.
  return jitter(Math.min(FIRST_DELAY_MS * 2 ** (attempts - 1), FIRST_DELAY_MS + 2 * ageMs, LONGEST_DELAY_MS));
}

function jitter(delayMs: number): number {
  return Math.round(delayMs * (0.5 + Math.random() / 2));
}
