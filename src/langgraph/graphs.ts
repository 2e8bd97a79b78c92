import { ConfigurationError, messageOf, RunFailure } from "../contract/errors.ts";
import type { Json } from "../contract/json.ts";
import type { Pattern } from "../contract/vocabulary.ts";
import type { AgentDefinition } from "../definitions/agent.ts";
import type { Registry } from "../definitions/registry.ts";
import type { AgentScope } from "../gate/governed-run.ts";
import { consensus } from "../patterns/consensus.ts";
import { hierarchical } from "../patterns/hierarchical.ts";
import { iterative } from "../patterns/iterative.ts";
import { reflectAndRevise } from "../patterns/reflect-and-revise.ts";
import { importUserModule } from "../tools/import-module.ts";
import { type AgentGraph, type CompiledGraph, commonInput } from "./agent-graph.ts";
import { runDirectly, type Streaming } from "./direct.ts";
import type { GraphFile } from "./graph-file.ts";
import { outsideGraphs } from "./outside-graphs.ts";
import { ownGraph, sketchOwnGraph } from "./own-graph.ts";

interface BuiltIn {
  graph: CompiledGraph & Streaming<{ output?: Json }>;
  /** Resets what an earlier turn of the thread left in the state. */
  newTurn: object;
}

const BUILT_IN = { iterative, "reflect-and-revise": reflectAndRevise, consensus, hierarchical } as unknown as Record<
  Pattern,
  BuiltIn
>;

/** Names one version of an agent's graph file among those that a replica has. */
export function graphKeyOf(id: string, agent: AgentDefinition): string {
  return `graph:${id}@${agent.graph_version}`;
}

/** The graphs that this replica can run: the four patterns, and the graph files that it has loaded. */
export class Graphs {
  readonly #registry: Registry;
  readonly #files: ReadonlyMap<string, GraphFile>;
  readonly #sketches = new Map<string, Promise<CompiledGraph>>();

  private constructor(registry: Registry, files: ReadonlyMap<string, GraphFile>) {
    this.#registry = registry;
    this.#files = files;
  }

  /** The files of an `earlier` load are kept, for the runs that started on them. */
  static async load(registry: Registry, earlier?: Graphs): Promise<Graphs> {
    const files = new Map(earlier ? earlier.#files : []);
    for (const [id, agent] of registry.agents) {
      const path = registry.graphFiles.get(id);
      if (path === undefined) continue;
      const invalid = (cause: string) =>
        new ConfigurationError(`${registry.origins.get(`agents.${id}`)}: ${agent.graph} ${cause}`);
      const file = await importUserModule(path).catch((error: unknown) => {
        throw invalid(`does not load: ${messageOf(error)}`);
      });
      if (typeof file.default !== "function") {
        throw invalid("must export by default a function `({ model, tools, prompt, store }) => graph`");
      }
      files.set(graphKeyOf(id, agent), file as unknown as GraphFile);
    }
    return new Graphs(registry, files);
  }

  get fileKeys(): string[] {
    return [...this.#files.keys()];
  }

  canRun(id: string, agent: AgentDefinition): boolean {
    return agent.graph === undefined || this.#files.has(graphKeyOf(id, agent));
  }

  /** An agent's graph, for its shape alone. Rejects if its file is gone or cannot build it. */
  async sketch(id: string, agent: AgentDefinition): Promise<CompiledGraph> {
    if (agent.graph === undefined) return BUILT_IN[agent.execution_pattern].graph;
    const key = graphKeyOf(id, agent);
    const sketch =
      this.#sketches.get(key) ?? outsideGraphs(() => sketchOwnGraph(this.#fileOf(id, agent), agent, this.#registry));
    this.#sketches.set(key, sketch);
    return sketch;
  }

  async open(scope: AgentScope): Promise<AgentGraph> {
    const { id, definition } = scope;
    if (definition.graph !== undefined) return ownGraph(this.#fileOf(id, definition), scope);
    const { graph, newTurn } = BUILT_IN[definition.execution_pattern];
    return {
      compiled: graph,
      async run(assignment, config) {
        const input = assignment ? { ...commonInput(scope, assignment), output: null, ...newTurn } : null;
        const state = await runDirectly(graph, input, config);
        return state && (state.output ?? null);
      },
    };
  }

  #fileOf(id: string, agent: AgentDefinition): GraphFile {
    const file = this.#files.get(graphKeyOf(id, agent));
    if (file) return file;
    throw graphChanged(id, agent);
  }
}

export function graphChanged(id: string, agent: AgentDefinition): RunFailure {
  const hint = "Declare the same `graph_version` on a file that can go on from the old one's checkpoints.";
  return new RunFailure(
    "agent_version_changed",
    `${agent.graph}, the graph of ${id}, has changed since the run began. ${hint}`,
  );
}
