import type { Slot } from "../run-log/task-tree.ts";
import type { StepSpan } from "../telemetry/tracing.ts";

const KEY_LENGTH = 12;

type Input = { text: string; askedWith?: string };

/** What the code of one try of an outermost node, and of all that runs within it, has had from outside. */
class Inputs {
  /** When the try began, in epoch milliseconds. */
  readonly startedAt = Date.now();
  readonly #pending: (() => Input)[] = [];
  readonly #inputs: Input[] = [];

  /** The input is turned into text only if a time has to be looked for, which is rare. */
  add(read: () => Input): void {
    this.#pending.push(read);
  }

  /** An answer that only echoes a time from its own question does not make that time an input. */
  holdsTime(time: string): boolean {
    for (const read of this.#pending.splice(0)) this.#inputs.push(read());
    return this.#inputs.some(({ text, askedWith }) => text.includes(time) && !askedWith?.includes(time));
  }
}

/** One try of one node, or of one Functional API task. */
export interface Task {
  /** LangGraph's id for it. */
  id: string;
  /** This stays the same after a pause or a crash, so records are filed under it. */
  key: string;
  node: string;
  agentId: string;
  parent: Task | undefined;
  children: Set<Task>;
  inputs: Inputs;
  /** This is there if its parent's own code started it, or started its subgraph. */
  slot?: Slot;
  /** The task is in a subgraph that keeps no checkpoints. */
  isUnsaved?: boolean;
  /** If it has finished, a retry of its parent does not run it again. That can hold within an unsaved subgraph too. */
  isKeptOnRetry?: boolean;
  /** The log shows an earlier try of it. */
  isRerun: boolean;
  /** The subgraphs and Functional API tasks that its code has started. */
  slots: Set<number>;
  /** This try has failed, or a later try has begun. Its code may run on, but makes no more calls. */
  isSuperseded: boolean;
  onSuperseded: Set<() => void>;
  span?: StepSpan;
  /** The span of the sub-agent that it is running. */
  innerSpan?: StepSpan;
  waitingCalls: number;
  hasEnded: boolean;
  error?: unknown;
}

export function taskKeyOf(taskId: string): string {
  return taskId.slice(-KEY_LENGTH);
}

export function newTask(
  fields: Pick<Task, "id" | "key" | "node" | "agentId" | "parent" | "slot" | "isUnsaved" | "isKeptOnRetry">,
): Task {
  const { id, key, node, agentId, parent, slot, isUnsaved, isKeptOnRetry } = fields;
  return {
    id,
    key,
    node,
    agentId,
    parent,
    slot,
    isUnsaved,
    isKeptOnRetry,
    children: new Set(),
    inputs: parent?.agentId === agentId ? parent.inputs : new Inputs(),
    isRerun: false,
    slots: new Set(),
    isSuperseded: false,
    onSuperseded: new Set(),
    waitingCalls: 0,
    hasEnded: false,
  };
}

/** Stands in for a task where a graph's code runs outside any node. Whatever it called before is on record. */
export function detachedTask(fields: Pick<Task, "key" | "agentId" | "parent">): Task {
  return { ...newTask({ ...fields, id: fields.key, node: "" }), isRerun: true, hasEnded: true };
}

/** The task and those around it, innermost first, as far as they are the same agent's. */
export function ancestryOf(task: Task): Task[] {
  return task.parent?.agentId === task.agentId ? [task, ...ancestryOf(task.parent)] : [task];
}

export function slotsAround(task: Task): (Slot & { task: string })[] {
  return ancestryOf(task).flatMap(({ slot, parent }) => (slot && parent ? [{ ...slot, task: parent.key }] : []));
}

export function waitsWithin(task: Task): boolean {
  return task.waitingCalls > 0 || [...task.children].some(waitsWithin);
}

/** The tasks that this process has started for a run. */
export class Tasks {
  readonly #running = new Map<string, Task>();
  readonly #lastTries = new Map<string, Task>();
  readonly #everStarted = new Map<Task, Task[]>();

  running(taskId: string): Task | undefined {
    return this.#running.get(taskKeyOf(taskId));
  }

  lastTryOf(key: string): Task | undefined {
    return this.#lastTries.get(key);
  }

  start(task: Task): void {
    task.parent?.children.add(task);
    if (task.parent) this.#everStarted.get(task.parent)?.push(task);
    this.#everStarted.set(task, []);
    this.#running.set(taskKeyOf(task.id), task);
    this.#lastTries.set(task.key, task);
  }

  /** Ends the task with whatever is still running inside it. */
  end(task: Task): void {
    for (const child of task.children) this.end(child);
    task.hasEnded = true;
    task.parent?.children.delete(task);
    task.innerSpan?.end();
    task.span?.end();
    this.#running.delete(taskKeyOf(task.id));
  }

  endAll(): void {
    for (const task of this.#running.values()) this.end(task);
  }

  supersede(task: Task): void {
    if (task.isSuperseded) return;
    task.isSuperseded = true;
    for (const listener of task.onSuperseded) listener();
    for (const child of this.#everStarted.get(task) ?? []) this.supersede(child);
  }

  /** Whether no task can get any further by itself. */
  areAllWaiting(): boolean {
    return [...this.#running.values()].every((task) => task.waitingCalls > 0 || task.children.size > 0);
  }
}
