import { type FailureCode, RunFailure } from "../contract/errors.ts";
import { startTimeout } from "../contract/timeouts.ts";
import { onAbort } from "../outbound/abort.ts";
import { OutboundError } from "../outbound/http.ts";
import type { Endpoint } from "./bindings.ts";
import { AttemptError, type ErrorKind } from "./errors.ts";
import type { ModelCallContext } from "./models.ts";

const TRIES_PER_BINDING = 3;
const FIRST_BACKOFF_MS = 250;
const MAX_BINDINGS_DESCRIBED = 3;

const ENDS_THE_CALL: Partial<Record<ErrorKind, FailureCode>> = {
  refused: "model_unavailable",
  invalid: "model_invalid_reply",
  overflow: "context_overflow",
};

type Attempt<Result> = (endpoint: Endpoint, signal: AbortSignal) => Promise<Result>;
type FailedAttempt = { endpoint: Endpoint; error: AttemptError; tries: number };

/** The only place where a model call is tried again. */
export async function withRetries<Result>(
  endpoints: readonly Endpoint[],
  context: ModelCallContext,
  attempt: Attempt<Result>,
): Promise<Result> {
  const failedAttempts: FailedAttempt[] = [];
  for (const endpoint of endpoints) {
    for (let tries = 1; ; tries++) {
      context.beforeAttempt?.();
      const outcome = await tryOnce(endpoint, context, attempt);
      if (!(outcome instanceof AttemptError)) return outcome;
      const waitMs = Math.max(outcome.retryAfterMs, backoffMs(tries));
      if (outcome.kind === "transient" && tries < TRIES_PER_BINDING && Date.now() + waitMs < context.deadline) {
        await pause(waitMs, context.signal);
        continue;
      }
      failedAttempts.push({ endpoint, error: outcome, tries });
      const code = ENDS_THE_CALL[outcome.kind];
      if (code) throw failureOf(code, context, failedAttempts);
      break;
    }
  }
  throw failureOf("model_unavailable", context, failedAttempts);
}

/** One attempt under the binding's own time limit. Rejects with the reason of `context.signal` if that aborts. */
export async function tryOnce<Result>(
  endpoint: Endpoint,
  context: Pick<ModelCallContext, "signal" | "onBlocked">,
  attempt: Attempt<Result>,
): Promise<Result | AttemptError> {
  context.signal.throwIfAborted();
  const { timeout_ms: timeoutMs } = endpoint.binding;
  const limit = timeoutMs === undefined ? undefined : timeLimit(context.signal, timeoutMs);
  try {
    return await attempt(endpoint, limit?.signal ?? context.signal);
  } catch (error) {
    context.signal.throwIfAborted();
    if (error instanceof AttemptError) return error;
    if (!(error instanceof OutboundError)) throw error;
    if (limit?.signal.aborted) {
      return new AttemptError("transient", `timed out after ${timeoutMs} ms`, "Raise the binding's timeout_ms.");
    }
    if (error.kind === "blocked") context.onBlocked(error.host);
    return errorOfConnection(error);
  } finally {
    limit?.release();
  }
}

function errorOfConnection({ kind, message }: OutboundError): AttemptError {
  return kind === "blocked"
    ? new AttemptError("blocked", `was not called: ${message}`, "Otherwise label the binding external.")
    : new AttemptError("transient", `failed: ${message}`, "Check that the server is running at base_url.");
}

/** Jittered, so that runs which failed together do not come back together. */
function backoffMs(tries: number): number {
  return FIRST_BACKOFF_MS * 2 ** (tries - 1) * (0.5 + Math.random() / 2);
}

function timeLimit(parent: AbortSignal, milliseconds: number): { signal: AbortSignal; release(): void } {
  const controller = new AbortController();
  const abort = () => controller.abort();
  const cancelTimeout = startTimeout(milliseconds, abort);
  const stopWatching = onAbort(parent, abort);
  return {
    signal: controller.signal,
    release() {
      cancelTimeout();
      stopWatching();
    },
  };
}

async function pause(milliseconds: number, signal: AbortSignal): Promise<void> {
  signal.throwIfAborted();
  const limit = timeLimit(signal, milliseconds);
  await new Promise((resolve) => limit.signal.addEventListener("abort", resolve));
  limit.release();
}

function failureOf(code: FailureCode, { model, mode }: ModelCallContext, failedAttempts: FailedAttempt[]): RunFailure {
  const accounts = failedAttempts.slice(-MAX_BINDINGS_DESCRIBED).map(({ endpoint, error, tries }) => {
    const tried = tries > 1 ? `, tried ${tries} times,` : "";
    return `${endpoint.binding.model} at ${endpoint.origin}${tried} ${error.describe(endpoint.secrets)}`;
  });
  const account =
    accounts.join(" Then ") || `it has no binding with an http(s) base_url that ${mode} mode permits. Add one.`;
  const retryable = failedAttempts.some(({ error }) => error.kind === "transient" || error.kind === "busy");
  return new RunFailure(code, `Model "${model}": ${account}`, { retryable });
}
