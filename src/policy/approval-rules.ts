import { messageOf } from "../contract/errors.ts";
import type { JsonObject } from "../contract/json.ts";
import type { ApprovalRule } from "../definitions/rules.ts";
import { compileCel } from "./cel.ts";

export type CountRule = Extract<ApprovalRule, { count: string }>;

export function isCountRule(rule: ApprovalRule): rule is CountRule {
  return typeof rule === "object" && "count" in rule;
}

function undecidable(source: string, why: string): string {
  return `the rule \`${source}\` could not be evaluated (${why.split("\n", 1)[0]})`;
}

/** What one call adds to the rule's total, or the reason to ask because that is not known. */
export function countOf(rule: CountRule, args: JsonObject): number | string {
  try {
    const count = compileCel(rule.count)({ args });
    if (typeof count !== "number" || !Number.isFinite(count)) return undecidable(rule.count, "it is not a number");
    return count < 0 ? `${rule.count} is negative (${count})` : count;
  } catch (error) {
    return undecidable(rule.count, messageOf(error));
  }
}

export function reasonFromTotal(rule: CountRule, total: number): string | undefined {
  const window = rule.window_ms === undefined ? "" : ` within ${rule.window_ms} ms`;
  // Sums of decimals gather binary noise, which must not tip an exact total over its bound.
  const rounded = Number(total.toPrecision(15));
  return rounded > rule.over ? `${rule.count} totals ${rounded}${window}, over ${rule.over}` : undefined;
}

/** Why a rule that looks at one call alone asks for approval. Undefined if it does not. */
export function reasonFromCall(rule: Exclude<ApprovalRule, CountRule>, args: JsonObject): string | undefined {
  if (rule === "never") return undefined;
  if (rule === "always") return "this tool always needs approval";
  try {
    const holds = compileCel(rule.when)({ args });
    if (typeof holds !== "boolean") return undecidable(rule.when, "it is neither true nor false");
    return holds ? `${rule.when} holds` : undefined;
  } catch (error) {
    return undecidable(rule.when, messageOf(error));
  }
}
