import { RunFailure } from "../contract/errors.ts";
import { DEFAULT_LIMITS, type DeclaredLimits, type LimitName, type Limits } from "../contract/vocabulary.ts";

/** What an agent and those below it have used. */
export interface Spent {
  max_steps: number;
  max_graph_steps: number;
  max_tool_calls: number;
  max_denials: number;
  max_tokens: number;
  /** Null once any reply's cost is unknown. */
  max_cost_usd: number | null;
}

export type Countable = "max_steps" | "max_graph_steps" | "max_tool_calls";

export function nothingSpent(): Spent {
  return { max_steps: 0, max_graph_steps: 0, max_tool_calls: 0, max_denials: 0, max_tokens: 0, max_cost_usd: 0 };
}

export function tighten(declared: DeclaredLimits, asked: DeclaredLimits = {}): { limits: Limits; warnings: string[] } {
  const limits: Limits = { ...DEFAULT_LIMITS, ...declared };
  const warnings: string[] = [];
  for (const [name, value] of Object.entries(asked) as [LimitName, number | undefined][]) {
    const allowed = limits[name];
    if (value === undefined) continue;
    if (allowed === undefined || value <= allowed) limits[name] = value;
    else warnings.push(`limits.${name} of ${value} is ignored: it is looser than the agent's ${allowed}`);
  }
  return { limits, warnings };
}

export function exceeded(limit: LimitName, allowed: number): RunFailure {
  return new RunFailure("limit_exceeded", `The run reached its ${limit} of ${allowed}.`, { limit });
}

/** The limit that is already broken, or that one more of `next` would break. */
export function findBreach(limits: DeclaredLimits, spent: Spent, next?: Countable): RunFailure | undefined {
  const { max_denials = Number.POSITIVE_INFINITY, max_tokens, max_cost_usd } = limits;
  if (spent.max_denials > max_denials) {
    const message = `${spent.max_denials} calls were unauthorized, denied or rejected, and the limit max_denials allows ${max_denials}.`;
    return new RunFailure("tool_unauthorized", message, { limit: "max_denials" });
  }
  // What a reply will use is known only afterwards, so a budget that is used up exactly allows no further call.
  const isOver = (used: number, allowed: number) => used > allowed || (next === "max_steps" && used === allowed);
  if (max_tokens !== undefined && isOver(spent.max_tokens, max_tokens)) return exceeded("max_tokens", max_tokens);
  if (max_cost_usd !== undefined) {
    if (spent.max_cost_usd === null) {
      const message = "max_cost_usd is set, but the model's server reported no cost. Give the binding a `price`.";
      return new RunFailure("limit_exceeded", message, { limit: "max_cost_usd" });
    }
    // Sums of decimals gather binary noise, which must not decide whether a budget is used up.
    if (isOver(Number(spent.max_cost_usd.toPrecision(12)), max_cost_usd)) return exceeded("max_cost_usd", max_cost_usd);
  }
  const allowed = next && limits[next];
  return next && allowed !== undefined && spent[next] >= allowed ? exceeded(next, allowed) : undefined;
}

export function loopDetected(tool: string, allowed: number, alsoResult: boolean): RunFailure {
  const same = alsoResult ? "the same arguments and result" : "the same arguments";
  const message = `${tool} was called with ${same} more than max_repeats (${allowed}) times.`;
  return new RunFailure("loop_detected", message, { limit: "max_repeats" });
}
