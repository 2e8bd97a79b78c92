import { hash } from "node:crypto";
import { createContext, Script } from "node:vm";

/** Work that is certain to take no more steps than these, which is a few milliseconds, needs no timer. */
const FREE_STEPS = 2_000_000;
const FREE_STEPS_PER_CHARACTER = 256;
const BASE_MS = 25;
const MS_PER_ROOT_CHARACTER = 0.5;
/** One garbage collection can use up a shorter limit than this. */
const LONGEST_PAUSE_MS = 100;
const MAX_TRIES = 3;
/** A run judges and masks the same value several times, and should be stopped over it only once. */
const REMEMBER_MS = 10_000;
const recentlyStopped = new Set<string>();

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

type Defined = NonNullable<unknown> | null;

/** Gives a function that runs pieces of work on one allowance of steps. A piece that would exceed it gives undefined. */
export function quickWork(): <Result extends Defined>(work: () => Result) => Result | undefined {
  let left = FREE_STEPS;
  return (work) => {
    credit = left;
    try {
      const result = work();
      left = credit;
      return result;
    } catch (error) {
      if (error !== NEEDS_TIMER) throw error;
      return undefined;
    } finally {
      credit = Number.POSITIVE_INFINITY;
    }
  };
}

/**
 * Runs synchronous work on `subject`, and throws `TimeLimitExceeded` if it takes too long for the subject's size. A timer
 * costs a thread, so the work starts without one, and starts again if it is charged too much. It must have no effects.
 * `name` tells this work from other work on the same subject.
 */
export function withTimeLimit<Result extends Defined>(name: string, subject: unknown, work: () => Result): Result {
  const result = quickWork()(work);
  if (result !== undefined) return result;
  const text = JSON.stringify(subject);
  const limitMs = Math.round(BASE_MS + Math.sqrt(text.length) * MS_PER_ROOT_CHARACTER);
  const key = () => hash("sha256", `${name} ${text}`);
  if (recentlyStopped.size > 0 && recentlyStopped.has(key())) throw new TimeLimitExceeded(limitMs);
  try {
    return underTimer(limitMs, work);
  } catch (error) {
    if (error instanceof TimeLimitExceeded) remember(key());
    throw error;
  }
}

function remember(key: string): void {
  recentlyStopped.add(key);
  setTimeout(() => recentlyStopped.delete(key), REMEMBER_MS).unref();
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
      const isToBlame = (user + system) / 1000 > limitMs / 2 && (tries > 1 || limitMs > LONGEST_PAUSE_MS);
      if (isToBlame || tries === MAX_TRIES) throw new TimeLimitExceeded(limitMs);
    }
  } finally {
    context.work = undefined;
  }
}
