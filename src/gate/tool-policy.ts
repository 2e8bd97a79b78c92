import { canonicalJson } from "../contract/json.ts";
import { EFFECTS, type Effect } from "../contract/vocabulary.ts";
import { gateOf, type ToolGate } from "../definitions/pinned.ts";
import type { ApprovalRule } from "../definitions/rules.ts";
import type { GovernedRun } from "./governed-run.ts";

// Both the gates that a run started with and today's apply, so an edit can tighten a run and never loosen it.
function gatesOf({ pinned, services }: GovernedRun, tool: string): ToolGate[] {
  return [pinned.gates.get(tool), gateOf(services.registry, tool)].filter((gate) => gate !== undefined);
}

export function effectOf(run: GovernedRun, tool: string): Effect {
  const gates = gatesOf(run, tool);
  return EFFECTS.findLast((effect) => gates.some((gate) => gate.effect === effect)) ?? "unsafe";
}

export function isUntrusted(run: GovernedRun, tool: string): boolean {
  return gatesOf(run, tool).some((gate) => gate.untrusted);
}

export function rulesOf(run: GovernedRun, tool: string): ApprovalRule[] {
  return [...new Map(gatesOf(run, tool).map(({ approval }) => [canonicalJson(approval), approval])).values()];
}
