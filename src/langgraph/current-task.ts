import { CallbackManager } from "@langchain/core/callbacks/manager";
import { AsyncLocalStorageProviderSingleton } from "@langchain/core/singletons";
import type { AgentScope } from "../gate/governed-run.ts";
import { detachedTask, type Task } from "../gate/tasks.ts";
import { NodeWatcher } from "./node-watcher.ts";

function watchedTask(callbacks: unknown): Task | undefined {
  if (!(callbacks instanceof CallbackManager)) return undefined;
  return callbacks.handlers.find((handler) => handler instanceof NodeWatcher)?.ownerOf(callbacks.getParentRunId());
}

/** The task that a user's code is running in. Code that has outlived its try still belongs to that try. */
export function currentTask({ run, id }: AgentScope): Task {
  const config = AsyncLocalStorageProviderSingleton.getRunnableConfig();
  const ns: string = config?.configurable?.checkpoint_ns ?? "";
  return watchedTask(config?.callbacks) ?? run.flow.tasks.around(ns) ?? detachedTask(ns, id);
}
