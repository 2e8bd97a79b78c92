import type { Invocation } from "../contract/invocation.ts";
import { canonicalJson } from "../contract/json.ts";
import { type Pinned, pin } from "../definitions/pinned.ts";
import type { Registry } from "../definitions/registry.ts";
import { Graphs, graphKeyOf } from "../langgraph/graphs.ts";
import { createModels } from "../models/create-models.ts";
import type { Models } from "../models/models.ts";
import type { HttpClient } from "../outbound/http.ts";
import type { Prompts } from "../outbound/prompts.ts";
import { boundedCache } from "../policy/bounded-cache.ts";
import { toolsInScope } from "../policy/scope.ts";
import type { Toolbox } from "../tools/tool.ts";
import { openToolbox, type ToolboxParts } from "../tools/toolbox.ts";

const MAX_CACHED_LINEUPS = 1000;

/** An agent with its roles filled, and what follows from that alone. */
export interface ResolvedAgent {
  pinned: Pinned;
  tools: ReadonlySet<string>;
  /** What a replica must offer to run it. */
  needs: string[];
}

/** One load of the registry, ready for use. */
export interface Catalog {
  registry: Registry;
  models: Models;
  toolbox: Toolbox;
  graphs: Graphs;
  offers: string[];
  resolveAgent(agentId: string, roles?: Invocation["agent_roles"]): ResolvedAgent;
}

/** Stand-ins for the outside, for running agents against scripts or records. */
export interface Substitutes {
  models?(registry: Registry): Models;
  toolbox?(parts: ToolboxParts): Promise<Toolbox>;
  prompts?: Prompts;
}

function resolveAgent(pinned: Pinned): ResolvedAgent {
  const graphKeys = [...pinned.agents].flatMap(([id, agent]) => (agent.graph ? [graphKeyOf(id, agent)] : []));
  return { pinned, tools: toolsInScope(pinned), needs: [`agent:${pinned.rootId}`, ...graphKeys] };
}

export async function openCatalog(
  registry: Registry,
  { http, earlier, substitutes = {} }: { http: HttpClient; earlier?: Catalog; substitutes?: Substitutes },
): Promise<Catalog> {
  const graphs = await Graphs.load(registry, earlier?.graphs);
  const models = substitutes.models?.(registry) ?? createModels({ registry, http });
  const toolbox = await (substitutes.toolbox ?? openToolbox)({ registry, http, models });
  const resolvedAgents = boundedCache<ResolvedAgent>(MAX_CACHED_LINEUPS);
  return {
    registry,
    models,
    toolbox,
    graphs,
    offers: [...[...registry.agents.keys()].map((id) => `agent:${id}`), ...graphs.fileKeys],
    resolveAgent: (agentId, roles) =>
      resolvedAgents(canonicalJson([agentId, roles]), () => resolveAgent(pin(registry, agentId, roles))),
  };
}
