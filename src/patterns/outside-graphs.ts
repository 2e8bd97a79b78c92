import { AsyncLocalStorageProviderSingleton } from "@langchain/core/singletons";

/**
 * LangGraph takes a graph for a subgraph of whichever node is in the async context. That can be another run's: a
 * database socket keeps the context of the node that opened it, and later brings the wake-up for anything.
 */
export function outsideGraphs<Result>(work: () => Result): Result {
  return AsyncLocalStorageProviderSingleton.getInstance().run(undefined, work);
}
