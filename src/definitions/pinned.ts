import { Refusal } from "../contract/errors.ts";
import type { Invocation } from "../contract/invocation.ts";
import { digestOf } from "../contract/json.ts";
import { didYouMean, quote } from "../contract/wording.ts";
import { type AgentDefinition, DELEGATE_PREFIX, MEMORY_TOOLS, subAgentsOf } from "./agent.ts";
import type { Registry } from "./registry.ts";
import type { Approvers } from "./rules.ts";
import type { ToolDefinition } from "./tool.ts";

export type ToolGate = Pick<
  ToolDefinition,
  "effect" | "approval" | "untrusted" | "rules" | "preview" | "policy" | "vouches" | "authority" | "confidential"
>;

/** The definitions that a run starts with and keeps: an agent, all below it, and the gates on their tools. */
export interface Pinned {
  version: string;
  rootId: string;
  agents: ReadonlyMap<string, AgentDefinition>;
  gates: ReadonlyMap<string, ToolGate>;
  /** The entries that its rules and escalation paths name, for a run that outlives one of them. */
  approvers: ReadonlyMap<string, Approvers>;
}

export type StoredPinned = {
  root: string;
  agents: [string, AgentDefinition][];
  gates: [string, ToolGate][];
  approvers?: [string, Approvers][];
};

type Roles = NonNullable<Invocation["agent_roles"]>;

const MAX_FUNCTION_NAME_LENGTH = 64;
const MEMORY_GATES = new Map<string, ToolGate>([
  ["remember", { effect: "idempotent", approval: "never", untrusted: false }],
  ["recall", { effect: "read", approval: "never", untrusted: false }],
]);

export function gateOf(registry: Registry, tool: string): ToolGate | undefined {
  return registry.tools.get(tool) ?? MEMORY_GATES.get(tool);
}

/** The tools that an agent's definition lets it call itself. */
export function ownToolsOf(agent: AgentDefinition): string[] {
  const { tools } = agent.decision_scope;
  return agent.memory_profile.long_term ? [...new Set([...tools, ...MEMORY_TOOLS])] : tools;
}

export function callsModel(agent: AgentDefinition): boolean {
  const pattern = agent.execution_pattern;
  return agent.graph !== undefined || pattern === "iterative" || pattern === "hierarchical";
}

export function agentOf(pinned: Pinned, id = pinned.rootId): AgentDefinition {
  const agent = pinned.agents.get(id);
  if (!agent) throw new Error(`agent ${id} is not among the run's definitions`);
  return agent;
}

function badRole(role: string, message: string): Refusal {
  return Refusal.ofFields("invalid_request", [{ path: `agent_roles.${role}`, message }]);
}

function withRoles(registry: Registry, id: string, agent: AgentDefinition, roles: Roles): AgentDefinition {
  const reaches = (from: string): boolean => {
    const below = registry.agents.get(from);
    return from === id || (below !== undefined && subAgentsOf(below).some(reaches));
  };
  for (const role of ["generator", "critic", "voters", "workers"] as const) {
    if (roles[role] === undefined) continue;
    if (agent[role] === undefined) throw badRole(role, `agent ${id} has no such role`);
    for (const filler of [roles[role]].flat()) {
      if (!registry.agents.has(filler)) throw badRole(role, `there is no agent ${JSON.stringify(filler)}`);
      if (reaches(filler)) throw badRole(role, `${filler} leads back to ${id}`);
      if (role === "workers" && (DELEGATE_PREFIX + filler).length > MAX_FUNCTION_NAME_LENGTH) {
        throw badRole(role, `${filler} is too long an id for a worker`);
      }
    }
  }
  if (roles.voters && (agent.quorum ?? 0) > roles.voters.length) {
    throw badRole("voters", `${roles.voters.length} voters cannot make the quorum of ${agent.quorum}`);
  }
  return { ...agent, ...roles };
}

function pinGate(registry: Registry, gates: Map<string, ToolGate>, tool: string): void {
  const gate = gateOf(registry, tool);
  if (!gate) return;
  const { effect, approval, untrusted, rules, preview, policy, vouches, authority, confidential } = gate;
  gates.set(tool, { effect, approval, untrusted, rules, preview, policy, vouches, authority, confidential });
  if (preview !== undefined) pinGate(registry, gates, preview);
}

export function pin(registry: Registry, rootId: string, roles?: Roles): Pinned {
  const root = registry.agents.get(rootId);
  if (!root) {
    const agent = `${quote(rootId)}${didYouMean(rootId, registry.agents.keys())}`;
    const errors = [{ path: "agent_id", message: "is not in the registry" }];
    throw new Refusal("agent_not_found", `There is no agent ${agent}. GET /v1/agents lists them.`, { errors });
  }
  const agents = new Map([[rootId, roles ? withRoles(registry, rootId, root, roles) : root]]);
  const gates = new Map<string, ToolGate>();
  // A Map's iterator also visits what is added on the way.
  for (const agent of agents.values()) {
    for (const id of subAgentsOf(agent)) {
      const subAgent = registry.agents.get(id);
      if (subAgent && !agents.has(id)) agents.set(id, subAgent);
    }
    for (const tool of ownToolsOf(agent)) pinGate(registry, gates, tool);
  }
  const names = [
    ...[...agents.values()].map((agent) => agent.escalation_path),
    ...[...gates.values()].flatMap(({ rules = [] }) => rules.map(({ ask }) => ask)),
  ];
  const definitions = { rootId, agents, gates, approvers: pinApprovers(registry, names) };
  return { version: digestOf(toStoredPinned(definitions)), ...definitions };
}

function pinApprovers(registry: Registry, names: (string | undefined)[]): Map<string, Approvers> {
  const pinned = new Map<string, Approvers>();
  // An array's iterator also visits what is added on the way.
  for (const name of names) {
    const entry = registry.approvers.get(name ?? "");
    if (name === undefined || !entry || pinned.has(name)) continue;
    pinned.set(name, entry);
    names.push(entry.escalate?.to);
  }
  return pinned;
}

export function toStoredPinned({ rootId, agents, gates, approvers }: Omit<Pinned, "version">): StoredPinned {
  return {
    root: rootId,
    agents: [...agents],
    gates: [...gates],
    approvers: approvers.size > 0 ? [...approvers] : undefined,
  };
}

export function fromStoredPinned(version: string, { root, agents, gates, approvers }: StoredPinned): Pinned {
  return { version, rootId: root, agents: new Map(agents), gates: new Map(gates), approvers: new Map(approvers) };
}
