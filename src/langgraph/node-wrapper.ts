import type { RunnableConfig } from "@langchain/core/runnables";
import { AsyncLocalStorageProviderSingleton } from "@langchain/core/singletons";
import { getConfig, isGraphInterrupt, isParentCommand, START } from "@langchain/langgraph";
import { RunFailure } from "../contract/errors.ts";
import { answered, never } from "../gate/flow.ts";
import { enterNode, leaveNode } from "../gate/node-entry.ts";
import { Slots } from "../gate/slots.ts";
import { detachedTask, type Task } from "../gate/tasks.ts";
import { asGraphCode } from "../gate/ungoverned.ts";
import type { GraphCode } from "../gate/user-code.ts";
import { CALLER_KEY } from "./governed-tool.ts";
import { makeRoomForTask } from "./listener-limits.ts";
import { nodeStartOf } from "./namespaces.ts";
import { inputText } from "./plain-state.ts";

/** What the tasks of one graph, or one Functional API task, have in common. */
export type Surroundings = Pick<GraphCode, "scope" | "gatedNodes" | "graphTool"> &
  Pick<Task, "parent" | "slot" | "isUnsaved" | "isKeptOnRetry">;

type TaskFunction = ((...input: unknown[]) => unknown) & { isInline?: true };
type StartTask = (work: TaskFunction, name: string, input: unknown[], options: unknown) => Promise<unknown>;

function unanswerable({ node }: Task): RunFailure {
  const cause = `The node ${node} calls interrupt() in a subgraph that keeps no checkpoints, where no answer can reach it.`;
  return new RunFailure("graph_invalid", `${cause} Compile the subgraph without \`checkpointer: false\`.`);
}

/** A task that has thrown goes on until its writes arrive, since a retry may yet start it again. An unsaved one has no writes. */
function noteThrow({ scope: { run } }: Surroundings, task: Task, error: unknown): void {
  if (error instanceof Error && isGraphInterrupt(error)) {
    if (task.isUnsaved) run.flow.halt({ kind: "failure", failure: unanswerable(task) });
  } else if (error instanceof Error && isParentCommand(error)) {
    leaveNode(run, task);
  } else {
    task.error = error;
    if (!task.isUnsaved) return;
    // Its other branches may run on. Anything that they started in a try that has ended would never be ended itself.
    run.flow.tasks.supersede(task);
    leaveNode(run, task, { error });
  }
}

/** Has the Functional API tasks that a node starts pass the gate too, each in a slot of its own. */
function withGovernedTasks(config: RunnableConfig, code: GraphCode): RunnableConfig {
  const {
    __pregel_call: start,
    __pregel_scratchpad: scratchpad,
  }: { __pregel_call?: StartTask; __pregel_scratchpad?: object } = config.configurable ?? {};
  if (!start || !scratchpad) return config;
  const { task: parent, scope } = code;
  const governed: StartTask = async (work, name, input, options) => {
    if (parent.isSuperseded) return never();
    const slot = code.slots.take({
      kind: "task",
      name,
      input: inputText(input),
      isOpaque: work.isInline === true || input.some((value) => typeof value === "function"),
    });
    let abandon = () => {};
    // The engine waits for every task that has begun, so one that a retry leaves behind is ended with no result.
    const abandoned = new Promise<void>((resolve) => {
      abandon = () => {
        if (!scope.run.flow.isHalted) scope.run.record("node.dropped", { task: parent.key, slot: slot.slot });
        resolve();
      };
    });
    const surroundings = { ...code, parent, slot, isUnsaved: parent.isUnsaved, isKeptOnRetry: true };
    const inConfig = (own: RunnableConfig) =>
      AsyncLocalStorageProviderSingleton.runWithConfig(own, () => work(...input));
    const wrapped = () => Promise.race([abandoned, runTask(surroundings, { input, config: getConfig() }, inConfig)]);
    parent.onSuperseded.add(abandon);
    Object.assign(scratchpad, { callCounter: slot.slot });
    const result = await start(wrapped, name, input, options).finally(() => parent.onSuperseded.delete(abandon));
    parent.inputs.add(() => ({ text: inputText(result), askedWith: inputText(input) }));
    return parent.isSuperseded ? never() : result;
  };
  return { ...config, configurable: { ...config.configurable, __pregel_call: governed, [CALLER_KEY]: () => code } };
}

/** Runs one try of a node or a Functional API task of a user's graph, if the gate lets it start. */
export async function runTask(
  surroundings: Surroundings,
  { input, config, subgraph }: { input: unknown; config: RunnableConfig; subgraph?: object },
  work: (config: RunnableConfig) => unknown,
): Promise<unknown> {
  const { scope, gatedNodes, graphTool, parent, slot, isUnsaved, isKeptOnRetry } = surroundings;
  const { run } = scope;
  if (parent?.isSuperseded) return never();
  makeRoomForTask(config);
  const start = nodeStartOf(config, run.state, { parent, slot, isUnsaved });
  const isGatedByGraph = gatedNodes === "*" || gatedNodes.includes(start.node);
  // Only the conditional edges that leave START run in its task.
  const task =
    start.node === START
      ? detachedTask({ key: start.key, agentId: scope.id, parent })
      : enterNode(scope, { ...start, isKeptOnRetry, isGatedByGraph });
  if (!task) return never();
  // What an inner task is given comes from the outermost node's own code, which may have read the clock for it.
  if (task.inputs !== parent?.inputs) task.inputs.add(() => ({ text: inputText(input) }));
  // The node may act without asking the gate, so the checkpoint before it must be safe first.
  if (!task.hasEnded) await run.flow.call(task, async () => answered(await run.beforeEffect()));
  const code = { scope, task, slots: new Slots(run, task), gatedNodes, graphTool, subgraph };
  try {
    const result = await asGraphCode(code, () => work(withGovernedTasks(config, code)));
    leaveNode(run, task);
    return result;
  } catch (error) {
    noteThrow(surroundings, task, error);
    throw error;
  }
}
