import type { Reason } from "../contract/envelope.ts";
import { messageOf } from "../contract/errors.ts";
import { isExactNumber } from "../contract/exact-numbers.ts";
import { canonicalJson, isJsonObject, type Json, type JsonObject } from "../contract/json.ts";
import type { ToolGate } from "../definitions/pinned.ts";
import type { Rule } from "../definitions/rules.ts";
import { compileCel } from "./cel.ts";
import { pathsRead } from "./cel-paths.ts";
import { durationInWords, inWords, valueInWords } from "./rule-wording.ts";
import { TimeLimitExceeded } from "./time-limit.ts";

/** A rule of `rules`, or the tool's `approval` written as one. */
export type ToolRule = Rule & { isApproval?: true };

/** What an expression sees: `args`, `preview` if there is one, and the invocation. */
export type RuleVariables = Record<string, Json | undefined>;

/** `releasedText` is how an approval's `reason` has always put it, which programs and test cases match on. */
export type AskReason = Reason & {
  need?: string;
  releasedText?: string;
  unvouched?: { argument: string; value: Json };
};

/** What one call adds to a rule's total. A total belongs to its tool, `when`, `count` and `per`. */
export interface Counter {
  when: string | undefined;
  count: string;
  per: string | undefined;
  amount: number;
}

export type Reading =
  | { rule: ToolRule; is: "silent" | "firing" }
  | { rule: ToolRule; is: "broken"; source: string; cause: string; isTooSlow?: boolean }
  | { rule: ToolRule; is: "counting"; counter: Counter; per: Json | undefined };

const ALWAYS = "true";

export function rulesOfGate({ approval, rules = [] }: ToolGate): ToolRule[] {
  if (approval === "never") return rules;
  return [{ ...(approval === "always" ? { when: ALWAYS } : approval), isApproval: true }, ...rules];
}

export function invocationVariables(invocation: object, tenant: string): RuleVariables {
  return {
    thread_id: null,
    subject_id: null,
    requested_by: null,
    metadata: {},
    attachments: [],
    ...invocation,
    tenant,
  };
}

/** An expression is given only the variables that it names, so that a large input costs other rules nothing. */
export function evaluate(source: string, variables: RuleVariables): Json {
  const named = Object.entries(variables).filter(([name, value]) => value !== undefined && source.includes(name));
  return compileCel(source)(Object.fromEntries(named));
}

export function readRule(rule: ToolRule, variables: RuleVariables): Reading {
  let source = rule.when ?? ALWAYS;
  try {
    const holds = evaluate(source, variables);
    if (typeof holds !== "boolean") throw new Error("it is neither true nor false");
    if (!holds || rule.count === undefined) return { rule, is: holds ? "firing" : "silent" };
    source = rule.count;
    const amount = evaluate(source, variables);
    if (isExactNumber(amount)) throw new Error("it has too many digits to be added up exactly");
    if (typeof amount !== "number") throw new Error("it is not a number");
    if (amount < 0) throw new Error(`it is negative (${amount})`);
    source = rule.per ?? source;
    const per = rule.per === undefined ? undefined : evaluate(rule.per, variables);
    const counter = { when: rule.when, count: rule.count, per: per === undefined ? per : canonicalJson(per), amount };
    return { rule, is: "counting", counter, per };
  } catch (error) {
    const lacksPreview = variables.preview === undefined && pathsRead(source, "preview").length > 0;
    const cause = lacksPreview ? "the preview failed" : messageOf(error);
    const isTooSlow = error instanceof Error && error.cause instanceof TimeLimitExceeded;
    return { rule, is: "broken", source, cause, ...(isTooSlow && { isTooSlow }) };
  }
}

/** The total of a rule with no window, over the calls that came before this one in its run. */
export function totalInRun(rule: ToolRule, counter: Counter, earlierCalls: readonly RuleVariables[]): number {
  let total = counter.amount;
  for (const variables of earlierCalls) {
    const reading = readRule(rule, variables);
    // The call may have been counted in time when it was made, so it cannot be taken to add nothing.
    if (reading.is === "broken" && reading.isTooSlow) return Number.POSITIVE_INFINITY;
    if (reading.is === "counting" && reading.counter.per === counter.per) total += reading.counter.amount;
  }
  return total;
}

