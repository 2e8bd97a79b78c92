import type { JsonObject } from "../../contract/json.ts";
import type { AgentDetail, AgentSummary } from "../../contract/records.ts";
import { agentOf, type Pinned } from "../../definitions/pinned.ts";
import { toMermaid, topologyOf } from "../../langgraph/inspect.ts";
import { toolsInScope } from "../../policy/scope.ts";
import { type Page, type PageRequest, slicePage } from "../../store/pages.ts";
import { notFound } from "../access.ts";
import type { Runtime } from "../runtime.ts";

function summarise(pinned: Pinned): AgentSummary {
  const { description, execution_pattern } = agentOf(pinned);
  return {
    agent_id: pinned.rootId,
    version: pinned.version,
    description,
    execution_pattern,
    tools: [...toolsInScope(pinned)],
  };
}

export function allAgents({ catalog }: Runtime): AgentSummary[] {
  return [...catalog.registry.agents.keys()].sort().map((id) => summarise(catalog.resolveAgent(id).pinned));
}

export function listAgents(runtime: Runtime, page: PageRequest): Page<AgentSummary> {
  return slicePage(allAgents(runtime), ({ agent_id }) => agent_id, page);
}

async function findVersion(runtime: Runtime, id: string, version: string | undefined): Promise<Pinned> {
  const { catalog, definitions } = runtime;
  const current =
    version === undefined || catalog.registry.agents.has(id) ? catalog.resolveAgent(id).pinned : undefined;
  const pinned = version === undefined || current?.version === version ? current : await definitions.find(version);
  if (pinned?.rootId !== id) throw notFound(`version of ${id} called`, version ?? "");
  return pinned;
}

/** Today's definition, or one that a run has started with. Neither holds a secret: those are in models and tools. */
export async function getAgent(runtime: Runtime, id: string, version: string | undefined): Promise<AgentDetail> {
  const pinned = await findVersion(runtime, id, version);
  const graph = await runtime.catalog.graphs
    .sketch(id, agentOf(pinned))
    .then(topologyOf)
    .catch(() => null);
  const below = [...pinned.agents].filter(([agentId]) => agentId !== id);
  return {
    ...summarise(pinned),
    definition: runtime.redactor.json(agentOf(pinned) as JsonObject),
    sub_agents: runtime.redactor.json(Object.fromEntries(below) as JsonObject),
    gates: [...pinned.gates].map(([tool, gate]) => ({
      tool,
      ...gate,
      available: runtime.catalog.toolbox.get(tool)?.available,
    })),
    topology: graph && toMermaid(graph),
    graph,
  };
}
