import type { JsonObject } from "../contract/json.ts";
import { agentOf } from "../definitions/pinned.ts";
import type { AskReason } from "../policy/rules.ts";
import type { ToolPolicy } from "../policy/tool-gate.ts";
import { isUnsettled, type ToolCallRecord } from "../run-log/records.ts";
import { subtreeOf } from "../run-log/task-tree.ts";
import type { AgentScope } from "./governed-run.ts";
import { matchToolCall } from "./identify.ts";
import { actionDigest, callsLike } from "./repeats.ts";
import { ancestryOf, type Task, taskKeyOf } from "./tasks.ts";

function trustsResults({ run, chain }: AgentScope): boolean {
  return chain.every(
    (id) => agentOf(run.pinned, id).trust_results && run.services.registry.agents.get(id)?.trust_results,
  );
}

function followsUnsettledCall({ run }: AgentScope, record: ToolCallRecord, args: JsonObject): boolean {
  const isOpen = (call: ToolCallRecord) => call !== record && isUnsettled(call, false);
  if (callsLike(run.ledger, record.tool, args, isOpen).length > 0) return true;
  return run.plan.unsettled?.includes(actionDigest(record.tool, args)) === true;
}

/** A node that began under format 1 knows its tasks by their order, so another of them may have made this very call. */
function mayBeReordered({ run }: AgentScope, task: Task, record: ToolCallRecord, args: JsonObject): boolean {
  const outer = ancestryOf(task)
    .slice(1)
    .map(({ key }) => run.ledger.tasks.get(key))
    .findLast((node) => node?.isSlotted === false);
  const calls = (outer ? subtreeOf(outer) : []).flatMap(({ key }) =>
    key === task.key ? [] : (run.ledger.toolCallsByTask.get(key) ?? []),
  );
  const sentBefore = calls.filter(
    ({ tool, attempts, time }) => tool === record.tool && attempts > 0 && time < task.inputs.startedAt,
  );
  return sentBefore.length > 0 && matchToolCall(sentBefore, args, run.clocksOf(task)) !== undefined;
}

/** A person answered the node's question, and a model's reply from before that has since been replaced. */
function hasOutdatedAnswer({ run }: AgentScope, task: Task): boolean {
  const { approvals, modelCallsByTask } = run.ledger;
  const keys = ancestryOf(task).map(({ key }) => key);
  const hasAsked = [...approvals.values()].some(
    ({ approval, detail }) => approval.kind === "input" && keys.includes(taskKeyOf(detail.at?.task_id ?? "")),
  );
  return hasAsked && run.claims.unclaimed(task, modelCallsByTask).some(({ replied }) => replied);
}

/** The reasons to ask about a call that come from its run, and not from its tool's rules. */
export function cautionsFor(
  scope: AgentScope,
  task: Task,
  record: ToolCallRecord,
  args: JsonObject,
  tool: ToolPolicy,
): AskReason[] {
  const { plan, ledger } = scope.run;
  const cautions: AskReason[] = [];
  const add = (code: string, message: string) => cautions.push({ code, message });
  if (plan.approval_requirements?.some((gate) => "tool" in gate && gate.tool === record.tool)) {
    add("required", "the invocation requires approval for this tool");
  }
  if (tool.effect === "read") return cautions;
  if (plan.from !== undefined) add("fork", "a replay or fork needs approval for every action");
  if (ledger.trust.isTainted && tool.asksWhenTainted && !trustsResults(scope))
    add("tainted", "the run has read an untrusted result");
  if (followsUnsettledCall(scope, record, args))
    add("unsettled", "the same call was sent before, and its outcome is unknown");
  if (mayBeReordered(scope, task, record, args))
    add("rerun", "its node is running again, and may have made this call already");
  if (hasOutdatedAnswer(scope, task)) add("rerun", "the model has been asked again since a person answered");
  return cautions;
}
