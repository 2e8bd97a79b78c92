import { hash } from "node:crypto";
import { RunFailure } from "../contract/errors.ts";
import { withoutClockReadings } from "../policy/clock-readings.ts";
import { type Slot, subtreeOf, type TaskNode } from "../run-log/task-tree.ts";
import type { GovernedRun } from "./governed-run.ts";
import type { Task } from "./tasks.ts";

/** A subgraph or Functional API task that a node's own code starts. */
export interface Child {
  kind: "task" | "subgraph";
  name: string;
  /** Its input, as canonical JSON. */
  input: string;
  /** The child was defined inside the node, or was given a function, so a closure may hide what it works on. */
  isOpaque: boolean;
}

function slotFrom(text: string): number {
  // Zero is the slot of a subgraph that is itself a node.
  return 1 + Number.parseInt(hash("sha256", text).slice(0, 12), 16);
}

/**
 * LangGraph knows such children by the order in which they start, and would hand one another's results if a node that
 * runs again started them in another order. Numbering them by their input makes the order count for nothing.
 */
export class Slots {
  readonly #run: GovernedRun;
  readonly #task: Task;
  readonly #counts = new Map<string, number>();

  constructor(run: GovernedRun, task: Task) {
    this.#run = run;
    this.#task = task;
  }

  take(child: Child): Slot {
    const [run, task] = [this.#run, this.#task];
    const turn = this.nextTurn(child.kind);
    // A node that began under format 1 has its children's results stored by their order.
    const isSlotted = run.ledger.tasks.get(task.key)?.isSlotted !== false;
    const slot = isSlotted ? this.#byInput(child) : { slot: this.#undropped(turn), place: "" };
    task.slots.add(slot.slot);
    run.claims.notify();
    return slot;
  }

  /** LangGraph's own number for the next child of this kind. */
  nextTurn(kind: Child["kind"]): number {
    return this.#next(kind);
  }

  /** A subgraph that remembers its earlier calls can be known only by its turn, so its input must not have changed. */
  takeTurn(name: string, input: string): number {
    const [run, task] = [this.#run, this.#task];
    const [turn, digest] = [this.nextTurn("subgraph"), this.#digestOf(name, input)];
    const before = run.ledger.tasks.inputAt(task.key, turn);
    if (before === undefined) run.record("subgraph.started", { task: task.key, turn }, { input: digest });
    else if (before !== digest) {
      const cause = `The node ${task.node} ran again, and gave another input to a subgraph compiled with \`checkpointer: true\`, whose result would be for the earlier one.`;
      const hint = "Work the input out in an earlier node, or compile the subgraph without that option.";
      run.flow.halt({ kind: "failure", failure: new RunFailure("graph_error", `${cause} ${hint}`) });
    }
    return turn;
  }

  #digestOf(name: string, input: string): string {
    return hash("sha256", `${name} ${withoutClockReadings(input, this.#run.clocksOf(this.#task).now)}`);
  }

  #byInput({ name, input, isOpaque }: Child): Slot {
    const [run, task] = [this.#run, this.#task];
    const content = this.#digestOf(name, input);
    const place = `${hash("sha256", name).slice(0, 8)}/${this.#next(`name ${name}`)}`;
    let slot = this.#undropped(slotFrom(`${content} ${this.#next(content)}`));
    const asking = run.ledger.tasks.askingSlotsOf(task.key);
    const hasAsked = asking.some((other) => other.slot === slot);
    if (isOpaque && !hasAsked && this.#hasMadeCalls(slot)) {
      // Its result may be for other data, so it runs again and its calls are matched one by one.
      run.record("node.dropped", { task: task.key, slot });
      slot = this.#undropped(slot);
    } else if (!hasAsked && this.#tasksIn(slot).length === 0) {
      // A child whose input is never the same twice would ask its question for ever, so its second answer stands.
      const open = new Set(
        asking.filter((other) => other.place === place && !task.slots.has(other.slot)).map((other) => other.slot),
      );
      if (open.size > 1) slot = [...open].at(-1) ?? slot;
    }
    return { slot, place };
  }

  #next(what: string): number {
    const count = this.#counts.get(what) ?? 0;
    this.#counts.set(what, count + 1);
    return count;
  }

  #undropped(first: number): number {
    let slot = first;
    while (this.#run.ledger.tasks.isDropped(this.#task.key, slot)) slot = slotFrom(String(slot));
    return slot;
  }

  #tasksIn(slot: number): TaskNode[] {
    const children = this.#task.isRerun ? this.#run.ledger.tasks.get(this.#task.key)?.children : [];
    return (children ?? []).filter((child) => child.slot === slot).flatMap(subtreeOf);
  }

  #hasMadeCalls(slot: number): boolean {
    const { toolCallsByTask, modelCallsByTask } = this.#run.ledger;
    return this.#tasksIn(slot).some(({ key }) => toolCallsByTask.has(key) || modelCallsByTask.has(key));
  }
}
