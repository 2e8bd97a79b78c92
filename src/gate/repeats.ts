import type { RunFailure } from "../contract/errors.ts";
import { canonicalJson, digestOf, type JsonObject } from "../contract/json.ts";
import { loopDetected } from "../policy/limits.ts";
import type { Ledger } from "../run-log/ledger.ts";
import { argumentsOf, isAction, isUnsettled, type ToolCallRecord } from "../run-log/records.ts";
import type { AgentScope } from "./governed-run.ts";

/** A thread remembers its latest this many actions whose outcome is open. */
const MAX_UNSETTLED = 1000;

/** This only saves work: a long run compares each call with all before it. */
const textCache = new WeakMap<JsonObject, string>();

function textOf(args: JsonObject | null): string {
  if (args === null) return "";
  const text = textCache.get(args) ?? canonicalJson(args);
  textCache.set(args, text);
  return text;
}

/** The run's own calls of the tool that were asked for, or ran, with these arguments. `among` is the cheaper test. */
export function callsLike(
  ledger: Pick<Ledger, "toolCallsByTool">,
  tool: string,
  args: JsonObject | null,
  among: (call: ToolCallRecord) => boolean,
): ToolCallRecord[] {
  const text = textOf(args);
  const isLike = (call: ToolCallRecord) =>
    textOf(call.requested) === text || (call.approvals.length > 0 && textOf(argumentsOf(call)) === text);
  const calls = ledger.toolCallsByTool.get(tool) ?? [];
  return calls.filter((call) => !call.sameAs && !call.previewOf && among(call) && isLike(call));
}

function findLoop(
  { run, chain }: AgentScope,
  tool: string,
  others: ToolCallRecord[],
  alsoResult: boolean,
): RunFailure | undefined {
  for (const id of chain) {
    const allowed = run.limitsOf(id).max_repeats;
    if (allowed !== undefined && others.filter((call) => call.chain.includes(id)).length >= allowed)
      return loopDetected(tool, allowed, alsoResult);
  }
  return undefined;
}

/** An action is stopped before the repeat that is one too many. */
export function loopBefore(scope: AgentScope, tool: string, args: JsonObject | null): RunFailure | undefined {
  return findLoop(
    scope,
    tool,
    callsLike(scope.run.ledger, tool, args, ({ effect }) => effect !== null),
    false,
  );
}

/** A read, or a call whose arguments are invalid, is judged afterwards, since the same result is what makes a loop. */
export function loopAfter(scope: AgentScope, ended: ToolCallRecord): RunFailure | undefined {
  const resultOf = ({ effect, ending, refusal }: ToolCallRecord) =>
    refusal?.status === "invalid" ? refusal.reason : effect === "read" ? ending?.digest : undefined;
  const result = resultOf(ended);
  if (result === undefined) return undefined;
  const hasSameResult = (call: ToolCallRecord) => call !== ended && resultOf(call) === result;
  return findLoop(scope, ended.tool, callsLike(scope.run.ledger, ended.tool, argumentsOf(ended), hasSameResult), true);
}

export function actionDigest(tool: string, args: JsonObject | null): string {
  return digestOf([tool, args]);
}

/** The actions of a thread's turns that may have taken effect, less those that have since been seen to succeed. */
export function unsettledAfter(turns: readonly Ledger[]): string[] {
  const open = new Set(turns[0]?.plan.unsettled);
  for (const call of turns.flatMap(({ toolCalls }) => [...toolCalls.values()]).filter(isAction)) {
    const digests = () => [call.requested, argumentsOf(call)].map((args) => actionDigest(call.tool, args));
    if (isUnsettled(call, true)) for (const digest of digests()) open.add(digest);
    else if (open.size > 0 && call.ending?.status === "succeeded")
      open.delete(actionDigest(call.tool, argumentsOf(call)));
  }
  return [...open].slice(-MAX_UNSETTLED);
}
