import { hash } from "node:crypto";
import type { StepSpan } from "../telemetry/tracing.ts";

const KEY_LENGTH = 12;

/** One run of one node, or of one Functional API task. */
export interface Task {
  /** LangGraph's checkpoint namespace: `node:id` for each level, joined by `|`. */
  ns: string;
  /** The same after a pause or a crash, so records are filed under it. */
  key: string;
  /** No checkpoint fixes its id, so its key is made from its place in its parent. */
  isUnsaved?: boolean;
  /** A retry policy is running it again. */
  isRetry?: boolean;
  /** What it sent before from subgraphs and tasks that may now start afresh or in another order, and so get new keys. */
  sentUnderOldKeys?: readonly { tool: string; task: string }[];
  /** The ids of the calls that its subgraphs and tasks had sent when it began to run again. */
  sentBeforeRerun?: ReadonlySet<string>;
  /** It has failed, or a later try has begun. Its code may run on, but makes no more calls. */
  isSuperseded?: boolean;
  node: string;
  agentId: string;
  parent: Task | undefined;
  children: Set<Task>;
  span: StepSpan | undefined;
  /** The span of the sub-agent that it is running. */
  innerSpan?: StepSpan;
  openCalls: number;
  isWaiting: boolean;
  hasEnded: boolean;
  error?: unknown;
}

export function taskKeyOf(taskIdOrNs: string): string {
  return taskIdOrNs.slice(-KEY_LENGTH);
}

export function enclosingNs(ns: string): string {
  return ns.slice(0, Math.max(0, ns.lastIndexOf("|")));
}

export function isWithinRetry(task: Task | undefined): boolean {
  return task !== undefined && (task.isRetry === true || isWithinRetry(task.parent));
}

/** Whether a node around the task, when it ran before, may have sent this very call with other arguments. */
export function mayResendUnderNewKey(task: Task, tool: string): boolean {
  for (let outer = task.parent; outer; outer = outer.parent) {
    if (outer.sentUnderOldKeys?.some((call) => call.tool === tool && call.task !== task.key)) return true;
  }
  return false;
}

/** A node that runs again may start its subgraphs and tasks in another order, which gives them new keys. */
export function wasSentBeforeRerun(task: Task, call: { id: string; task: string }): boolean {
  for (let outer = task.parent; outer?.agentId === task.agentId; outer = outer.parent) {
    if (call.task !== task.key && outer.sentBeforeRerun?.has(call.id)) return true;
  }
  return false;
}

export function waitsWithin(task: Task): boolean {
  return task.isWaiting || [...task.children].some(waitsWithin);
}

/** The tasks that are running now, as a tree. */
export class Tasks {
  readonly #running = new Map<string, Task>();

  get(taskIdOrNs: string): Task | undefined {
    return this.#running.get(taskKeyOf(taskIdOrNs));
  }

  /** The innermost running task that is, or holds, the namespace. */
  around(ns: string): Task | undefined {
    for (let outer = ns; outer !== ""; outer = enclosingNs(outer)) {
      const task = this.get(outer) ?? this.#findByPath(outer);
      if (task) return task;
    }
    return undefined;
  }

  /** `place` is for a task that will have another id the next time. It tells it from its parent's other tasks. */
  start(ns: string, node: string, agentId: string, place?: string): Task {
    const parent = this.around(enclosingNs(ns));
    const task = { ...detachedTask(ns, agentId), node, parent, hasEnded: false };
    if (place !== undefined) {
      task.key = taskKeyOf(hash("sha256", `${parent?.key}/${place}`));
      task.isUnsaved = true;
    }
    parent?.children.add(task);
    this.#running.set(taskKeyOf(ns), task);
    return task;
  }

  /** Ends the task with whatever is still running inside it. */
  end(task: Task): void {
    for (const child of task.children) this.end(child);
    task.hasEnded = true;
    task.parent?.children.delete(task);
    task.innerSpan?.end();
    task.span?.end();
    this.#running.delete(taskKeyOf(task.ns));
  }

  endAll(): void {
    for (const task of this.#running.values()) this.end(task);
  }

  /** Whether no task can get any further by itself. */
  areAllWaiting(): boolean {
    return [...this.#running.values()].every((task) => task.isWaiting || task.children.size > 0);
  }

  // A subgraph compiled with `checkpointer: true` has the task ids taken out of its namespace.
  #findByPath(path: string): Task | undefined {
    if (path.includes(":")) return undefined;
    return [...this.#running.values()].find((task) => task.ns.replace(/:[^|]*/g, "") === path);
  }
}

/** Stands in for a task where a call is made outside any that is running. */
export function detachedTask(ns: string, agentId: string): Task {
  return {
    ns,
    key: taskKeyOf(ns),
    node: "",
    agentId,
    parent: undefined,
    children: new Set(),
    span: undefined,
    openCalls: 0,
    isWaiting: false,
    hasEnded: true,
  };
}
