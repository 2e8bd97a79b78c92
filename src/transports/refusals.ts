import { STATUS_CODES } from "node:http";
import type { Problem } from "../contract/envelope.ts";
import { REFUSAL_STATUS, Refusal } from "../contract/errors.ts";
import type { Runtime } from "../runs/runtime.ts";
import { DatabaseUnavailable } from "../store/database.ts";

const OUTAGE_RETRY_SECONDS = 2;

/** Whatever went wrong, as a caller may be told of it. A fault of the service is logged, and its details are kept back. */
export function toRefusal({ log, metrics }: Runtime, error: unknown): Refusal {
  let refusal: Refusal;
  if (error instanceof Refusal) {
    refusal = error;
  } else if (error instanceof DatabaseUnavailable) {
    const message = "The database cannot be reached. Send the same request again: it will not run twice.";
    refusal = new Refusal("unavailable", message, { retryAfterSeconds: OUTAGE_RETRY_SECONDS });
  } else {
    refusal = new Refusal("internal_error", "The service failed. Its log has the cause.");
  }
  if (REFUSAL_STATUS[refusal.code] === 500) log.error({ err: error }, "a request failed");
  metrics.refusal(refusal.code);
  return refusal;
}

export function toProblem({ code, message, errors }: Refusal): Problem {
  const status = REFUSAL_STATUS[code];
  return {
    type: `urn:synedrix:problem:${code}`,
    title: STATUS_CODES[status] ?? code,
    status,
    detail: message,
    code,
    errors,
  };
}
