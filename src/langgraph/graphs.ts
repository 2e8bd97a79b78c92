import { messageOf, RunFailure } from "../contract/errors.ts";
import type { Json } from "../contract/json.ts";
import { merge } from "../contract/merge.ts";
import type { Pattern } from "../contract/vocabulary.ts";
import type { AgentDefinition } from "../definitions/agent.ts";
import type { Registry } from "../definitions/registry.ts";
import type { AgentScope } from "../gate/governed-run.ts";
import type { Task } from "../gate/tasks.ts";
import { importUserModule } from "../tools/import-module.ts";
import { type AgentGraph, type CompiledGraph, commonInput } from "./agent-graph.ts";
import { findLatentErrors } from "./check-graph.ts";
import { runDirectly, type Streaming } from "./direct.ts";
import { hookEngine, langGraphForFiles } from "./engine-hooks.ts";
import { withHint } from "./graph-failure.ts";
import type { GraphFile } from "./graph-file.ts";
import { hookLangChain } from "./langchain-hooks.ts";
import { outsideGraphs } from "./outside-graphs.ts";
import { ownGraph, sketchOwnGraph } from "./own-graph.ts";

export interface PatternGraph {
  graph: CompiledGraph & Streaming<{ output?: Json }>;
  /** Resets what an earlier turn of the thread left in the state. */
  newTurn: object;
}

let areHooksInstalled = false;

/** The hooks cost a little on every node, so a deployment with no graph file goes without them. */
function installHooks(): void {
  if (areHooksInstalled) return;
  areHooksInstalled = true;
  hookEngine();
  hookLangChain();
}

async function loadFile(path: string): Promise<GraphFile> {
  installHooks();
  const file = await importUserModule(path, { "@langchain/langgraph": langGraphForFiles }).catch((error: unknown) => {
    throw new Error(`does not load: ${withHint(messageOf(error))}`);
  });
  if (typeof file.default === "function") return file as unknown as GraphFile;
  throw new Error("must export by default a function `({ model, tools, prompt, store }) => graph`");
}

/** Names one version of an agent's graph file among those that a replica has. */
export function graphKeyOf(id: string, agent: AgentDefinition): string {
  return `graph:${id}@${agent.graph_version}`;
}

export interface GraphSources {
  registry: Registry;
  patterns: Record<Pattern, PatternGraph>;
  /** Runs a file's code outside any run, under the deployment's mode. */
  inMode<Result>(work: () => Result): Result;
}

/** The graphs that this replica can run: the four patterns, and the graph files that it has loaded. */
export class Graphs {
  readonly #registry: Registry;
  readonly #files: ReadonlyMap<string, GraphFile>;
  readonly #sketches = new Map<string, Promise<CompiledGraph>>();

  /** A line for each file that did not load. */
  readonly errors: readonly string[];
  readonly #patterns: GraphSources["patterns"];
  readonly #inMode: GraphSources["inMode"];

  private constructor(
    { registry, patterns, inMode }: GraphSources,
    files: ReadonlyMap<string, GraphFile>,
    errors: string[],
  ) {
    this.#registry = registry;
    this.#patterns = patterns;
    this.#inMode = inMode;
    this.#files = files;
    this.errors = errors;
  }

  /** The files of an `earlier` load are kept, for the runs that started on them. */
  static async load(sources: GraphSources, earlier?: Graphs): Promise<Graphs> {
    const { registry, inMode } = sources;
    const files = new Map(earlier ? earlier.#files : []);
    const errors: string[] = [];
    for (const [id, agent] of registry.agents) {
      const path = registry.graphFiles.get(id);
      try {
        if (path !== undefined) files.set(graphKeyOf(id, agent), await inMode(() => loadFile(path)));
      } catch (error) {
        errors.push(`${registry.origins.get(`agents.${id}`)}: ${agent.graph} ${messageOf(error)}`);
      }
    }
    return new Graphs(sources, files, errors);
  }

  /** A line for each file that did not load, or that a run would fail on. */
  async check(): Promise<string[]> {
    const errors = [...this.errors];
    for (const [id, agent] of this.#registry.agents) {
      if (agent.graph === undefined || !this.canRun(id, agent)) continue;
      const found = await this.sketch(id, agent).then(
        (graph) => findLatentErrors(graph).map((error) => `cannot be governed: ${error}`),
        (error: unknown) => [`does not build: ${withHint(messageOf(error))}`],
      );
      errors.push(...found.map((error) => `${this.#registry.origins.get(`agents.${id}`)}: ${agent.graph} ${error}`));
    }
    return errors;
  }

  get fileKeys(): string[] {
    return [...this.#files.keys()];
  }

  canRun(id: string, agent: AgentDefinition): boolean {
    return agent.graph === undefined || this.#files.has(graphKeyOf(id, agent));
  }

  /** An agent's graph, for its shape alone. Rejects if its file is gone or cannot build it. */
  async sketch(id: string, agent: AgentDefinition): Promise<CompiledGraph> {
    if (agent.graph === undefined) return this.#patterns[agent.execution_pattern].graph;
    const key = graphKeyOf(id, agent);
    const sketch =
      this.#sketches.get(key) ??
      outsideGraphs(() => this.#inMode(() => sketchOwnGraph(this.#fileOf(id, agent), id, agent, this.#registry)));
    this.#sketches.set(key, sketch);
    return sketch;
  }

  async open(scope: AgentScope, parent: Task | undefined): Promise<AgentGraph> {
    const { id, definition } = scope;
    if (definition.graph !== undefined) return ownGraph(this.#fileOf(id, definition), scope, parent);
    const { graph, newTurn } = this.#patterns[definition.execution_pattern];
    return {
      compiled: graph,
      async run(assignment, config) {
        const input = assignment ? merge(commonInput(scope, assignment), { output: null, ...newTurn }) : null;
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
