import { messageOf } from "../contract/errors.ts";
import { startTimeout } from "../contract/timeouts.ts";
import type { Mode } from "../contract/vocabulary.ts";
import { OutboundError } from "../outbound/http.ts";
import { cutOff, failed, ToolError } from "./outcome.ts";
import type { ToolContext, ToolOutcome } from "./tool.ts";

export interface AttemptRules {
  /** The subject of a sentence, such as `The tool "search" (SearXNG)`. */
  subject: string;
  timeoutMs: number;
}

/** Gives `work` a context whose signal also ends at the time-out, and turns whatever it throws into an outcome. */
export async function attempt<Context extends ToolContext>(
  rules: AttemptRules,
  context: Context,
  work: (bounded: Context) => Promise<ToolOutcome>,
): Promise<ToolOutcome> {
  if (context.signal.aborted) return failed(`${rules.subject} was not called: the run had been stopped.`);
  // AbortSignal.any is avoided, because on Node 20 it leaves something on the run's signal for every call.
  const controller = new AbortController();
  const stop = () => controller.abort(context.signal.reason);
  const expire = () => controller.abort(new DOMException("timed out", "TimeoutError"));
  const cancelTimeout = startTimeout(rules.timeoutMs, expire);
  context.signal.addEventListener("abort", stop, { once: true });
  try {
    return await work({ ...context, signal: controller.signal });
  } catch (error) {
    return outcomeOf(error, rules, context, controller.signal.aborted);
  } finally {
    cancelTimeout();
    context.signal.removeEventListener("abort", stop);
  }
}

function outcomeOf(error: unknown, rules: AttemptRules, context: ToolContext, aborted: boolean): ToolOutcome {
  const { subject, timeoutMs } = rules;
  if (error instanceof ToolError) return error.outcome;
  if (error instanceof OutboundError && error.kind === "blocked") {
    context.onBlocked(error.host);
    return failed(
      `${subject} was not called: ${error.host} is not a local address, and the mode is ${context.mode}. ` +
        "If it is local, add it to LOCAL_HOSTS.",
    );
  }
  if (error instanceof OutboundError && error.kind === "unsent") {
    return failed(`${subject} was not called: ${error.message}. Check that it is running and its url is right.`);
  }
  if (context.signal.aborted) return cutOff(`${subject} was stopped before it answered.`);
  if (aborted) return cutOff(`${subject} did not answer within ${timeoutMs} ms. If it is slow, raise its timeout_ms.`);
  return cutOff(`${subject} broke off before it had answered (${messageOf(error)}). Check its logs.`);
}

/** Runs a check that has no side effects as a tool's `probe`. */
export function probing(rules: AttemptRules, check: (context: ToolContext) => Promise<unknown>) {
  return async (signal: AbortSignal, mode: Mode = "cloud-connected"): Promise<string | undefined> => {
    const outcome = await attempt(rules, { mode, signal, headers: {}, onBlocked() {} }, async (context) => {
      await check(context);
      return { status: "succeeded", text: "" };
    });
    return outcome.status === "succeeded" ? undefined : outcome.text;
  };
}

/** Stops waiting when the signal ends, whether or not the work heeds it. */
export function unlessAborted<Value>(work: Promise<Value>, signal: AbortSignal): Promise<Value> {
  return new Promise((resolve, reject) => {
    const giveUp = () => reject(signal.reason);
    if (signal.aborted) giveUp();
    else signal.addEventListener("abort", giveUp, { once: true });
    work.then(resolve, reject).finally(() => signal.removeEventListener("abort", giveUp));
  });
}
