import { createContext, Script } from "node:vm";

/** Work that is certain to take no more steps than these, which is a few milliseconds, needs no timer. */
const FREE_STEPS = 2_000_000;
const FREE_STEPS_PER_CHARACTER = 256;
const BASE_MS = 100;
const MS_PER_CHARACTER = 0.0003;
const MAX_TRIES = 3;

export class TimeLimitExceeded extends Error {
  override readonly name = "TimeLimitExceeded";
  constructor(limitMs: number) {
    super(`it took over ${limitMs} ms`);
  }
}

const NEEDS_TIMER = new Error("The work may be slow, and must start again under a timer.");
// The script is no sandbox. Its `timeout` is Node's one way to interrupt synchronous code, regular expressions included.
const script = new Script("work()");
let context: { work?: () => unknown } | undefined;
/** This is infinite where nothing is being counted. */
let credit = Number.POSITIVE_INFINITY;

/** Work under `withTimeLimit` calls this before each part that may be slow, with the most steps that the part can take. */
export function charge(steps: number, characters = 0): void {
  if (credit === Number.POSITIVE_INFINITY) return;
  credit += characters * FREE_STEPS_PER_CHARACTER - steps;
  if (!(credit >= 0)) throw NEEDS_TIMER;
}

export function sizeOf(subject: unknown): number {
  return typeof subject === "string" ? subject.length : JSON.stringify(subject).length;
}

/**
 * Runs synchronous work on `subject`, and throws `TimeLimitExceeded` if it takes too long for the subject's size. A timer
 * costs a thread, so the work starts without one, and starts again if it is charged too much. It must have no effects.
 */
export function withTimeLimit<Result>(subject: unknown, work: () => Result): Result {
  credit = FREE_STEPS;
  try {
    return work();
  } catch (error) {
    if (error !== NEEDS_TIMER) throw error;
  } finally {
    credit = Number.POSITIVE_INFINITY;
  }
  return underTimer(Math.round(BASE_MS + sizeOf(subject) * MS_PER_CHARACTER), work);
}

function underTimer<Result>(limitMs: number, work: () => Result): Result {
  context ??= createContext({});
  context.work = work;
  const start = process.cpuUsage();
  try {
    for (let tries = 1; ; tries += 1) {
      try {
        return script.runInContext(context, { timeout: limitMs, displayErrors: false });
      } catch (error) {
        if ((error as { code?: string }).code !== "ERR_SCRIPT_EXECUTION_TIMEOUT") throw error;
      }
      // The work is not to blame for time in which the process was frozen, or waited for a processor.
      const { user, system } = process.cpuUsage(start);
      if ((user + system) / 1000 > limitMs / 2 || tries === MAX_TRIES) throw new TimeLimitExceeded(limitMs);
    }
  } finally {
    context.work = undefined;
  }
}
