import { canonicalJson, type JsonObject } from "../contract/json.ts";
import { loopDetected } from "../policy/limits.ts";
import { argumentsOf, type ToolCallRecord } from "../run-log/records.ts";
import type { AgentScope } from "./governed-run.ts";

const texts = new WeakMap<JsonObject, string>();

function textOf(args: JsonObject | null): string {
  if (args === null) return "";
  const text = texts.get(args) ?? canonicalJson(args);
  texts.set(args, text);
  return text;
}

/** The run's calls of the tool that were asked for, or ran, with these arguments. */
export function callsLike({ run }: AgentScope, tool: string, args: JsonObject | null): ToolCallRecord[] {
  const text = textOf(args);
  const isLike = (call: ToolCallRecord) => textOf(call.requested) === text || textOf(argumentsOf(call)) === text;
  return run.ledger.toolCallsByTool.get(tool)?.filter(isLike) ?? [];
}

/** An action is stopped before the repeat that is one too many. A read is judged once it has `finished`, by its result. */
export function enforceRepeats(
  scope: AgentScope,
  tool: string,
  args: JsonObject | null,
  finished?: ToolCallRecord,
): void {
  const { run, chain } = scope;
  const others = callsLike(scope, tool, args).filter(
    (call) => !finished || (call !== finished && call.ending?.digest === finished.ending?.digest),
  );
  for (const id of chain) {
    const allowed = run.limitsOf(id).max_repeats;
    if (allowed === undefined || others.filter((call) => call.chain.includes(id)).length < allowed) continue;
    run.fail(loopDetected(tool, allowed, finished !== undefined));
  }
}
