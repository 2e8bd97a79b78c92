import { RunFailure } from "../contract/errors.ts";
import type { AgentDefinition } from "../definitions/agent.ts";
import type { CompiledGraph } from "./agent-graph.ts";
import { foreignToolsIn } from "./governed-model.ts";
import { foreignToolsError } from "./governed-tool.ts";

/** What `createAgent` was given. */
export interface AgentOptions {
  model?: unknown;
  responseFormat?: unknown;
}

export const BREAKPOINT_HINT = "Call interrupt() in a node, or use interruptBefore on the outermost graph.";

export function withSubgraphs(compiled: CompiledGraph): CompiledGraph[] {
  return [compiled, ...Array.from(compiled.getSubgraphs(undefined, true), ([, subgraph]) => subgraph)];
}

/** A `ToolNode` would run a tool of the file's own as soon as a model named it, bound or not. */
function toolsOf(graphs: CompiledGraph[], options: AgentOptions | undefined): unknown[] {
  const inNodes = graphs
    .flatMap(({ nodes }) => Object.values(nodes))
    .flatMap(({ bound }) => {
      const { tools }: { tools?: unknown } = Object(bound);
      return Array.isArray(tools) ? tools : [];
    });
  const forAnswers = [options?.responseFormat]
    .flat()
    .flatMap((format) => (Object(format) as { tool?: unknown }).tool ?? []);
  return [...inNodes, ...forAnswers];
}

/** Throws `graph_invalid` for whatever can be told, before it runs, to make a graph impossible to govern. */
export function checkGraph(compiled: CompiledGraph, options: AgentOptions | undefined, agent: AgentDefinition): void {
  if (typeof options?.model === "string") {
    const hint = "Pass it the `model` that the graph's factory is given, and name the provider in the registry.";
    throw new RunFailure(
      "graph_invalid",
      `createAgent was given a model by name, ${JSON.stringify(options.model)}, which cannot be governed. ${hint}`,
    );
  }
  const graphs = withSubgraphs(compiled);
  const foreign = [...new Set(foreignToolsIn(toolsOf(graphs, options), agent.graph_tools))];
  if (foreign.length > 0) throw foreignToolsError(foreign);
}

/** Why a run would fail on reaching some part of the graph. Only `validate` asks, since a run may never get there. */
export function findLatentErrors(compiled: CompiledGraph): string[] {
  const stopsUnasked = ({ interruptAfter, interruptBefore }: CompiledGraph, index: number) =>
    interruptAfter?.length || (index > 0 && interruptBefore?.length);
  return withSubgraphs(compiled).some(stopsUnasked)
    ? [`It has a breakpoint that nobody can be asked about. ${BREAKPOINT_HINT}`]
    : [];
}
