import type { Mode } from "../contract/vocabulary.ts";
import { type AgentDefinition, subAgentsOf } from "../definitions/agent.ts";
import { agentOf, callsModel, gateOf, ownToolsOf, type Pinned } from "../definitions/pinned.ts";
import type { Registry } from "../definitions/registry.ts";
import { everythingMustBeLocal } from "./modes.ts";

/** All that decides which tools a run may call. None of it is in graph state. */
export interface Authority {
  activeToolSet: readonly string[];
  mode: Mode;
  pinned: Pinned;
  /** Today's, which can only narrow what was pinned. */
  registry: Registry;
}

function allows(agent: AgentDefinition | undefined, tool: string, forSubAgent: boolean): boolean {
  if (!agent) return false;
  return ownToolsOf(agent).includes(tool) || (forSubAgent && agent.decision_scope.delegable.includes(tool));
}

export function isWithheldByMode({ registry, mode }: Authority, tool: string): boolean {
  return everythingMustBeLocal(mode) && registry.tools.get(tool)?.locality === "external";
}

/** Why the last agent of `chain`, which runs from the invoked agent down, may not call the tool. Undefined if it may. */
export function whyUnauthorized(authority: Authority, chain: readonly string[], tool: string): string | undefined {
  const { registry, pinned } = authority;
  if (!gateOf(registry, tool)) return "there is no such tool";
  if (!authority.activeToolSet.includes(tool)) return "it is not in active_tool_set";
  for (const [depth, id] of chain.entries()) {
    const isAbove = depth < chain.length - 1;
    if (!allows(pinned.agents.get(id), tool, isAbove)) return `it is not in the decision_scope of ${id}`;
    if (!allows(registry.agents.get(id), tool, isAbove)) return `it is no longer in the decision_scope of ${id}`;
  }
  return whyWithheld(authority, tool);
}

/** A preview's tool need not be in scope, so this is all that can refuse it. */
export function whyWithheld(authority: Authority, tool: string): string | undefined {
  return isWithheldByMode(authority, tool) ? `it is external, and the run is ${authority.mode}` : undefined;
}

/** Every tool that the scopes let some agent of the run call, whatever the invocation says. */
export function toolsInScope(pinned: Pinned): Set<string> {
  const known = new Map<string, string[]>();
  const reachableFrom = (id: string): string[] => {
    const agent = agentOf(pinned, id);
    const below = (subId: string) => known.get(subId) ?? reachableFrom(subId);
    const delegated = subAgentsOf(agent).flatMap(below);
    const own = callsModel(agent) ? ownToolsOf(agent) : [];
    const tools = [...new Set([...own, ...delegated.filter((tool) => allows(agent, tool, true))])];
    known.set(id, tools);
    return tools;
  };
  return new Set(reachableFrom(pinned.rootId));
}
