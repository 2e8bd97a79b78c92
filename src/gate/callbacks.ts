import { setTimeout as sleep } from "node:timers/promises";
import { CALLBACKS_PATH } from "../contract/callbacks.ts";
import { closeApproval } from "../run-log/approvals.ts";
import type { ToolCallRecord } from "../run-log/records.ts";
import { closeAddresses, openAddress, readCallbacks, type StoredCallback } from "../store/callbacks.ts";
import { DatabaseUnavailable } from "../store/database.ts";
import { finishCall, type ResultLog, withDoubtIfResent } from "./endings.ts";
import { type Outcome, WAITING } from "./flow.ts";
import type { GovernedRun } from "./governed-run.ts";

// A callback that was answered 200 is its call's result. So whoever ends such a call in another way closes its address
// first, and takes the callback if one has come.

const OUTAGE_RETRY_MS = 200;

export type CallbackOffer = { timeoutMs: number; open(): Promise<string> };

/** How the call may be answered later, if its tool calls back. A preview is always answered at once. */
export function callbackOfferFor(run: GovernedRun, call: ToolCallRecord): CallbackOffer | undefined {
  const { registry, store, publicUrl } = run.services;
  const tool = registry.tools.get(call.tool);
  if (tool?.kind !== "http" || !tool.callback || call.previewOf !== undefined) return undefined;
  const address = { runId: run.recorder.run.id, callId: call.id, maxResultBytes: tool.max_result_bytes };
  return {
    timeoutMs: tool.callback.timeout_ms,
    async open() {
      run.recorder.journal.requireFormat2();
      return `${publicUrl}${CALLBACKS_PATH}/${await openAddress(store, address)}`;
    },
  };
}

/** Ends each call that is still open with its callback, and says whether there was any. The caller commits. */
export function recordCallbacks(run: ResultLog, callbacks: readonly StoredCallback[]): boolean {
  let hasRecorded = false;
  for (const { callId, ...result } of callbacks) {
    const call = run.ledger.toolCalls.get(callId);
    if (!call || call.ending) continue;
    const question = call.approvals.at(-1)?.approval;
    if (question?.status === "pending")
      closeApproval(run.recorder, { ...question, comment: `The tool called back: it ${result.status}.` }, "resolved");
    finishCall(run, call, { ...withDoubtIfResent(call, result), isMasked: result.isMasked, isCallback: true });
    hasRecorded = true;
  }
  return hasRecorded;
}

async function commitCallbacks(run: GovernedRun, callbacks: readonly StoredCallback[]): Promise<boolean> {
  const hasRecorded = recordCallbacks(run, callbacks);
  if (hasRecorded) await run.recorder.commit();
  return hasRecorded;
}

/** Ends the call with its callback if that has come, and says whether it did. */
export async function takeCallback(run: GovernedRun, call: ToolCallRecord): Promise<boolean> {
  return commitCallbacks(run, await readCallbacks(run.services.store, run.recorder.run.id, call.id));
}

/** The same, for calls that are about to end in another way. It outlasts an outage as a commit does, for their results' sake. */
export async function closeOrTakeCallbacks(run: GovernedRun, calls: Iterable<ToolCallRecord>): Promise<boolean> {
  const ids = [...calls].map(({ id }) => id);
  const giveUpAt = Date.now() + run.recorder.journal.retryForMs;
  for (;;) {
    const callbacks = await closeAddresses(run.services.store, run.recorder.run.id, ids).catch((error: unknown) => {
      if (!(error instanceof DatabaseUnavailable) || Date.now() >= giveUpAt) throw error;
    });
    if (callbacks) return commitCallbacks(run, callbacks);
    await sleep(OUTAGE_RETRY_MS, undefined, { ref: false });
  }
}

export function waitForCallback(run: GovernedRun, { id, tool, callback }: ToolCallRecord): Outcome<never> {
  const expires_at = new Date(callback?.expiresAt ?? 0).toISOString();
  run.waits.set(id, { kind: "callback", call_id: id, tool, expires_at });
  return WAITING;
}
