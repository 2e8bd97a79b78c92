import { setMaxListeners } from "node:events";
import type { RunnableConfig } from "@langchain/core/runnables";

// The tasks of a superstep share one abort signal, and nested graphs share the outermost graph's. Each task listens
// while it runs, so Node takes a fan-out for a leak. Room is made task by task: a true pile-up still gets its warning.

const SPARE_LISTENERS = 64;
const LISTENERS_PER_TASK = 4;

const limits = new WeakMap<AbortSignal, number>();

function widen(signal: AbortSignal | undefined): void {
  if (!signal) return;
  const limit = (limits.get(signal) ?? SPARE_LISTENERS) + LISTENERS_PER_TASK;
  limits.set(signal, limit);
  setMaxListeners(limit, signal);
}

export function makeRoomForTask(config: RunnableConfig | undefined): void {
  widen(config?.signal);
  widen(config?.configurable?.__pregel_abort_signals?.externalAbortSignal);
}
