import { setImmediate } from "node:timers/promises";
import { RunFailure } from "../contract/errors.ts";
import { answered } from "./flow.ts";
import type { AgentScope } from "./governed-run.ts";
import { detachedTask } from "./tasks.ts";

/** Says whether one step may have this many tasks. If it may not, the whole run has failed. */
export function allowsBranches({ run, chain }: AgentScope, count: number): boolean {
  for (const id of chain) {
    const allowed = run.limitsOf(id).max_branches;
    if (allowed === undefined || count <= allowed) continue;
    const message = `A step of the graph would start ${count} branches, and the limit max_branches allows ${allowed}.`;
    const failure = new RunFailure("limit_exceeded", `${message} Give each branch a batch of the work.`, {
      limit: "max_branches",
    });
    run.flow.halt({ kind: "failure", failure });
    return false;
  }
  return true;
}

/** Gives other runs a turn of the event loop. It counts as a call in flight, so the run does not pause meanwhile. */
export function letOthersIn({ run, id }: AgentScope): Promise<void> {
  const task = detachedTask({ key: "", agentId: id, parent: undefined });
  return run.flow.call(task, async () => answered(await setImmediate()));
}
