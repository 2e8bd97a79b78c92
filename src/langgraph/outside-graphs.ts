import { AsyncLocalStorageProviderSingleton } from "@langchain/core/singletons";
import { outsideUserCode } from "../gate/user-code.ts";

/**
 * LangGraph takes a graph for a subgraph of whichever node is in the async context. That can be another run's: a
 * database socket keeps the context of the node that opened it, and later brings the wake-up for anything.
 */
export function outsideGraphs<Result>(work: () => Result): Result {
  const storage = AsyncLocalStorageProviderSingleton.getInstance();
  // On Node 20 the first `run` slows every promise in the process, so it is spared until a user's graph has needed it.
  return outsideUserCode(() => (storage.getStore() === undefined ? work() : storage.run(undefined, work)));
}
