import { Runnable, type RunnableConfig } from "@langchain/core/runnables";
import { INTERRUPT } from "@langchain/langgraph";
import { merge } from "../contract/merge.ts";

// The patterns pass their config by hand and have no callbacks. They can do without LangChain's wrappers, whose async
// context, run tree and web streams cost more than the gate does.

/** A function as a node or an edge, with nothing around it. */
export class Direct<Input, Output> extends Runnable<Input, Output> {
  readonly lc_namespace = ["synedrix"];
  readonly #work: (input: Input, config: RunnableConfig) => Output | Promise<Output>;

  constructor(work: (input: Input, config: RunnableConfig) => Output | Promise<Output>) {
    super();
    this.#work = work;
  }

  async invoke(input: Input, config: RunnableConfig = {}): Promise<Output> {
    return this.#work(input, config);
  }
}

interface EngineNode {
  bound: Runnable;
  getWriters(): { func(input: unknown, config: RunnableConfig): unknown }[];
}

/**
 * Has each node call its writers itself, in place of the sequence that the engine builds for every task. That sequence
 * also ends a task whose sibling has failed, so this is only for a graph that runs one task at a time.
 */
export function withBareNodes<Graph extends { nodes: object }>(graph: Graph): Graph {
  for (const node of Object.values(graph.nodes) as EngineNode[]) {
    const writers = node.getWriters();
    const bare = new Direct(async (input, config) => {
      const update = node.bound instanceof Direct ? await node.bound.invoke(input, config) : input;
      for (const writer of writers) await writer.func(update, config);
      return update;
    });
    Object.assign(node, { getNode: () => bare, getWriters: () => writers });
  }
  return graph;
}

export interface Streaming<State> {
  _streamIterator(input: unknown, config: object): AsyncIterable<State>;
}

/** What `invoke` does, less its streams. Gives the last state, or undefined if the graph stopped at an `interrupt()`. */
export async function runDirectly<State extends object>(graph: Streaming<State>, input: unknown, config: object) {
  let last: State | undefined;
  let isInterrupted = false;
  for await (const state of graph._streamIterator(input, merge(config, { streamMode: "values" }))) {
    isInterrupted ||= INTERRUPT in state;
    last = state;
  }
  return isInterrupted ? undefined : last;
}
