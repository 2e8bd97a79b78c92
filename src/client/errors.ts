import type { Problem } from "../contract/envelope.ts";
import type { FieldError, RefusalCode } from "../contract/errors.ts";

/** The service turned the request away, and changed nothing. */
export class RefusedError extends Error {
  override readonly name = "RefusedError";
  readonly status: number;
  readonly code: RefusalCode;
  readonly errors: FieldError[];
  readonly retryAfterSeconds: number | undefined;

  constructor(problem: Problem, retryAfterSeconds?: number) {
    super(problem.detail);
    this.status = problem.status;
    this.code = problem.code as RefusalCode;
    this.errors = problem.errors ?? [];
    this.retryAfterSeconds = retryAfterSeconds;
  }
}

/** No answer came, or not one of the service's. The request may have arrived, and is safe to send again. */
export class ConnectionError extends Error {
  override readonly name = "ConnectionError";
}
