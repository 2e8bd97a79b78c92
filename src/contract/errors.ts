import type { LimitName } from "./vocabulary.ts";

export const REFUSAL_STATUS = {
  invalid_request: 400,
  unauthenticated: 401,
  forbidden: 403,
  agent_not_found: 404,
  not_found: 404,
  invocation_conflict: 409,
  thread_busy: 409,
  thread_conflict: 409,
  already_decided: 409,
  approval_closed: 409,
  digest_mismatch: 409,
  not_erasable: 409,
  erased: 409,
  agent_version_changed: 409,
  callback_conflict: 409,
  callback_closed: 409,
  too_large: 413,
  pattern_mismatch: 422,
  input_invalid: 422,
  decision_invalid: 422,
  state_invalid: 422,
  callback_not_allowed: 422,
  no_permitted_model: 422,
  queue_full: 429,
  rate_limited: 429,
  internal_error: 500,
  content_unreadable: 500,
  unavailable: 503,
} as const;
export type RefusalCode = keyof typeof REFUSAL_STATUS;

export interface FieldError {
  path: string;
  message: string;
}

/** A request that is turned away, having changed nothing. Each transport puts it in its own form. */
export class Refusal extends Error {
  override readonly name = "Refusal";
  readonly code: RefusalCode;
  readonly errors: FieldError[] | undefined;
  readonly retryAfterSeconds: number | undefined;

  constructor(code: RefusalCode, message: string, more: { errors?: FieldError[]; retryAfterSeconds?: number } = {}) {
    super(message);
    this.code = code;
    this.errors = more.errors;
    this.retryAfterSeconds = more.retryAfterSeconds;
  }

  static ofFields(code: RefusalCode, errors: FieldError[]): Refusal {
    const message = errors.map(({ path, message }) => (path ? `${path}: ${message}` : message)).join("; ");
    return new Refusal(code, message, { errors });
  }
}

export const FAILURE_CODES = [
  "limit_exceeded",
  "loop_detected",
  "tool_unauthorized",
  "model_unavailable",
  "model_invalid_reply",
  "context_overflow",
  "output_invalid",
  "output_rejected",
  "node_rejected",
  "no_quorum",
  "not_converged",
  "graph_error",
  "graph_invalid",
  "agent_version_changed",
  "recovery_exhausted",
  "ungoverned_call",
  "budget_exceeded",
] as const;
export type FailureCode = (typeof FAILURE_CODES)[number];

/** Why a run, or one agent within it, cannot go on. */
export class RunFailure extends Error {
  override readonly name = "RunFailure";
  readonly code: FailureCode;
  readonly limit: LimitName | undefined;
  /** Whether the same request, under a new id, may well succeed. */
  readonly retryable: boolean;

  constructor(code: FailureCode, message: string, more: { limit?: LimitName; retryable?: boolean } = {}) {
    super(message);
    this.code = code;
    this.limit = more.limit;
    this.retryable = more.retryable ?? false;
  }
}

/** A setting, registry file or database that an operator must mend. Its message is printed without a stack. */
export class ConfigurationError extends Error {
  override readonly name = "ConfigurationError";
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
