import type { Ledger } from "../run-log/ledger.ts";
import type { ModelCallRecord, ToolCallRecord } from "../run-log/records.ts";
import { subtreeOf } from "../run-log/task-tree.ts";
import { ancestryOf, type Task, type Tasks } from "./tasks.ts";

type CallRecord = ModelCallRecord | ToolCallRecord;

/**
 * LangGraph runs a node again from its top after a pause, a crash or a retry. This knows which of the calls that the
 * node made before have been claimed by the try in hand, and so which are left for a call to be.
 */
export class Claims {
  readonly #ledger: Pick<Ledger, "tasks">;
  readonly #tasks: Pick<Tasks, "lastTryOf">;
  readonly #holders = new Map<string, Task>();
  readonly #watchers = new Set<() => void>();

  constructor(ledger: Pick<Ledger, "tasks">, tasks: Pick<Tasks, "lastTryOf">) {
    this.#ledger = ledger;
    this.#tasks = tasks;
  }

  claim(call: CallRecord, task: Task): void {
    if (task.isSuperseded) return;
    this.#holders.set(call.id, task);
    this.notify();
  }

  /** Says whether the `call_key` was still free in this try of the outermost node. */
  takeKey(task: Task, outermost: Task, key: string): boolean {
    const name = `${outermost.key} ${key}`;
    if (this.#holders.get(name)?.isSuperseded === false) return false;
    this.#holders.set(name, task);
    return true;
  }

  isClaimed(call: CallRecord): boolean {
    const holder = this.#holders.get(call.id);
    if (!holder?.isSuperseded) return holder !== undefined;
    return holder.isUnsaved === true && this.#outlivesRetry(holder);
  }

  /** Within an unsaved subgraph, a retried node's own subgraphs and tasks still go on where they were, and keep their calls. */
  #outlivesRetry(task: Task): boolean {
    const { parent, slot } = task;
    const current = parent && this.#tasks.lastTryOf(parent.key);
    if (!current || this.#tasks.lastTryOf(task.key) !== task) return false;
    if (current === parent) return parent.isSuperseded && this.#outlivesRetry(parent);
    const isResumed =
      task.isKeptOnRetry === true && current.id === parent.id && (!slot || current.slots.has(slot.slot));
    return isResumed && (!current.isSuperseded || this.#outlivesRetry(current));
  }

  /** The unclaimed calls of earlier tries that a call of this task could be, its own first. */
  unclaimed<Call extends CallRecord>(task: Task, byTask: ReadonlyMap<string, Call[]>): Call[] {
    const keys = ancestryOf(task).flatMap((outer) => (outer.isRerun ? [outer.key, ...this.#leftOutBy(outer)] : []));
    return [...new Set(keys)]
      .flatMap((key) => byTask.get(key) ?? [])
      .filter((call) => !call.isStale && !this.isClaimed(call));
  }

  /** Resolves once the condition holds. It is looked at whenever something is claimed. */
  when(condition: () => boolean): Promise<void> {
    return new Promise((resolve) => {
      const watcher = () => {
        if (!condition()) return;
        this.#watchers.delete(watcher);
        resolve();
      };
      this.#watchers.add(watcher);
      watcher();
    });
  }

  notify(): void {
    for (const watcher of this.#watchers) watcher();
  }

  /** A subgraph or task that this try has started again keeps its calls. Those of any other are open to the whole try. */
  #leftOutBy(task: Task): string[] {
    const children = this.#ledger.tasks.get(task.key)?.children ?? [];
    const leftOut = children.filter(
      ({ isUnsaved, slot }) => isUnsaved || (slot !== undefined && !task.slots.has(slot)),
    );
    return leftOut.flatMap(subtreeOf).map(({ key }) => key);
  }
}
