/** One of the subgraphs and Functional API tasks that a node's code starts. `place` is its turn among its namesakes. */
export type Slot = { slot: number; place: string };

/** One task as the log knows it, over all its tries. */
export interface TaskNode {
  key: string;
  parent: TaskNode | undefined;
  children: TaskNode[];
  /** When it first started, in epoch milliseconds. */
  startedAt: number;
  /** Which of the subgraphs and Functional API tasks that its parent's code started it belongs to. */
  slot?: number;
  /** No checkpoint keeps its result, so it runs again whenever its parent does. */
  isUnsaved: boolean;
  /** Its children have slots. Format 1 knew them only by the order in which they started. */
  isSlotted: boolean;
}

export function subtreeOf(node: TaskNode): TaskNode[] {
  return [node, ...node.children.flatMap(subtreeOf)];
}

/** How a run's tasks nest. */
export class TaskTree {
  readonly #nodes = new Map<string, TaskNode>();
  readonly #dropped = new Set<string>();
  readonly #inputs = new Map<string, string>();
  readonly #asking = new Map<string, Slot[]>();

  get(key: string): TaskNode | undefined {
    return this.#nodes.get(key);
  }

  add(parentKey: string | undefined, fields: Omit<TaskNode, "parent" | "children">): void {
    const parent = this.#nodes.get(parentKey ?? "");
    const node = { parent, children: [], ...fields };
    parent?.children.push(node);
    this.#nodes.set(node.key, node);
  }

  noteQuestion(parentKey: string, slot: Slot): void {
    this.#asking.set(parentKey, [...this.askingSlotsOf(parentKey), slot]);
  }

  /** The task's children in which a node has waited for approval or has called `interrupt()`. */
  askingSlotsOf(parentKey: string): Slot[] {
    return this.#asking.get(parentKey) ?? [];
  }

  noteInput(parentKey: string, turn: number, digest: string): void {
    this.#inputs.set(`${parentKey}/${turn}`, digest);
  }

  inputAt(parentKey: string, turn: number): string | undefined {
    return this.#inputs.get(`${parentKey}/${turn}`);
  }

  drop(parentKey: string, slot: number): void {
    this.#dropped.add(`${parentKey}/${slot}`);
  }

  isDropped(parentKey: string, slot: number): boolean {
    return this.#dropped.has(`${parentKey}/${slot}`);
  }

  /** A result that was built on a call cannot be reused once another task has taken that call for its own. */
  noteMovedCall(fromKey: string, toKey: string): void {
    const kept = new Set<TaskNode>();
    for (let node = this.get(toKey); node; node = node.parent) kept.add(node);
    for (let node = this.get(fromKey); node?.parent && !kept.has(node); node = node.parent) {
      if (node.slot !== undefined && !node.isUnsaved) this.drop(node.parent.key, node.slot);
    }
  }
}
