import { hash } from "node:crypto";
import type { RunnableConfig } from "@langchain/core/runnables";
import type { NodeStart } from "../gate/node-entry.ts";
import { type Task, taskKeyOf } from "../gate/tasks.ts";
import type { StateLog } from "../store/state/state-log.ts";

// A checkpoint namespace has `node:id` for each level, joined by `|`. A node's later subgraphs each add a number.

interface NodeMetadata {
  langgraph_node: string;
  langgraph_step: number;
  langgraph_path?: unknown[];
}

function enclosingNs(ns: string): string {
  return ns.slice(0, Math.max(0, ns.lastIndexOf("|")));
}

function keyFrom(text: string): string {
  return taskKeyOf(hash("sha256", text));
}

/** Says which task a config is for, in terms that stay the same when the task runs again. */
export function nodeStartOf(
  config: RunnableConfig,
  state: StateLog,
  where: Pick<Task, "parent" | "slot" | "isUnsaved">,
): NodeStart {
  const {
    langgraph_node: node,
    langgraph_step: step,
    langgraph_path: path,
  } = config.metadata as unknown as NodeMetadata;
  const id: string = config.configurable?.checkpoint_ns ?? "";
  const ns = enclosingNs(id);
  const { parent, slot, isUnsaved } = where;
  // With no checkpoint to fix its id, a task is known by its place in its parent.
  const key = isUnsaved
    ? keyFrom(`${parent?.key}/${JSON.stringify([/\|(\d+)$/.exec(ns)?.[1], node, step, path])}`)
    : taskKeyOf(id);
  // Functional API tasks all share their entrypoint's step, however many it starts, so each counts as a step of its own.
  const isCall = path?.at(-1) === true;
  return {
    parent,
    slot,
    isUnsaved,
    id,
    key,
    node,
    step: `${slot && !isCall ? keyFrom(ns) : taskKeyOf(ns)}/${isCall ? taskKeyOf(id) : step}`,
    at() {
      const checkpoint = isUnsaved ? undefined : state.checkpoints(ns).at(-1);
      return checkpoint && { ns, checkpoint_id: checkpoint.id, task_id: key };
    },
  };
}
