import type { RunnableConfig } from "@langchain/core/runnables";
import type { Interrupt } from "@langchain/langgraph";
import {
  type ChannelVersions,
  type Checkpoint,
  type CheckpointMetadata,
  type CheckpointPendingWrite,
  type CheckpointTuple,
  ERROR,
  INTERRUPT,
  type PendingWrite,
  RESUME,
} from "@langchain/langgraph-checkpoint";
import { isJsonObject, type Json } from "../contract/json.ts";
import type { GovernedRun } from "../gate/governed-run.ts";
import { leaveNode } from "../gate/node-entry.ts";
import { slotsAround, type Task, waitsWithin } from "../gate/tasks.ts";
import { lastModelCallId } from "../run-log/approvals.ts";
import { isTurnedDown } from "../run-log/records.ts";
import { surroundingsOf } from "./engine-hooks.ts";
import { toFailure } from "./graph-failure.ts";
import { answerOf } from "./hitl-middleware.ts";
import { JournalCheckpointer, singleThread } from "./journal-checkpointer.ts";
import { toPlain } from "./plain-state.ts";

/** LangGraph applies the writes of this task to the state before it starts any node. */
const NULL_TASK_ID = "00000000-0000-0000-0000-000000000000";
const HAS_ERROR_HANDLER = "__error_source_node__";

/** A run's checkpointer. It keeps nothing once the run has halted, and hands reviewers' decisions to the graph. */
export class RunCheckpointer extends JournalCheckpointer {
  // A `#private` field would fail, because LangGraph may reach a checkpointer through a derived object.
  private readonly run: GovernedRun;

  constructor(run: GovernedRun) {
    super(singleThread(run.recorder.run.id, run.state));
    this.run = run;
  }

  override async getTuple(config: RunnableConfig): Promise<CheckpointTuple | undefined> {
    const tuple = await super.getTuple(config);
    if (!tuple) return undefined;
    return { ...tuple, pendingWrites: this.withDecisions(tuple) };
  }

  override async put(
    config: RunnableConfig,
    checkpoint: Checkpoint,
    metadata: CheckpointMetadata,
    newVersions: ChannelVersions,
  ): Promise<RunnableConfig> {
    if (this.run.flow.isHalted) return config;
    return super.put(config, checkpoint, metadata, newVersions);
  }

  override async putWrites(config: RunnableConfig, writes: PendingWrite[], taskId: string, taskPath?: string) {
    const task = this.run.flow.tasks.running(taskId);
    // A subgraph that a retry has left behind uses the same task ids as the retry's own, and must not end those tasks.
    const isLeftBehind = surroundingsOf(config)?.parent?.isSuperseded;
    if (task && !isLeftBehind) this.noteEnd(task, config, writes, taskId);
    if (!this.run.flow.isHalted) await super.putWrites(config, writes, taskId, taskPath);
  }

  /** A task that is still running when its writes arrive has been interrupted, has failed for good, or has timed out. */
  private noteEnd(task: Task, config: RunnableConfig, writes: PendingWrite[], taskId: string): void {
    const { run } = this;
    const written = new Map(writes);
    for (const { id, value } of (written.get(INTERRUPT) ?? []) as Interrupt[]) {
      const subject = `input:${id ?? task.key}`;
      // Every task around the one that asked reports the same interrupt after it.
      if (run.approvalRequests.has(subject)) continue;
      const { checkpoint_ns: ns = "", checkpoint_id } = config.configurable ?? {};
      const at = { ns, checkpoint_id, task_id: taskId };
      const detail = {
        subject,
        model_call_id: lastModelCallId(run.ledger, task.agentId),
        at,
        within: slotsAround(task),
      };
      const request = {
        agent_id: task.agentId,
        node: task.node,
        value: toPlain(value),
        reason: `the node ${task.node} asks for input`,
        detail,
      };
      run.approvalRequests.set(subject, () => ({ ...request, kind: "input" }));
    }
    const stored = written.get(ERROR);
    const error =
      stored === undefined ? undefined : (task.error ?? new Error(isJsonObject(stored) ? String(stored.message) : ""));
    if (error !== undefined) run.flow.tasks.supersede(task);
    const endsRun = error !== undefined && !task.parent && !written.has(HAS_ERROR_HANDLER) && !waitsWithin(task);
    // Nobody should be asked to approve a call for a run that is bound to fail.
    if (endsRun && run.flow.hasWaitingCalls) run.flow.halt({ kind: "failure", failure: toFailure(error) });
    leaveNode(run, task, { error, isInterrupted: written.has(INTERRUPT) });
  }

  /**
   * Decisions reach the graph as pending writes of the very checkpoint and task that they were asked for. They are
   * worked out from the log each time, so none is given twice or to another node, as a resume value can be.
   */
  private withDecisions({ checkpoint, pendingWrites = [] }: CheckpointTuple): CheckpointPendingWrite[] {
    const updates: CheckpointPendingWrite[] = [];
    const answers = new Map<string, Json[]>();
    for (const { approval, detail } of this.run.ledger.approvals.values()) {
      if (detail.at?.checkpoint_id !== checkpoint.id) continue;
      const value = structuredClone(approval.decided_value);
      if (approval.kind === "input") {
        if (!isTurnedDown(approval))
          answers.set(detail.at.task_id, [
            ...(answers.get(detail.at.task_id) ?? []),
            structuredClone(answerOf(approval)),
          ]);
        continue;
      }
      if (approval.status !== "edited" || !isJsonObject(value)) continue;
      for (const [channel, update] of Object.entries(value)) updates.push([NULL_TASK_ID, channel, update]);
    }
    const kept = pendingWrites.filter(([taskId, channel]) => channel !== RESUME || !answers.has(taskId));
    return [
      ...kept,
      ...updates,
      ...[...answers].map(([taskId, values]): CheckpointPendingWrite => [taskId, RESUME, values]),
    ];
  }
}
