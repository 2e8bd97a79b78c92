import { setTimeout as sleep } from "node:timers/promises";
import { merge } from "../contract/merge.ts";
import { callbackOfferFor, closeOrTakeCallbacks, takeCallback } from "./callbacks.ts";
import { finishCall, withDoubtIfResent, withSafeCut } from "./endings.ts";
import type { ClearedCall, FetchedFacts } from "./facts.ts";
import { Halted } from "./flow.ts";
import { type AgentScope, outboundHeaders } from "./governed-run.ts";
import { toolContext, toolOf } from "./offer.ts";
import type { Task } from "./tasks.ts";
import { runTool } from "./tool-code.ts";

/** The waits before the second and third send of a call that is safe to send again. */
const RESEND_DELAYS_MS = [100, 500];

export type Sent =
  { is: "finished" | "stopped" | "accepted" } | { is: "cut_off"; cutOff: NonNullable<FetchedFacts["cutOff"]> };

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
  const offer = callbackOfferFor(run, record);
  const callbackUrl = offer && (await offer.open());
  // The callback of an earlier send wins until this one leaves, so it is looked for on both sides of the commit.
  const hadAddress = record.callback !== undefined;
  if (hadAddress && (await takeCallback(run, record))) return { is: "finished" };
  run.flow.throwIfHalted();
  const intent = { call_id: id, tool: name, attempt: record.attempts + 1, callback: offer && (true as const) };
  if (!(await run.commitIntent(scope, intent, isAction))) return { is: "stopped" };
  // Even a read has to be stored first, for the replica that its callback reaches.
  if (offer) await run.recorder.commit();
  if (hadAddress && (await takeCallback(run, record))) return { is: "finished" };
  const signal = isAction ? run.flow.actionSignal : run.flow.harmlessSignal;
  if (signal.aborted) throw new Halted();
  const span = run.spanOf(task).tool({ id, name, arguments: args });
  const startedAt = performance.now();
  const context = merge(toolContext(scope, task, name), { signal, headers: outboundHeaders(run, span) });
  const request = merge(context, {
    callId: id,
    arguments: args,
    fixed,
    invocation: run.invocationFor(scope),
    callbackUrl,
  });
  const outcome = await runTool(run, name, tool, request);
  const { status } = outcome;
  const text = withSafeCut(run.recorder.redactor, outcome.text);
  span.end(status === "succeeded" ? { output: text } : { error: { type: `tool_${status}`, message: text } });
  run.services.metrics.toolCall(
    name,
    outcome.willCallBack ? "accepted" : status,
    (performance.now() - startedAt) / 1000,
  );
  if (offer && outcome.willCallBack) {
    const expires_at = new Date(Date.now() + offer.timeoutMs).toISOString();
    run.record("tool.accepted", { call_id: id, tool: name, expires_at });
    await run.recorder.commit();
    return { is: "accepted" };
  }
  if (status === "cut_off" && signal.aborted) throw new Halted();
  if (status === "cut_off")
    return { is: "cut_off", cutOff: { text: run.recorder.redactor.text(text), sends: sends + 1 } };
  if (record.callback && (await closeOrTakeCallbacks(run, [record]))) return { is: "finished" };
  finishCall(run, record, withDoubtIfResent(record, { ...outcome, status, text }, isAction));
  if (isAction || record.callback) await run.recorder.commit();
  return { is: "finished" };
}
