import { ConfigurationError } from "../contract/errors.ts";
import type { Invocation } from "../contract/invocation.ts";
import { canonicalJson } from "../contract/json.ts";
import type { Mode } from "../contract/vocabulary.ts";
import { didYouMean, quote } from "../contract/wording.ts";
import type { AgentDefinition } from "../definitions/agent.ts";
import { ownToolsOf, type Pinned, pin } from "../definitions/pinned.ts";
import type { Registry } from "../definitions/registry.ts";
import { asToolCode, guardGlobalFetch } from "../gate/user-code.ts";
import { Graphs, graphKeyOf } from "../langgraph/graphs.ts";
import { createModels } from "../models/create-models.ts";
import type { Models } from "../models/models.ts";
import type { HttpClient } from "../outbound/http.ts";
import type { PolicyServer } from "../outbound/policy-server.ts";
import type { Prompts } from "../outbound/prompts.ts";
import { PATTERN_GRAPHS } from "../patterns/patterns.ts";
import { boundedCache } from "../policy/bounded-cache.ts";
import { declaredMembers } from "../policy/declared-arguments.ts";
import { unknownAuthority } from "../policy/provenance.ts";
import { toolsInScope } from "../policy/scope.ts";
import type { Toolbox } from "../tools/tool.ts";
import { openToolbox, type ToolboxParts } from "../tools/toolbox.ts";
import { callbackToolsIn, requirePublicUrl } from "./callback-tools.ts";

const MAX_CACHED_LINEUPS = 1000;

/** An agent with its roles filled, and what follows from that alone. */
export interface ResolvedAgent {
  pinned: Pinned;
  tools: ReadonlySet<string>;
  /** What a replica must offer to run it. In a rolling upgrade, not every replica does. */
  needs: string[];
}

/** One load of the registry, ready for use. */
export interface Catalog {
  registry: Registry;
  models: Models;
  toolbox: Toolbox;
  graphs: Graphs;
  offers: string[];
  /** The names of the tools that call back. */
  callbackTools: string[];
  substitutes: Substitutes;
  resolveAgent(agentId: string, roles?: Invocation["agent_roles"]): ResolvedAgent;
}

/** Stand-ins for the outside, for running agents against scripts or records. */
export interface Substitutes {
  models?(registry: Registry): Models;
  toolbox?(parts: ToolboxParts): Promise<Toolbox>;
  prompts?: Prompts;
  policyServer?(): PolicyServer | undefined;
}

function toolKeysOf(id: string, agent: AgentDefinition, isWanted: (tool: string) => boolean): string[] {
  return ownToolsOf(agent)
    .filter(isWanted)
    .map((tool) => `tool:${id}:${tool}`);
}

function resolveAgent(pinned: Pinned, isAvailable: (tool: string) => boolean): ResolvedAgent {
  const below = [...pinned.agents].flatMap(([id, agent]) => [
    ...(agent.graph ? [graphKeyOf(id, agent)] : []),
    ...toolKeysOf(id, agent, isAvailable),
  ]);
  return { pinned, tools: toolsInScope(pinned), needs: [`agent:${pinned.rootId}`, ...below] };
}

/** An MCP tool's arguments are known only to its server, so the gate asks about a name that turns out to be wrong. */
async function checkAuthority({ tools, origins }: Registry, toolbox: Toolbox): Promise<void> {
  const context = { mode: "air-gapped" as const, signal: AbortSignal.abort(), headers: {}, onBlocked() {} };
  const errors: string[] = [];
  for (const [name, { authority, kind, parameters: declared, fixed_args }] of tools) {
    const tool = toolbox.get(name);
    const parameters =
      declared ?? (authority && kind !== "mcp" && tool?.available ? (await tool.shape(context)).parameters : undefined);
    if (!authority || !parameters) continue;
    for (const path of unknownAuthority(Object.entries(authority), parameters, Object.keys(fixed_args))) {
      const hint =
        didYouMean(path, declaredMembers(parameters, [parameters]).keys()) || ": declare it under parameters";
      errors.push(
        `${origins.get(`tools.${name}`)}: tools.${name}.authority names ${quote(path)}, which is not an argument of the tool${hint}`,
      );
    }
  }
  if (errors.length > 0) throw new ConfigurationError(errors.join("\n"));
}

export interface CatalogOptions {
  http: HttpClient;
  tokens?: ToolboxParts["tokens"];
  /** The deployment's. It holds for what a user's file does as it loads. */
  mode?: Mode;
  publicUrl?: string;
  earlier?: Catalog;
  substitutes?: Substitutes;
  /** Graph files that do not load are left for the caller to report, with whatever else it finds. */
  keepsGraphErrors?: boolean;
}

export async function openCatalog(registry: Registry, options: CatalogOptions): Promise<Catalog> {
  const { http, tokens, mode = "cloud-connected", earlier, substitutes = {} } = options;
  requirePublicUrl(registry, options.publicUrl);
  guardGlobalFetch();
  const inMode = <Result>(work: () => Result) => asToolCode(http, { mode, onBlocked() {} }, work);
  const graphs = await Graphs.load({ registry, patterns: PATTERN_GRAPHS, inMode }, earlier?.graphs);
  if (graphs.errors.length > 0 && !options.keepsGraphErrors) throw new ConfigurationError(graphs.errors.join("\n"));
  const models = substitutes.models?.(registry) ?? createModels({ registry, http });
  const toolbox = await inMode(() => (substitutes.toolbox ?? openToolbox)({ registry, http, models, tokens }));
  await checkAuthority(registry, toolbox).catch(async (error: unknown) => {
    await toolbox.close();
    throw error;
  });
  const isAvailable = (tool: string) => toolbox.get(tool)?.available !== false;
  const resolvedAgents = boundedCache<ResolvedAgent>(MAX_CACHED_LINEUPS);
  return {
    registry,
    models,
    toolbox,
    graphs,
    substitutes,
    callbackTools: callbackToolsIn(registry),
    offers: [
      ...[...registry.agents].flatMap(([id, agent]) => [`agent:${id}`, ...toolKeysOf(id, agent, isAvailable)]),
      ...graphs.fileKeys,
    ],
    resolveAgent: (agentId, roles) =>
      resolvedAgents(canonicalJson([agentId, roles]), () => resolveAgent(pin(registry, agentId, roles), isAvailable)),
  };
}
