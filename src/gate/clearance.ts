import { asText, type JsonObject } from "../contract/json.ts";
import { isCountRule } from "../policy/approval-rules.ts";
import { describeRejection, lastModelCallId } from "../run-log/approvals.ts";
import type { ToolCallRecord } from "../run-log/records.ts";
import { finishCall } from "./endings.ts";
import { MustWait } from "./flow.ts";
import type { AgentScope } from "./governed-run.ts";
import { type JudgedCall, reasonToAsk, totalInWindow } from "./reasons.ts";
import type { Task } from "./tasks.ts";
import { effectOf, rulesOf } from "./tool-policy.ts";

export interface CheckedCall extends JudgedCall {
  parameters: JsonObject;
  fingerprint(): string;
}

declare const clearedByGate: unique symbol;
/** Sending a call takes one of these, and only `clear` makes them. */
export type ClearedCall = CheckedCall & { readonly [clearedByGate]: true };

export function askApproval(
  scope: AgentScope,
  call: CheckedCall,
  kind: "tool_call" | "unknown_outcome",
  reason: string,
): never {
  const { run } = scope;
  const { record, args, fixed, parameters } = call;
  const subject = `call:${record.id}`;
  const modelCall = run.ledger.askedBy.get(record.alias || record.id);
  run.approvalRequests.set(subject, {
    agent_id: scope.id,
    kind,
    call_id: record.id,
    tool: record.tool,
    arguments: args,
    // These may come from the environment. The fingerprint holds the approval to their real values.
    fixed_arguments: Object.keys(fixed).length > 0 ? (run.recorder.redactor.json(fixed) as JsonObject) : null,
    reason,
    detail: {
      subject,
      model_call_id: modelCall?.id ?? lastModelCallId(run.ledger, scope.id),
      fingerprint: call.fingerprint(),
      parameters,
      attempts: record.attempts,
    },
  });
  throw new MustWait();
}

/** An approval is used up by the attempt that follows it. */
function unusedApproval(record: ToolCallRecord) {
  const last = record.approvals.at(-1);
  return last?.detail.attempts === record.attempts ? last : undefined;
}

/** Ends the call, and says so, if it was decided that nothing is to be sent. That takes neither the tool nor its server. */
export function endAsDecided(scope: AgentScope, record: ToolCallRecord): boolean {
  const approval = unusedApproval(record)?.approval;
  if (!approval || approval.status === "approved" || approval.status === "edited") return false;
  if (approval.status === "resolved") {
    finishCall(scope, record, "succeeded", asText(approval.decided_value));
  } else if (record.attempts === 0) {
    finishCall(scope, record, "rejected", `Error: the call was not run, because ${describeRejection(approval)}`);
  } else {
    const why = `It was not sent again, because ${describeRejection(approval)}`;
    finishCall(scope, record, "unknown", `Error: the call was cut off, and its outcome is unknown. ${why}`);
  }
  return true;
}

async function checkFirstSend(scope: AgentScope, task: Task, call: CheckedCall): Promise<void> {
  const granted = unusedApproval(call.record);
  if (!granted) {
    const reason = await reasonToAsk(scope, task, call);
    if (reason !== undefined) askApproval(scope, call, "tool_call", reason);
    return;
  }
  if (granted.detail.fingerprint !== call.fingerprint()) {
    askApproval(
      scope,
      call,
      "tool_call",
      "the tool's schema or fixed arguments have changed since this call was approved",
    );
  }
  for (const rule of granted.approval.status === "edited" ? rulesOf(scope.run, call.record.tool) : []) {
    if (isCountRule(rule) && rule.window_ms !== undefined) await totalInWindow(scope, rule, call);
  }
}

function checkResend(scope: AgentScope, call: CheckedCall): void {
  const { record } = call;
  const ask = (reason: string) => askApproval(scope, call, "unknown_outcome", reason);
  const last = record.approvals.at(-1);
  const hasChanged = last !== undefined && last.detail.fingerprint !== call.fingerprint();
  if (unusedApproval(record)) {
    if (hasChanged) ask("the tool has changed since sending this call again was approved");
    return;
  }
  const stopped = "the runtime stopped after it had begun to send this call";
  if (record.effect === "unsafe" || effectOf(scope.run, record.tool) === "unsafe") ask(stopped);
  if (hasChanged) ask(`${stopped}, and the tool has changed since it was approved`);
}

/** Clears the call, or ends it as a reviewer decided, or throws `MustWait`. */
export async function clear(scope: AgentScope, task: Task, call: CheckedCall): Promise<ClearedCall | undefined> {
  if (endAsDecided(scope, call.record)) return undefined;
  if (call.record.attempts === 0) await checkFirstSend(scope, task, call);
  else checkResend(scope, call);
  return call as ClearedCall;
}
