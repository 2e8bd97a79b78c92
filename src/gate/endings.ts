import { toolPolicyOf } from "../policy/tool-gate.ts";
import type { ToolEnding } from "../run-log/events.ts";
import { type ToolCallRecord, unusedApprovalOf } from "../run-log/records.ts";
import type { GovernedRun } from "./governed-run.ts";
import { vouchesInResult } from "./provenance-facts.ts";
import { shortDigest } from "./wire.ts";

const CUT_MARK = /\n\[cut at \d+ bytes\]/g;

/** A tool cuts a long result before anything is masked, and half a secret would not be recognised afterwards. */
export function withSafeCut(redactor: { beginning(text: string): string }, text: string): string {
  const cutAt = [...text.matchAll(CUT_MARK)].at(-1)?.index;
  return cutAt === undefined ? text : redactor.beginning(text.slice(0, cutAt)) + text.slice(cutAt);
}

/** Records how a call ended. The text is masked first, so no later reader, the model included, sees a secret. */
export function finishCall(
  run: GovernedRun,
  call: ToolCallRecord,
  ending: { status: ToolEnding; text: string; mayHaveActed?: true },
): void {
  const masked = run.recorder.redactor.text(ending.text);
  const { untrusted, confidential, vouches } = toolPolicyOf(run.authority, call.tool);
  // An error's text comes from the same source as a result does. No model sees a preview.
  const isRead = call.attempts > 0 && !call.previewOf;
  const isOwnResult = isRead && ending.status === "succeeded" && unusedApprovalOf(call) === undefined;
  const vouched = isOwnResult ? vouchesInResult(run, call, vouches, masked) : undefined;
  run.record(
    "tool.finished",
    { call_id: call.id, tool: call.tool, status: ending.status },
    {
      result: run.state.putValue(masked),
      digest: call.effect === "read" ? shortDigest(masked) : undefined,
      untrusted: (isRead && untrusted) || undefined,
      confidential: (isRead && confidential) || undefined,
      vouched,
      masked: masked !== ending.text || undefined,
      may_have_acted: ending.mayHaveActed,
    },
  );
}
