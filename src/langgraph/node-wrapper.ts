import type { LangGraphRunnableConfig } from "@langchain/langgraph";
import { never } from "../gate/flow.ts";
import { AGENT_KEY, agentIn } from "./agent-graph.ts";
import { currentTask } from "./current-task.ts";
import { makeRoomForTask } from "./listener-limits.ts";

interface Invocable {
  invoke(input: unknown, config?: LangGraphRunnableConfig): unknown;
}

const prepared = new WeakSet<Invocable>();
const rewoundAt = new WeakMap<object, number>();

/**
 * LangGraph numbers a node's subgraphs and tasks, and counts on through a retry. They would start afresh under new ids
 * and repeat their actions. Counted from zero they go on from where they were, as they do after a pause.
 */
function rewindForRetry(config: LangGraphRunnableConfig | undefined): void {
  const attempt = config?.executionInfo?.nodeAttempt ?? 1;
  const scratchpad: object | undefined = config?.configurable?.__pregel_scratchpad;
  if (attempt === 1 || !scratchpad || rewoundAt.get(scratchpad) === attempt) return;
  rewoundAt.set(scratchpad, attempt);
  Object.assign(scratchpad, { subgraphCounter: 0, callCounter: 0 });
}

/**
 * The node is told when its graph is dropped, and the engine is not: it answers an abort by rejecting a promise that
 * nothing awaits, for each step whose tasks were all cached or already done.
 */
function withDropSignal(config: LangGraphRunnableConfig | undefined): LangGraphRunnableConfig | undefined {
  if (!config?.signal || !config.configurable?.[AGENT_KEY]) return config;
  const own = { ...config, signal: AbortSignal.any([config.signal, agentIn(config).scope.run.flow.graphSignal]) };
  makeRoomForTask(own);
  return own;
}

/** A superseded try starts no more tasks. They would take the numbers of its retry's, and repeat their actions. */
function withTaskGuard(config: LangGraphRunnableConfig | undefined): LangGraphRunnableConfig | undefined {
  const call: ((...args: unknown[]) => unknown) | undefined = config?.configurable?.__pregel_call;
  if (!call || !config?.configurable?.[AGENT_KEY]) return config;
  const { scope } = agentIn(config);
  const guarded = (...args: unknown[]) => (currentTask(scope).isSuperseded ? never() : call(...args));
  return { ...config, configurable: { ...config.configurable, __pregel_call: guarded } };
}

/** Does for a node of a user's graph what needs its config, which no callback is shown. */
export function prepareNode(work: unknown): void {
  const node = work as Invocable | undefined;
  if (!node || prepared.has(node)) return;
  prepared.add(node);
  const invoke = node.invoke.bind(node);
  const isSubgraph = "channels" in node;
  node.invoke = (input, config) => {
    makeRoomForTask(config);
    rewindForRetry(config);
    return invoke(input, isSubgraph ? config : withDropSignal(withTaskGuard(config)));
  };
}
