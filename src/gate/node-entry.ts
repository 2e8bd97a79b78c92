import { messageOf, RunFailure } from "../contract/errors.ts";
import { lastModelCallId } from "../run-log/approvals.ts";
import { Halted } from "./flow.ts";
import { type AgentScope, agentsAbove, type GovernedRun } from "./governed-run.ts";
import { enclosingNs, type Task, taskKeyOf, waitsWithin } from "./tasks.ts";

export interface NodeStart {
  ns: string;
  node: string;
  /** Nodes that run side by side share a step. */
  step: number | string;
  /** Set where the graph itself asks for approval before the node. */
  isGatedByGraph?: boolean;
  /** Set inside a subgraph that keeps no checkpoints. */
  place?: string;
}

function isApproved(scope: AgentScope, task: Task, isGatedByGraph: boolean): boolean {
  const { run } = scope;
  const isRequired = run.plan.approval_requirements?.some((gate) => "node" in gate && gate.node === task.node);
  const subject = `node:${task.key}`;
  // A rejection ends the run, so an approval that is on record was granted.
  if (!(isRequired || isGatedByGraph) || run.ledger.approvalAbout(subject)) return true;
  const ns = enclosingNs(task.ns);
  const checkpoint = task.isUnsaved ? undefined : run.state.checkpoints(ns).at(-1);
  run.approvalRequests.set(subject, {
    agent_id: scope.id,
    kind: "node",
    node: task.node,
    reason: `${isRequired ? "the invocation" : "the graph"} requires approval before the node ${task.node}`,
    detail: {
      subject,
      model_call_id: lastModelCallId(run.ledger, scope.id),
      at: checkpoint && { ns, checkpoint_id: checkpoint.id, task_id: task.key },
    },
  });
  return false;
}

/** Lets a node start, and gives its task. Undefined means that it must not run: the run has halted, or it must wait. */
export function enterNode(scope: AgentScope, start: NodeStart): Task | undefined {
  const { ns, node, step, isGatedByGraph = false, place } = start;
  const { run } = scope;
  const earlierTry = run.flow.tasks.get(ns);
  if (earlierTry) leaveNode(run, earlierTry, { error: earlierTry.error });
  if (run.flow.isHalted) return undefined;
  const task = run.flow.tasks.start(ns, node, scope.id, place);
  task.isRetry = earlierTry !== undefined;
  // Only the nodes of an agent's outermost graph are sure to go on from where their last try was.
  const startsAfresh = task.isRetry && task.parent?.agentId === scope.id;
  if (startsAfresh || run.ledger.tasks.hasRunChains(task.key)) task.sentUnderOldKeys = run.ledger.sentBelow(task.key);
  // An earlier try may be long over, if it is a node around this one that is being retried.
  run.replay.prepareRetry(task.key);
  const stepKey = `${taskKeyOf(enclosingNs(ns))}/${step}`;
  try {
    run.enforceLimits(scope, run.ledger.startedSteps.has(stepKey) ? undefined : "max_graph_steps");
  } catch (error) {
    if (error instanceof Halted) return undefined;
    throw error;
  }
  if (!isApproved(scope, task, isGatedByGraph)) {
    run.flow.wait(task);
    return undefined;
  }
  if (run.ledger.tasks.hasStarted(task.key)) {
    task.sentBeforeRerun = new Set(run.ledger.sentBelow(task.key).map(({ id }) => id));
  } else {
    const data = { agent_id: scope.id, node, task: task.key, parent: task.parent?.key };
    run.record("node.started", data, { step: stepKey, above: agentsAbove(scope.chain) });
  }
  task.span = run.spanOf(task.parent).node(node);
  return task;
}

/** `isInterrupted`: it has stopped at the graph's own `interrupt()`, and will run again. */
export function leaveNode(run: GovernedRun, task: Task, how: { error?: unknown; isInterrupted?: boolean } = {}): void {
  if (task.hasEnded) return;
  // It gave up on a call that is waiting, by a time-out or a race. Nothing that it went on to do may be kept.
  if (waitsWithin(task)) run.flow.halt({ kind: "pause" });
  if (run.flow.isHalted) return;
  const { error } = how;
  if (error !== undefined) {
    task.span?.end({
      error: { type: error instanceof RunFailure ? error.code : "graph_error", message: messageOf(error) },
    });
  }
  run.flow.tasks.end(task);
  if (!how.isInterrupted) run.record("node.finished", { task: task.key, failed: error !== undefined || undefined });
  run.flow.review();
}
