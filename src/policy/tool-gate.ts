import { canonicalJson } from "../contract/json.ts";
import { EFFECTS, type Effect } from "../contract/vocabulary.ts";
import { gateOf } from "../definitions/pinned.ts";
import { rulesOfGate, type ToolRule } from "./rules.ts";
import type { Authority } from "./scope.ts";

/** What applies to one tool in one run. */
export interface ToolPolicy {
  effect: Effect;
  untrusted: boolean;
  rules: ToolRule[];
  preview: string | undefined;
  asksPolicyServer: boolean;
}

/** Both the definition that a run started with and today's apply, so an edit can tighten a run and never loosen it. */
export function toolPolicyOf({ pinned, registry }: Pick<Authority, "pinned" | "registry">, tool: string): ToolPolicy {
  const gates = [pinned.gates.get(tool), gateOf(registry, tool)].filter((gate) => gate !== undefined);
  return {
    effect: EFFECTS.findLast((effect) => gates.some((gate) => gate.effect === effect)) ?? "unsafe",
    untrusted: gates.some((gate) => gate.untrusted),
    rules: [...new Map(gates.flatMap(rulesOfGate).map((rule) => [canonicalJson(rule), rule])).values()],
    preview: gates.findLast((gate) => gate.preview !== undefined)?.preview,
    asksPolicyServer: gates.some((gate) => gate.policy !== false),
  };
}
