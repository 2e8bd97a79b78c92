import { createHmac } from "node:crypto";
import type { Callback } from "../contract/callbacks.ts";
import { Refusal } from "../contract/errors.ts";
import { asText, canonicalJson } from "../contract/json.ts";
import { hasEnded } from "../contract/vocabulary.ts";
import { withSafeCut } from "../gate/endings.ts";
import type { Redactor } from "../policy/redaction.ts";
import { MASK } from "../policy/redaction-spans.ts";
import type { Recorder } from "../run-log/recorder.ts";
import { argumentsOf, statusOf, type ToolCallRecord } from "../run-log/records.ts";
import { type CallbackResult, type CallbackRow, findAddress, storeCallback } from "../store/callbacks.ts";
import { CommitRefused } from "../store/journal.ts";
import { readRun } from "../store/run-rows.ts";
import { cutAt } from "../tools/outcome.ts";
import { contended } from "./contended.ts";
import { openForEvents } from "./open.ts";
import type { Runtime } from "./runtime.ts";
import { settleCallbacks } from "./settle-callbacks.ts";

function resultIn({ status, result }: Callback, token: string, maxBytes: number, redactor: Redactor): CallbackResult {
  const whole = asText(result ?? "") || `The tool called back that it ${status}, with no result.`;
  // The token is masked by name too, since the registry may have lost its last tool that calls back.
  const cut = withSafeCut(redactor, cutAt(whole.replaceAll(token, MASK), maxBytes));
  const text = redactor.text(cut);
  return { status, text, isMasked: text !== cut || whole.includes(token) };
}

function tooLate(why: string): Refusal {
  return new Refusal("callback_closed", `This callback was not taken, because ${why}. Do not send it again.`);
}

function requireOpen(call: ToolCallRecord | undefined): ToolCallRecord {
  if (call?.callback && !call.ending && statusOf(call, false) !== "succeeded") return call;
  throw tooLate("its call has ended without it: by the tool's own answer, a reviewer's decision or its time-out");
}

function announce({ metrics }: Runtime, recorder: Recorder, call: ToolCallRecord, result: CallbackResult): void {
  const { id, tool, callback } = call;
  const { status, text } = result;
  recorder.trace
    .tool({ id, name: tool, arguments: argumentsOf(call) ?? {}, isCallback: true })
    .end(status === "succeeded" ? { output: text } : { error: { type: "tool_failed", message: text } });
  metrics.toolCall(tool, status, (Date.now() - (callback?.sentAt ?? call.time)) / 1000);
  recorder.log.info({ call_id: id, status }, "a tool called back");
}

export async function requireAddress({ store }: Pick<Runtime, "store">, token: string): Promise<CallbackRow> {
  const row = await findAddress(store, token);
  if (row) return row;
  throw new Refusal("not_found", "There is no such callback address. Use the Callback-Url header, whole.");
}

/** Takes the result that a tool sends to its `Callback-Url`. Once this resolves, it is the result of that call. */
export async function receiveCallback(runtime: Runtime, token: string, callback: Callback): Promise<void> {
  const { store } = runtime;
  const digest = createHmac("sha256", token)
    .update(canonicalJson([callback.status, callback.result]))
    .digest("hex");
  const runId = await contended(async () => {
    const row = await requireAddress(runtime, token);
    if (row.digest === digest) return row.run_id;
    if (row.digest !== null)
      throw new Refusal("callback_conflict", "This call has had a different callback already, and that one stands.");
    const run = await readRun(store, row.run_id);
    const recorder = hasEnded(run.status) ? undefined : await openForEvents(runtime, run);
    const call = recorder?.ledger.toolCalls.get(row.call_id);
    // A twin of this callback may have ended the call since the address was read.
    if ((!recorder || call?.ending) && (await findAddress(store, token))?.digest !== null)
      throw new CommitRefused("stale");
    if (!recorder) throw tooLate(`its run has ended without it, as ${run.status}`);
    const open = requireOpen(call);
    const result = resultIn(callback, token, row.max_result_bytes, recorder.redactor);
    if (!(await storeCallback(store, row, run, { digest, result }))) throw new CommitRefused("stale");
    announce(runtime, recorder, open, result);
    return run.id;
  });
  await settleCallbacks(runtime, runId);
}
