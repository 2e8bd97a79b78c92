import { BaseCallbackHandler } from "@langchain/core/callbacks/base";
import { isGraphInterrupt, isParentCommand, START } from "@langchain/langgraph";
import { RunFailure } from "../contract/errors.ts";
import { never } from "../gate/flow.ts";
import type { AgentScope } from "../gate/governed-run.ts";
import { enterNode, leaveNode } from "../gate/node-entry.ts";
import { enclosingNs, type Task, taskKeyOf } from "../gate/tasks.ts";

interface NodeMetadata {
  langgraph_node?: string;
  langgraph_step?: number;
  langgraph_checkpoint_ns?: string;
  langgraph_path?: unknown[];
}

/** Which of its parent's subgraphs a task is in, and where in that. */
function placeOf(ns: string, { langgraph_node, langgraph_step, langgraph_path }: NodeMetadata): string {
  const subgraph = /\|(\d+)$/.exec(enclosingNs(ns))?.[1];
  return JSON.stringify([subgraph, langgraph_node, langgraph_step, langgraph_path]);
}

function unanswerable({ node }: Task): RunFailure {
  const cause = `The node ${node} calls interrupt() in a subgraph that keeps no checkpoints, where no answer can reach it.`;
  return new RunFailure("graph_invalid", `${cause} Compile the subgraph without \`checkpointer: false\`.`);
}

/** Puts every node of a user's graph, of its subgraphs and of its Functional API tasks through the gate. */
export class NodeWatcher extends BaseCallbackHandler {
  readonly name = "synedrix_node_watcher";
  readonly #scope: AgentScope;
  readonly #gatedNodes: readonly string[] | "*";
  readonly #tasks = new Map<string, Task>();
  /** By LangChain's run id, the try that each runnable is part of. A namespace is the same for every try. */
  readonly #owners = new Map<string | undefined, Task>();
  readonly #lastTries = new Map<string, Task>();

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

  ownerOf(runId: string | undefined): Task | undefined {
    return this.#owners.get(runId);
  }

  override async handleChainStart(...call: unknown[]): Promise<void> {
    const [, , runId, parentRunId, tags = [], metadata = {}] = call as [
      unknown,
      unknown,
      string,
      string?,
      string[]?,
      NodeMetadata?,
    ];
    const { langgraph_node: node, langgraph_checkpoint_ns: ns, langgraph_step = 0, langgraph_path } = metadata;
    const owner = this.ownerOf(parentRunId);
    if (owner) this.#owners.set(runId, owner);
    if (!tags.some((tag) => tag.startsWith("graph:step:")) || ns === undefined || node === undefined || node === START)
      return;
    const { run } = this.#scope;
    // Functional API tasks all share their entrypoint's step, however many it starts.
    const isCall = langgraph_path?.at(-1) === true;
    // The retry runs the subgraph on. A task is let through, since the engine waits for every task that has begun.
    if (owner?.isSuperseded && !isCall) return never();
    const step = isCall ? taskKeyOf(ns) : langgraph_step;
    const isGatedByGraph = this.#gatedNodes === "*" || this.#gatedNodes.includes(node);
    const place = this.#isUnsaved(ns, isCall) ? placeOf(ns, metadata) : undefined;
    const task = enterNode(this.#scope, { ns, node, step, isGatedByGraph, place });
    if (!task) return never();
    this.#tasks.set(runId, task);
    this.#owners.set(runId, task);
    const lastTry = this.#lastTries.get(task.key);
    if (lastTry) lastTry.isSuperseded = true;
    this.#lastTries.set(task.key, task);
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
    if (!task) return;
    if (error instanceof Error && isGraphInterrupt(error)) {
      if (task.isUnsaved) this.#scope.run.flow.halt({ kind: "failure", failure: unanswerable(task) });
      return;
    }
    if (error instanceof Error && isParentCommand(error)) leaveNode(this.#scope.run, task);
    else task.error = error;
  }

  // A node's id comes from its graph's checkpoint, and a Functional API task's from its caller's id.
  #isUnsaved(ns: string, isCall: boolean): boolean {
    const { flow, state } = this.#scope.run;
    const graphNs = enclosingNs(ns);
    const parent = flow.tasks.around(graphNs);
    if (!parent) return false;
    return parent.isUnsaved === true || (!isCall && !state.hasCheckpoints(graphNs));
  }

  #take(runId: string): Task | undefined {
    const task = this.#tasks.get(runId);
    this.#tasks.delete(runId);
    return task;
  }
}
