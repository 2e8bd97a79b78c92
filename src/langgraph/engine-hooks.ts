import type { Runnable, RunnableConfig } from "@langchain/core/runnables";
import * as langgraph from "@langchain/langgraph";
import { Pregel } from "@langchain/langgraph/pregel";
import { currentUserCode, type GraphCode } from "../gate/user-code.ts";
import { Direct } from "./direct.ts";
import { makeRoomForTask } from "./listener-limits.ts";
import { runTask, type Surroundings } from "./node-wrapper.ts";
import { inputText } from "./plain-state.ts";

// A node's code can build a graph, or call one with a config of its own, where no inspection would find it. So the
// hooks are on the engine's classes, which every graph shares. Outside a graph file's code they change nothing.

/** The value is a function, so that a library which turns a config into JSON does not walk into the run. */
const SURROUNDINGS_KEY = "__synedrix_surroundings";

export function surroundingsOf(config: RunnableConfig): Surroundings | undefined {
  return config.configurable?.[SURROUNDINGS_KEY]?.();
}

interface EngineNode {
  bound: Runnable;
  getNode(): Runnable | undefined;
}

interface Engine {
  nodes: Record<string, EngineNode>;
  checkpointer?: unknown;
  isInline?: true;
  _streamIterator(input: unknown, options?: RunnableConfig): AsyncGenerator<unknown>;
}

function withInvoke(runnable: Runnable, invoke: (input: unknown, config: RunnableConfig) => unknown): Runnable {
  return Object.create(runnable, { invoke: { value: invoke } });
}

function isInNode(): boolean {
  return Boolean(currentUserCode()?.graph?.task.node);
}

/**
 * The node is told when its graph is dropped, and the engine is not: it answers an abort by rejecting a promise that
 * nothing awaits, for each step whose tasks were all cached or already done.
 */
function withDropSignal(bound: Runnable): Runnable {
  return withInvoke(bound, (input, config) => {
    const flow = currentUserCode()?.graph?.scope.run.flow;
    if (!flow || !config.signal) return bound.invoke(input, config);
    const own = { ...config, signal: AbortSignal.any([config.signal, flow.graphSignal]) };
    makeRoomForTask(own);
    return bound.invoke(input, own);
  });
}

function hookNodes(prototype: EngineNode): void {
  const { getNode } = prototype;
  prototype.getNode = function (this: EngineNode) {
    const { bound } = this;
    if (bound instanceof Direct) return getNode.call(this);
    const subgraph = bound instanceof Pregel ? bound : undefined;
    const node = getNode.call(subgraph ? this : Object.create(this, { bound: { value: withDropSignal(bound) } }));
    return (
      node &&
      withInvoke(node, (input, config) => {
        const surroundings = surroundingsOf(config);
        if (!surroundings) return node.invoke(input, config);
        return runTask(surroundings, { input, config, subgraph }, (own) => node.invoke(input, own));
      })
    );
  };
}

/** The number that the engine adds to the subgraph's namespace, and its slot if that is where the number came from. */
function numberOf(
  graph: Engine,
  input: unknown[],
  { slots, subgraph }: GraphCode,
): { counter: number; slot?: Surroundings["slot"] } {
  if (graph === subgraph) return { counter: slots.nextTurn("subgraph") };
  const [name, text] = [Object.keys(graph.nodes).join(), inputText(input)];
  if (graph.checkpointer === true) return { counter: slots.takeTurn(name, text) };
  const slot = slots.take({ kind: "subgraph", name, input: text, isOpaque: graph.isInline === true });
  return { counter: slot.slot, slot };
}

/** What a node tells a subgraph apart from its input. */
function givenIn({ context, configurable = {} }: RunnableConfig & { context?: unknown } = {}): unknown {
  return [
    context,
    Object.fromEntries(Object.entries(configurable).filter(([key]) => !/^(__|checkpoint_|thread_id$)/.test(key))),
  ];
}

function hookGraphs(prototype: Engine): void {
  const { _streamIterator: streamIterator } = prototype;
  prototype._streamIterator = function (this: Engine, input, options) {
    const code = currentUserCode()?.graph;
    if (!code) return streamIterator.call(this, input, options);
    const configurable = { ...options?.configurable };
    const scratchpad: object | undefined = configurable.__pregel_scratchpad;
    const isOutermost = code.task.node === "" && code.subgraph !== undefined;
    const { counter = 0, slot = undefined } = isOutermost ? {} : numberOf(this, [input, givenIn(options)], code);
    // Subgraphs that start side by side must not share one counter.
    if (scratchpad && !isOutermost) configurable.__pregel_scratchpad = { ...scratchpad, subgraphCounter: counter };
    const hasCheckpoints = this.checkpointer !== false && Boolean(configurable.__pregel_checkpointer);
    const isUnsaved = code.task.isUnsaved || !hasCheckpoints;
    const surroundings: Surroundings = {
      ...code,
      parent: isOutermost ? code.task.parent : code.task,
      slot,
      isUnsaved,
      isKeptOnRetry: hasCheckpoints,
    };
    configurable[SURROUNDINGS_KEY] = () => surroundings;
    return streamIterator.call(this, input, { ...options, configurable });
  };
}

function hookCompile(prototype: { compile(...options: never[]): object }): void {
  const { compile } = prototype;
  prototype.compile = function (...options) {
    return Object.assign(compile.apply(this, options), isInNode() && { isInline: true });
  };
}

/** LangGraph as a graph file imports it. Its `task` tells the runtime of a function that is defined inside a node. */
export const langGraphForFiles: object = {
  ...langgraph,
  task: (options: string, work: (...input: unknown[]) => unknown) =>
    langgraph.task(
      options,
      isInNode() ? Object.assign((...input: unknown[]) => work(...input), { isInline: true }) : work,
    ),
};

/** Call it once. */
export function hookEngine(): void {
  const sample = langgraph.entrypoint("sample", () => null) as unknown as Engine;
  hookNodes(Object.getPrototypeOf(sample.nodes.sample));
  hookGraphs(Pregel.prototype as unknown as Engine);
  hookCompile(langgraph.StateGraph.prototype);
}
