import { setTimeout as sleep } from "node:timers/promises";
import type { Tool, ToolOutcome } from "../tools/tool.ts";
import { askApproval, type ClearedCall } from "./clearance.ts";
import { finishCall } from "./endings.ts";
import { Halted } from "./flow.ts";
import { type AgentScope, outboundHeaders } from "./governed-run.ts";
import { toolContext } from "./offer.ts";
import type { Task } from "./tasks.ts";
import { effectOf } from "./tool-policy.ts";

/** The waits between the three sends of a call that is safe to send again. */
const RESEND_DELAYS_MS = [100, 500];

async function sendOnce(
  scope: AgentScope,
  task: Task,
  tool: Tool,
  call: ClearedCall,
  isAction: boolean,
): Promise<ToolOutcome> {
  const { run } = scope;
  const { id, tool: name, attempts } = call.record;
  run.flow.throwIfHalted();
  run.record("tool.started", { call_id: id, tool: name, attempt: attempts + 1 });
  await run.beforeEffect(isAction);
  const signal = isAction ? run.flow.actionSignal : run.flow.harmlessSignal;
  if (signal.aborted) throw new Halted();
  const span = run.spanOf(task).tool({ id, name, arguments: call.args });
  const startedAt = performance.now();
  const context = { ...toolContext(scope, task, name), signal, headers: outboundHeaders(run, span) };
  const outcome = await tool.run({ ...context, callId: id, arguments: call.args, fixed: call.fixed });
  const { status, text } = outcome;
  span.end(status === "succeeded" ? { output: text } : { error: { type: `tool_${status}`, message: text } });
  run.services.metrics.toolCall(name, status, (performance.now() - startedAt) / 1000);
  if (status === "cut_off" && signal.aborted) throw new Halted();
  return outcome;
}

/** Stores the intent, sends the call, and stores how it ended, in that order. */
export async function dispatch(scope: AgentScope, task: Task, tool: Tool, call: ClearedCall): Promise<void> {
  const { run } = scope;
  const { record } = call;
  const effect = effectOf(run, record.tool);
  const isAction = effect !== "read";
  let outcome = await sendOnce(scope, task, tool, call, isAction);
  if (outcome.status === "cut_off" && effect === "unsafe") {
    askApproval(
      scope,
      call,
      "unknown_outcome",
      `the call was cut off: ${run.recorder.redactor.text(outcome.text).slice(0, 500)}`,
    );
  }
  for (const delayMs of RESEND_DELAYS_MS) {
    if (outcome.status !== "cut_off") break;
    await sleep(delayMs);
    outcome = await sendOnce(scope, task, tool, call, isAction);
  }
  if (outcome.status === "succeeded") {
    finishCall(scope, record, "succeeded", outcome.text);
  } else if (isAction && record.attempts > 1) {
    // A later refusal says nothing of what the attempt that was cut off has done.
    finishCall(scope, record, "unknown", `${outcome.text}\nAn attempt was cut off, so the outcome is unknown.`);
  } else {
    finishCall(scope, record, "failed", outcome.text);
  }
  if (isAction) await run.recorder.commit();
}
