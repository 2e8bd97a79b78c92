import { AsyncLocalStorageProviderSingleton } from "@langchain/core/singletons";
import { RunCheckpointer } from "../checkpointer.ts";
import type { AgentScope } from "../governed-run.ts";
import { detachedTask, enclosingNs, type Task } from "../tasks.ts";

interface Configurable {
  checkpoint_ns?: string;
  checkpoint_map?: Record<string, string>;
  __pregel_checkpointer?: unknown;
}

/** The task that a user's code is running in, or the nearest around it that will have the same id the next time. */
export function currentTask({ run, id }: AgentScope): Task {
  const configurable: Configurable = AsyncLocalStorageProviderSingleton.getRunnableConfig()?.configurable ?? {};
  const { checkpoint_map: checkpoints = {}, __pregel_checkpointer: checkpointer } = configurable;
  let ns = configurable.checkpoint_ns ?? "";
  for (let inner = ns; inner !== "" && checkpointer instanceof RunCheckpointer; inner = enclosingNs(inner)) {
    const checkpointId = checkpoints[enclosingNs(inner)];
    if (checkpointId !== undefined && !checkpointer.hasStored(checkpointId)) ns = enclosingNs(inner);
  }
  return run.flow.tasks.around(ns) ?? detachedTask(ns, id);
}
