import { BaseCallbackHandler } from "@langchain/core/callbacks/base";
import { isGraphInterrupt, isParentCommand, START } from "@langchain/langgraph";
import { never } from "../flow.ts";
import type { AgentScope } from "../governed-run.ts";
import { enterNode, leaveNode } from "../nodes.ts";
import { type Task, taskKeyOf } from "../tasks.ts";

interface NodeMetadata {
  langgraph_node?: string;
  langgraph_step?: number;
  langgraph_checkpoint_ns?: string;
  langgraph_path?: unknown[];
}

/** Puts every node of a user's graph, of its subgraphs and of its Functional API tasks through the gate. */
export class NodeWatcher extends BaseCallbackHandler {
  readonly name = "synedrix_node_watcher";
  readonly #scope: AgentScope;
  readonly #gatedNodes: readonly string[] | "*";
  readonly #tasks = new Map<string, Task>();

  /** `gatedNodes` are those that the graph was compiled to interrupt before. */
  constructor(scope: AgentScope, gatedNodes: readonly string[] | "*") {
    super({ _awaitHandler: true, ignoreLLM: true, ignoreAgent: true, ignoreRetriever: true, ignoreCustomEvent: true });
    this.#scope = scope;
    this.#gatedNodes = gatedNodes;
  }

  // LangChain may copy a handler, and its own way of doing so loses private fields.
  override copy(): this {
    return this;
  }

  override async handleChainStart(...call: unknown[]): Promise<void> {
    const [, , runId, , tags = [], metadata = {}] = call as [
      unknown,
      unknown,
      string,
      unknown,
      string[]?,
      NodeMetadata?,
    ];
    const { langgraph_node: node, langgraph_checkpoint_ns: ns, langgraph_step = 0, langgraph_path } = metadata;
    if (!tags.some((tag) => tag.startsWith("graph:step:")) || ns === undefined || node === undefined || node === START)
      return;
    const { run } = this.#scope;
    // Functional API tasks all share their entrypoint's step, however many it starts.
    const step = langgraph_path?.at(-1) === true ? taskKeyOf(ns) : langgraph_step;
    const isGatedByGraph = this.#gatedNodes === "*" || this.#gatedNodes.includes(node);
    const task = enterNode(this.#scope, { ns, node, step, isGatedByGraph });
    if (!task) return never();
    this.#tasks.set(runId, task);
    // The node may act without asking the gate, so the checkpoint before it must be safe first.
    await run.flow.call(task, () => run.beforeEffect(false));
  }

  override handleChainEnd(_outputs: unknown, runId: string): void {
    const task = this.#take(runId);
    if (task) leaveNode(this.#scope.run, task);
  }

  // The task goes on until its writes arrive, since a retry policy may yet start it again.
  override handleChainError(error: unknown, runId: string): void {
    const task = this.#take(runId);
    if (!task || (error instanceof Error && isGraphInterrupt(error))) return;
    if (error instanceof Error && isParentCommand(error)) leaveNode(this.#scope.run, task);
    else task.error = error;
  }

  #take(runId: string): Task | undefined {
    const task = this.#tasks.get(runId);
    this.#tasks.delete(runId);
    return task;
  }
}
