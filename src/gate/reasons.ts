import type { JsonObject } from "../contract/json.ts";
import { agentOf } from "../definitions/pinned.ts";
import { type CountRule, countOf, isCountRule, reasonFromCall, reasonFromTotal } from "../policy/approval-rules.ts";
import { argumentsOf, statusOf, type ToolCallRecord } from "../run-log/records.ts";
import { addToWindow } from "../store/tallies.ts";
import type { AgentScope } from "./governed-run.ts";
import { callsLike } from "./repeats.ts";
import { isWithinRetry, mayResendUnderNewKey, type Task, wasSentBeforeRerun } from "./tasks.ts";
import { effectOf, rulesOf } from "./tool-policy.ts";

export interface JudgedCall {
  record: ToolCallRecord;
  args: JsonObject;
  fixed: JsonObject;
}

/** The calls before this one count too, in the order they were recorded, so parallel calls cannot slip under. */
function totalInRun({ run }: AgentScope, rule: CountRule, { record, fixed }: JudgedCall): number | string {
  let total = 0;
  for (const call of run.ledger.toolCallsByTool.get(record.tool) ?? []) {
    const count = countOf(rule, { ...argumentsOf(call), ...fixed });
    if (call === record) return typeof count === "number" ? total + count : count;
    if (typeof count === "number") total += count;
  }
  return total;
}

/** Counting the same call again, after an edit, can only raise its part. */
export async function totalInWindow(scope: AgentScope, rule: CountRule, call: JudgedCall): Promise<number | string> {
  const { run } = scope;
  const amount = countOf(rule, { ...call.args, ...call.fixed });
  if (typeof amount === "string") return amount;
  // With the call on record first, a run that recovers counts it under the same id.
  await run.recorder.commit();
  const { tool, id: callId } = call.record;
  return addToWindow(run.services.store, {
    tenant: run.recorder.run.tenant,
    tool,
    callId,
    amount,
    windowMs: rule.window_ms ?? 0,
  });
}

async function reasonsFromRules(scope: AgentScope, call: JudgedCall): Promise<(string | undefined)[]> {
  const reasons: (string | undefined)[] = [];
  for (const rule of rulesOf(scope.run, call.record.tool)) {
    if (isCountRule(rule)) {
      const total =
        rule.window_ms === undefined ? totalInRun(scope, rule, call) : await totalInWindow(scope, rule, call);
      reasons.push(typeof total === "string" ? total : reasonFromTotal(rule, total));
    } else {
      reasons.push(reasonFromCall(rule, { ...call.args, ...call.fixed }));
    }
  }
  return reasons;
}

function reasonsForAction(scope: AgentScope, task: Task, { record, args }: JudgedCall): (string | false)[] {
  const { run, chain } = scope;
  const trusts = (id: string) =>
    agentOf(run.pinned, id).trust_results && run.services.registry.agents.get(id)?.trust_results;
  const isInDoubt = (call: ToolCallRecord) => call !== record && statusOf(call, false) === "unknown";
  const alike = callsLike(scope, record.tool, args);
  // Two tries may be running at once, so a call that is about to be sent counts too.
  const isAhead = (call: ToolCallRecord, index: number) => !call.ending && index < alike.indexOf(record);
  const isFromEarlierTry = (call: ToolCallRecord, index: number) =>
    call.task !== task.key && (call.attempts > 0 || isAhead(call, index));
  const mayBeRepeat =
    run.replay.mayRepeatAction(task.key, record.tool) ||
    mayResendUnderNewKey(task, record.tool) ||
    alike.some((call) => wasSentBeforeRerun(task, call)) ||
    (isWithinRetry(task) && alike.some(isFromEarlierTry));
  return [
    run.plan.from !== undefined && "a replay or fork needs approval for every action",
    run.ledger.tainted && !chain.every(trusts) && "the run has read an untrusted result",
    alike.some(isInDoubt) && "the same call was sent before, and its outcome is unknown",
    mayBeRepeat && "its node is running again, and may have made this call already",
  ];
}

/** Every reason why the call needs a person, or undefined if there is none. */
export async function reasonToAsk(scope: AgentScope, task: Task, call: JudgedCall): Promise<string | undefined> {
  const { run } = scope;
  const { tool } = call.record;
  const isRequired = run.plan.approval_requirements?.some((gate) => "tool" in gate && gate.tool === tool);
  const reasons = [
    ...(await reasonsFromRules(scope, call)),
    isRequired && "the invocation requires approval for this tool",
    ...(effectOf(run, tool) === "read" ? [] : reasonsForAction(scope, task, call)),
  ];
  return reasons.filter(Boolean).join("; ") || undefined;
}