/** Sums of decimals gather binary noise, which must not tip an exact total over its bound. */
function rounded(total: number): number {
  return Number(total.toPrecision(15));
}

export function isOver(rule: Pick<Rule, "over">, total: number): boolean {
  return rounded(total) > (rule.over ?? 0);
}

function describeTotal({ rule, counter, per }: Extract<Reading, { is: "counting" }>, total: number): AskReason {
  const { window_ms: windowMs, over } = rule;
  const what = /^1(\.0)?$/.test(counter.count) ? "the number of calls" : (inWords(counter.count) ?? "what it counts");
  const whose = per === undefined ? "" : ` for ${inWords(rule.per ?? "") ?? "the value"} ${valueInWords(per)}`;
  const period = windowMs === undefined ? "in this run" : `within ${durationInWords(windowMs)}`;
  return {
    code: "total_over",
    message: `${what} totals ${rounded(total)}${whose} ${period}, which is over ${over}`,
    releasedText: `${counter.count} totals ${rounded(total)}${windowMs ? ` within ${windowMs} ms` : ""}, over ${over}`,
  };
}

function describe(reading: Reading, total: number | undefined): AskReason | undefined {
  const { when = ALWAYS } = reading.rule;
  if (reading.is === "silent") return undefined;
  if (reading.is === "counting")
    return total !== undefined && isOver(reading.rule, total) ? describeTotal(reading, total) : undefined;
  if (reading.is === "broken") {
    const words = inWords(reading.source);
    return {
      code: "rule_not_evaluated",
      message: `a rule${words ? ` (${words})` : ""} could not be evaluated: ${reading.cause}`,
      releasedText: `the rule \`${reading.source}\` could not be evaluated (${reading.cause})`,
    };
  }
  if (when === ALWAYS) return { code: "always", message: "this tool always needs approval" };
  return {
    code: "rule",
    message: inWords(when) ?? "a rule of this tool applies to the call",
    releasedText: `${when} holds`,
  };
}

/** What the rules make of a call. `totals` has a total for each reading that counts, where that is known. */
export function judgeRules(
  readings: readonly Reading[],
  totals: readonly (number | undefined)[] = [],
): { denial: string | undefined; reasons: AskReason[] } {
  const denials: string[] = [];
  const reasons: AskReason[] = [];
  for (const [index, reading] of readings.entries()) {
    const found = describe(reading, totals[index]);
    if (!found) continue;
    const { deny, ask, reason, isApproval } = reading.rule;
    const { code, message, releasedText } = found;
    const withCause = (text: string) => (code === "rule" || code === "always" ? text : `${text} (${message})`);
    if (deny !== undefined) denials.push(code === "rule_not_evaluated" ? withCause(deny) : deny);
    else if (isApproval) reasons.push({ code, message, releasedText });
    else reasons.push({ code, message: reason === undefined ? message : withCause(reason), need: ask });
  }
  return { denial: denials.length > 0 ? [...new Set(denials)].join(" ") : undefined, reasons };
}

function previewPathsOf({ when, count, per }: Rule): string[][] {
  return [when, count, per].flatMap((source) => (source === undefined ? [] : pathsRead(source, "preview")));
}

export function readsPreview(rule: Rule): boolean {
  return previewPathsOf(rule).length > 0;
}

/** Whether two previews agree in every value that a rule reads, or in every value if no rule reads one. */
export function isSamePreview(rules: readonly Rule[], first: Json, second: Json): boolean {
  const paths = rules.flatMap(previewPathsOf);
  const at = (value: Json | undefined, path: string[]) =>
    canonicalJson(path.reduce((part, key) => (isJsonObject(part) ? part[key] : undefined), value));
  return (paths.length > 0 ? paths : [[]]).every((path) => at(first, path) === at(second, path));
}

/** Evaluates `fixed_args`. It throws if one is missing or null, because the call would then go out unfiltered. */
export function fixedArgumentsOf(sources: Record<string, string>, invocation: RuleVariables): JsonObject {
  const entries = Object.entries(sources).map(([name, source]): [string, Json] => {
    try {
      const value = evaluate(source, invocation);
      if (value === null) throw new Error("it is null");
      return [name, value];
    } catch (error) {
      throw new Error(`the invocation does not give the fixed argument ${name} (${source})`, { cause: error });
    }
  });
  return Object.fromEntries(entries);
}
