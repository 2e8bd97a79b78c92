import { BaseMessage, coerceMessageLikeToMessage } from "@langchain/core/messages";
import type { RunnableConfig } from "@langchain/core/runnables";
import { InMemoryStore, isInterrupted } from "@langchain/langgraph";
import { RunFailure } from "../contract/errors.ts";
import { isJsonObject, type Json } from "../contract/json.ts";
import type { AgentDefinition } from "../definitions/agent.ts";
import { ownToolsOf } from "../definitions/pinned.ts";
import type { Registry } from "../definitions/registry.ts";
import type { AgentScope } from "../gate/governed-run.ts";
import { memoryOf } from "../gate/memory.ts";
import { declaredShape, shapeToOffer } from "../gate/offer.ts";
import { type AgentGraph, type CompiledGraph, commonInput, promptOf } from "./agent-graph.ts";
import { GovernedModel } from "./governed-model.ts";
import { GovernedTool, ungovernedTool } from "./governed-tool.ts";
import type { GraphContext, GraphFile } from "./graph-file.ts";
import { NodeWatcher } from "./node-watcher.ts";
import { prepareNode } from "./node-wrapper.ts";
import { toPlain } from "./plain-state.ts";

interface Built {
  compiled: CompiledGraph;
  invoke(input: unknown, config: object): Promise<unknown>;
}

type Returned = Partial<CompiledGraph & Pick<Built, "invoke"> & { compile(): Returned; graph: Returned }>;

async function build(file: GraphFile, context: GraphContext): Promise<Built> {
  const returned: Returned | undefined = await file.default(context);
  const runnable = typeof returned?.compile === "function" ? returned.compile() : returned;
  // `createAgent` wraps its graph.
  const compiled = runnable?.channels ? runnable : runnable?.graph;
  if (typeof runnable?.invoke !== "function" || !compiled?.channels || !compiled.nodes) {
    const wanted = "a StateGraph, a createAgent or an entrypoint";
    throw new RunFailure("graph_invalid", `The graph file's default export must return ${wanted}.`);
  }
  return { compiled: compiled as CompiledGraph, invoke: runnable.invoke.bind(runnable) };
}

export function withSubgraphs(compiled: CompiledGraph): CompiledGraph[] {
  return [compiled, ...Array.from(compiled.getSubgraphs(undefined, true), ([, subgraph]) => subgraph)];
}

/** A `ToolNode` would run a tool of the file's own as soon as a model named it, bound or not. */
function refuseForeignTools(nodes: { bound?: unknown }[]): void {
  for (const { bound } of nodes) {
    const { tools } = (bound ?? {}) as { tools?: unknown };
    const foreign: { name?: string } | undefined = Array.isArray(tools)
      ? tools.find((tool) => !(tool instanceof GovernedTool))
      : undefined;
    if (foreign) throw ungovernedTool(foreign.name ?? "(unnamed)");
  }
}

function defaultOutput(state: unknown): unknown {
  if (state instanceof BaseMessage) return state.text;
  if (!isJsonObject(state)) return state;
  const { structuredResponse, messages } = state as { structuredResponse?: unknown; messages?: BaseMessage[] };
  const last = Array.isArray(messages) ? messages.at(-1) : undefined;
  return structuredResponse ?? (last === undefined ? state : coerceMessageLikeToMessage(last).text);
}

/** The graph with a model and tools that do nothing, to read its nodes and channels from. */
export async function sketchOwnGraph(
  file: GraphFile,
  agent: AgentDefinition,
  registry: Registry,
): Promise<CompiledGraph> {
  const tools = ownToolsOf(agent).map((name) => new GovernedTool(name, declaredShape(registry, name), undefined));
  const prompt = typeof agent.prompt === "string" ? agent.prompt : "";
  return (await build(file, { model: new GovernedModel(undefined), tools, prompt, store: new InMemoryStore() }))
    .compiled;
}

export async function ownGraph(file: GraphFile, scope: AgentScope): Promise<AgentGraph> {
  const governedTool = async (name: string) =>
    new GovernedTool(name, await shapeToOffer(scope, undefined, name), scope);
  const tools = await Promise.all(ownToolsOf(scope.definition).map(governedTool));
  const store = memoryOf(scope);
  const { compiled, invoke } = await build(file, {
    model: new GovernedModel(scope),
    tools,
    prompt: promptOf(scope),
    store,
  });
  const nodes = withSubgraphs(compiled).flatMap((graph) => Object.values(graph.nodes));
  refuseForeignTools(nodes);
  for (const { bound } of nodes) prepareNode(bound);
  // Whatever it was compiled with, it runs on the run's checkpointer.
  compiled.checkpointer = undefined;
  // Any resume walks past `interruptBefore`, one after a crash too. As an approval of the node, it holds.
  const watcher = new NodeWatcher(scope, compiled.interruptBefore ?? []);
  return {
    compiled,
    async run(assignment, config: RunnableConfig): Promise<Json | undefined> {
      const defaults = assignment && commonInput(scope, assignment);
      const input = defaults && file.toInput ? await file.toInput(defaults.input, defaults) : defaults;
      const state = await invoke(input ?? null, {
        ...config,
        store,
        callbacks: [watcher],
        interruptBefore: [],
        streamMode: "values",
      });
      if (!isInterrupted(state)) return toPlain(await (file.toOutput ?? defaultOutput)(state));
      if (scope.run.approvalRequests.size > 0) return undefined;
      const hint = "Call interrupt() in a node, or use interruptBefore on the outermost graph.";
      throw new RunFailure(
        "graph_invalid",
        `The graph stopped at a breakpoint that nobody can be asked about. ${hint}`,
      );
    },
  };
}
