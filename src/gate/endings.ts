import { toolPolicyOf } from "../policy/tool-gate.ts";
import type { ToolEnding } from "../run-log/events.ts";
import { type ToolCallRecord, unusedApprovalOf } from "../run-log/records.ts";
import { withDoubt } from "./decide.ts";
import type { GovernedRun } from "./governed-run.ts";
import { vouchesInResult } from "./provenance-facts.ts";
import { shortDigest } from "./wire.ts";

const CUT_MARK = /\n\[cut at \d+ bytes\]/g;

/** A tool cuts a long result before anything is masked, and half a secret would not be recognised afterwards. */
export function withSafeCut(redactor: { beginning(text: string): string }, text: string): string {
  const cutAt = [...text.matchAll(CUT_MARK)].at(-1)?.index;
  return cutAt === undefined ? text : redactor.beginning(text.slice(0, cutAt)) + text.slice(cutAt);
}

/** What it takes to record a result. A run that no replica is running can have one too. */
export type ResultLog = Pick<GovernedRun, "recorder" | "ledger" | "state" | "earlierTurns" | "record" | "warn"> & {
  authority: Pick<GovernedRun["authority"], "pinned" | "registry">;
};

type Ending = { status: ToolEnding; text: string; mayHaveActed?: true };

/** An action's failure says nothing of what an earlier send of it has done. */
export function withDoubtIfResent(call: ToolCallRecord, ending: Ending, isAction = call.effect !== "read"): Ending {
  const isInDoubt = ending.status === "failed" && isAction && call.attempts > 1;
  return isInDoubt ? { status: "unknown", text: withDoubt(ending.text) } : ending;
}

/** Records how a call ended. The text is masked first, so no later reader, the model included, sees a secret. */
export function finishCall(
  run: ResultLog,
  call: ToolCallRecord,
  ending: Ending & { isCallback?: true; isMasked?: boolean },
): void {
  const masked = run.recorder.redactor.text(ending.text);
  const { untrusted, confidential, vouches } = toolPolicyOf(run.authority, call.tool);
  // An error's text comes from the same source as a result does. No model sees a preview.
  const isRead = call.attempts > 0 && !call.previewOf;
  const isOwnResult = isRead && ending.status === "succeeded" && (ending.isCallback || !unusedApprovalOf(call));
  const vouched = isOwnResult ? vouchesInResult(run, call, vouches, masked) : undefined;
  run.record(
    "tool.finished",
    { call_id: call.id, tool: call.tool, status: ending.status, by_callback: ending.isCallback },
    {
      result: run.state.putValue(masked),
      digest: call.effect === "read" ? shortDigest(masked) : undefined,
      untrusted: (isRead && untrusted) || undefined,
      confidential: (isRead && confidential) || undefined,
      vouched,
      masked: ending.isMasked || masked !== ending.text || undefined,
      may_have_acted: ending.mayHaveActed,
    },
  );
}
