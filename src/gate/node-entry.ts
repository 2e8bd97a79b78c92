import { messageOf, RunFailure } from "../contract/errors.ts";
import { lastModelCallId } from "../run-log/approvals.ts";
import type { ApprovalDetail } from "../run-log/events.ts";
import { isGranted } from "../run-log/records.ts";
import { Halted } from "./flow.ts";
import { type AgentScope, agentsAbove, type GovernedRun } from "./governed-run.ts";
import { newTask, slotsAround, type Task, waitsWithin } from "./tasks.ts";

export interface NodeStart
  extends Pick<Task, "id" | "key" | "node" | "parent" | "slot" | "isUnsaved" | "isKeptOnRetry"> {
  /** Nodes that run side by side share a step. */
  step: string;
  /** The graph itself asks for approval before the node. */
  isGatedByGraph?: boolean;
  /** Where a reviewer's update of the state would go. */
  at(): ApprovalDetail["at"];
}

function isApproved(scope: AgentScope, task: Task, { isGatedByGraph, at }: NodeStart): boolean {
  const { run } = scope;
  const isRequired = run.plan.approval_requirements?.some((gate) => "node" in gate && gate.node === task.node);
  if (!isRequired && !isGatedByGraph) return true;
  const subject = `node:${task.key}`;
  const approval = run.ledger.approvalAbout(subject)?.approval;
  if (approval && isGranted(approval)) return true;
  const reason = `${isRequired ? "the invocation" : "the graph"} requires approval before the node ${task.node}`;
  const detail = { subject, model_call_id: lastModelCallId(run.ledger, scope.id), at: at(), within: slotsAround(task) };
  run.approvalRequests.set(subject, () => ({ agent_id: scope.id, kind: "node", node: task.node, reason, detail }));
  return false;
}

function supersedeLastTry(run: GovernedRun, key: string): void {
  const lastTry = run.flow.tasks.lastTryOf(key);
  if (!lastTry) return;
  leaveNode(run, lastTry, { error: lastTry.error });
  if (run.flow.isHalted) return;
  run.flow.tasks.supersede(lastTry);
  run.record("node.retried", { task: key });
}

/** Lets a node start, and gives its task. It gives nothing if the node must not run: the run has halted, or must wait. */
export function enterNode(scope: AgentScope, start: NodeStart): Task | undefined {
  const { id, key, node, parent, slot, isUnsaved, isKeptOnRetry, step } = start;
  const { run } = scope;
  supersedeLastTry(run, key);
  if (run.flow.isHalted) return undefined;
  const task = newTask({ id, key, node, parent, slot, isUnsaved, isKeptOnRetry, agentId: scope.id });
  task.isRerun = run.ledger.tasks.get(key) !== undefined;
  run.flow.tasks.start(task);
  try {
    run.enforceLimits(scope, run.ledger.startedSteps.has(step) ? undefined : "max_graph_steps");
  } catch (error) {
    if (error instanceof Halted) return undefined;
    throw error;
  }
  if (!isApproved(scope, task, start)) {
    run.flow.wait(task);
    return undefined;
  }
  if (!task.isRerun) {
    const slotted = scope.definition.graph !== undefined || undefined;
    const detail = {
      step,
      above: agentsAbove(scope.chain),
      slot: slot?.slot,
      unsaved: isUnsaved || undefined,
      slotted,
    };
    run.record("node.started", { agent_id: scope.id, node, task: key, parent: parent?.key }, detail);
  }
  task.span = run.spanOf(parent).node(node);
  return task;
}

/** `isInterrupted` says that the node has stopped at the graph's own `interrupt()`, and will run again. */
export function leaveNode(run: GovernedRun, task: Task, how: { error?: unknown; isInterrupted?: boolean } = {}): void {
  if (task.hasEnded) return;
  // The node gave up on a call that is waiting, by a time-out or a race. Nothing that it went on to do may be kept.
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
