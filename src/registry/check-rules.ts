import { invocationSchema } from "../contract/invocation.ts";
import { isJsonObject } from "../contract/json.ts";
import { didYouMean, quote } from "../contract/wording.ts";
import { ANYONE, type Approvers, type Budget, type Rule } from "../definitions/rules.ts";
import type { ToolDefinition } from "../definitions/tool.ts";
import { pathsRead } from "../policy/cel-paths.ts";
import { checkCel, checkReference } from "./check-values.ts";
import type { Entry } from "./entry.ts";
import type { Path } from "./yaml-source.ts";

export const INVOCATION_VARIABLES = [...Object.keys(invocationSchema.shape), "tenant"];

const MAX_ESCALATIONS = 4;
const RESULT_TYPES = { when: ["bool"], count: ["int", "double"], per: undefined };

function checkExpressions(entry: Entry, path: Path, rule: Rule, tool: ToolDefinition): void {
  const variables = ["args", ...(tool.preview ? ["preview"] : []), ...INVOCATION_VARIABLES];
  for (const key of ["when", "count", "per"] as const) {
    const source = rule[key];
    if (source === undefined) continue;
    if (!tool.preview && pathsRead(source, "preview").length > 0) {
      entry.report([...path, key], "reads preview, but the tool has none: name a `read` tool under preview");
    }
    checkCel(entry, [...path, key], source, variables, RESULT_TYPES[key]);
  }
}

/** A misspelt argument could never be evaluated, so its rule would fire on every call. */
function checkArgumentNames(entry: Entry, path: Path, rule: Rule, tool: ToolDefinition): void {
  const { properties, additionalProperties = false, allOf, anyOf, oneOf, $ref } = tool.parameters ?? {};
  if (!isJsonObject(properties) || additionalProperties !== false || allOf || anyOf || oneOf || $ref) return;
  const known = [...Object.keys(properties), ...Object.keys(tool.fixed_args)];
  for (const key of ["when", "count", "per"] as const) {
    const [unknown] = pathsRead(rule[key] ?? "true", "args").find(([name]) => name && !known.includes(name)) ?? [];
    if (unknown === undefined) continue;
    const hint = didYouMean(unknown, known);
    entry.report([...path, key], `reads the argument ${quote(unknown)}, which parameters does not declare${hint}`);
  }
}

function checkRuleKeys(entry: Entry, path: Path, rule: Rule): void {
  if (rule.when === undefined && rule.count === undefined) {
    entry.report(path, 'needs when, count or both. For every call, write when: "true"');
  } else if ((rule.deny === undefined) === (rule.ask === undefined)) {
    entry.report(path, "needs exactly one of deny (the text that the model is told) and ask (who approves)");
  }
  if (rule.count !== undefined && rule.over === undefined) entry.report([...path, "over"], "is required with count");
  for (const key of ["over", "window_ms", "per"] as const) {
    if (rule.count === undefined && rule[key] !== undefined) entry.report([...path, key], "needs count");
  }
  if (rule.deny !== undefined && rule.reason !== undefined) {
    entry.report([...path, "reason"], "goes with ask: the text of deny is its reason");
  }
}

export function checkVouches(entry: Entry, vouches: Record<string, string> | undefined, variables: string[]): void {
  for (const [kind, source] of Object.entries(vouches ?? {})) checkCel(entry, ["vouches", kind], source, variables);
}

export function checkRules(entry: Entry, tool: ToolDefinition): void {
  checkVouches(entry, tool.vouches, ["result"]);
  if (typeof tool.approval === "object") checkExpressions(entry, ["approval"], tool.approval, tool);
  for (const [index, rule] of (tool.rules ?? []).entries()) {
    checkRuleKeys(entry, ["rules", index], rule);
    checkExpressions(entry, ["rules", index], rule, tool);
    checkArgumentNames(entry, ["rules", index], rule, tool);
  }
}

export function checkRuleReferences(
  entry: Entry,
  tool: ToolDefinition,
  tools: ReadonlyMap<string, ToolDefinition>,
  declared: Record<"tools" | "approvers", ReadonlySet<string>>,
): void {
  for (const [index, { ask }] of (tool.rules ?? []).entries()) {
    if (ask !== undefined) checkReference(entry, ["rules", index, "ask"], "approvers", ask, declared.approvers);
  }
  if (tool.preview === undefined) return;
  checkReference(entry, ["preview"], "tool", tool.preview, declared.tools);
  const preview = tools.get(tool.preview);
  if (preview && preview.effect !== "read") {
    entry.report(["preview"], `names ${tool.preview}, which runs before any approval and so must have effect: read`);
  }
  if (preview?.kind === "http" && preview.callback)
    entry.report(["preview"], `names ${tool.preview}, which calls back: a preview must answer at once`);
  if (preview?.preview) entry.report(["preview"], `names ${tool.preview}, which has a preview of its own`);
}

export function checkApprovers(
  entry: Entry,
  name: string,
  all: ReadonlyMap<string, Approvers>,
  declared: ReadonlySet<string>,
): void {
  if (name === ANYONE) entry.report([], "is built in: choose another name");
  const first = all.get(name)?.escalate?.to;
  if (first !== undefined) checkReference(entry, ["escalate", "to"], "approvers", first, declared);
  const chain = [name];
  for (let next = first; next !== undefined; next = all.get(next)?.escalate?.to) {
    const isCycle = chain.includes(next);
    chain.push(next);
    if (!isCycle && chain.length <= MAX_ESCALATIONS + 1) continue;
    entry.report(
      ["escalate"],
      `${isCycle ? "goes round in a circle" : `has over ${MAX_ESCALATIONS} steps`}: ${chain.join(" -> ")}`,
    );
    return;
  }
}

export function checkBudget(entry: Entry, budget: Budget, agents: ReadonlySet<string>): void {
  if (budget.max_cost_usd === undefined && budget.max_tokens === undefined) {
    entry.report([], "needs max_cost_usd, max_tokens or both");
  }
  for (const [index, id] of (budget.agents ?? []).entries())
    checkReference(entry, ["agents", index], "agent", id, agents);
}
