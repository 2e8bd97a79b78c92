import type { Failure } from "../contract/envelope.ts";
import type { RunFailure } from "../contract/errors.ts";
import type { Json } from "../contract/json.ts";
import { closeApproval } from "../run-log/approvals.ts";
import type { Recorder } from "../run-log/recorder.ts";
import { isAction } from "../run-log/records.ts";

export type Ending =
  | { status: "succeeded"; output: Json }
  | { status: "failed"; failure: RunFailure }
  | { status: "cancelled"; by: string | null };

function describe({ ledger }: Recorder, { code, message, limit, retryable }: RunFailure): Failure {
  const hasActed = [...ledger.toolCalls.values()].some((call) => isAction(call) && call.attempts > 0);
  return { code, message, retryable: retryable && !hasActed, ...(limit && { limit }) };
}

/** Ends the run, with its approvals, in one commit. */
export async function endRun(recorder: Recorder, ending: Ending): Promise<void> {
  const { status } = ending;
  const failure = ending.status === "failed" ? ending.failure : undefined;
  if (failure?.limit) {
    recorder.record("agent.limit.exceeded", { limit: failure.limit, code: failure.code, message: failure.message });
  }
  for (const approval of recorder.ledger.pendingApprovals()) closeApproval(recorder, approval, "cancelled");
  recorder.record("invocation.ended", {
    status,
    output: ending.status === "succeeded" ? recorder.redactor.json(ending.output) : null,
    failure: failure ? describe(recorder, failure) : null,
    cancelled_by: ending.status === "cancelled" ? (ending.by ?? undefined) : undefined,
  });
  await recorder.commit({ status });
}
