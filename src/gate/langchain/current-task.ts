import { AsyncLocalStorageProviderSingleton } from "@langchain/core/singletons";
import type { AgentScope } from "../governed-run.ts";
import { detachedTask, type Task } from "../tasks.ts";

/** The task that a user's code is running in. */
export function currentTask({ run, id }: AgentScope): Task {
  const ns: string = AsyncLocalStorageProviderSingleton.getRunnableConfig()?.configurable?.checkpoint_ns ?? "";
  return run.flow.tasks.around(ns) ?? detachedTask(ns, id);
}
