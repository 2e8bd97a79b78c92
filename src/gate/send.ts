import { setTimeout as sleep } from "node:timers/promises";
import { withDoubt } from "./decide.ts";
import { finishCall, withSafeCut } from "./endings.ts";
import type { ClearedCall, FetchedFacts } from "./facts.ts";
import { Halted } from "./flow.ts";
import { type AgentScope, outboundHeaders } from "./governed-run.ts";
import { toolContext, toolOf } from "./offer.ts";
import type { Task } from "./tasks.ts";
import { asToolCode } from "./user-code.ts";

/** The waits before the second and third send of a call that is safe to send again. */
const RESEND_DELAYS_MS = [100, 500];

export type Sent = { is: "finished" | "stopped" } | { is: "cut_off"; cutOff: NonNullable<FetchedFacts["cutOff"]> };

/** Stores the intent, sends the call, and stores how it ended, in that order. */
export async function send(
  scope: AgentScope,
  task: Task,
  call: ClearedCall,
  how: { isAction: boolean; sends: number },
): Promise<Sent> {
  const { run } = scope;
  const { record, args, fixed } = call;
  const { id, tool: name } = record;
  const { isAction, sends } = how;
  const tool = toolOf(scope, name);
  if (!tool) throw new Error(`the tool ${name} was cleared, but does not exist`);
  if (sends > 0) await sleep(RESEND_DELAYS_MS[sends - 1]);
  run.flow.throwIfHalted();
  if (!(await run.commitIntent(scope, { call_id: id, tool: name, attempt: record.attempts + 1 }, isAction)))
    return { is: "stopped" };
  const signal = isAction ? run.flow.actionSignal : run.flow.harmlessSignal;
  if (signal.aborted) throw new Halted();
  const span = run.spanOf(task).tool({ id, name, arguments: args });
  const startedAt = performance.now();
  const context = { ...toolContext(scope, task, name), signal, headers: outboundHeaders(run, span) };
  const request = { ...context, callId: id, arguments: args, fixed, invocation: run.invocationFor(scope) };
  const outcome = await asToolCode(run.services.http, context, () => tool.run(request));
  const { status } = outcome;
  const text = withSafeCut(run.recorder.redactor, outcome.text);
  span.end(status === "succeeded" ? { output: text } : { error: { type: `tool_${status}`, message: text } });
  run.services.metrics.toolCall(name, status, (performance.now() - startedAt) / 1000);
  if (status === "cut_off" && signal.aborted) throw new Halted();
  if (status === "cut_off")
    return { is: "cut_off", cutOff: { text: run.recorder.redactor.text(text), sends: sends + 1 } };
  const isInDoubt = status === "failed" && isAction && record.attempts > 1;
  finishCall(run, record, isInDoubt ? { status: "unknown", text: withDoubt(text) } : { ...outcome, status, text });
  if (isAction) await run.recorder.commit();
  return { is: "finished" };
}
