import type { Failure } from "../contract/envelope.ts";
import type { RunFailure } from "../contract/errors.ts";
import type { Json } from "../contract/json.ts";
import { closeApproval } from "../run-log/approvals.ts";
import { actionResults, actionStatements } from "../run-log/receipt.ts";
import type { Recorder } from "../run-log/recorder.ts";
import { isAction, listedActions } from "../run-log/records.ts";
import { DatabaseUnavailable } from "../store/database.ts";

export type Ending =
  | { status: "succeeded"; output: Json }
  | { status: "failed"; failure: RunFailure }
  | { status: "cancelled"; by: string | null };

function describe({ ledger }: Recorder, { code, message, limit, retryable }: RunFailure): Failure {
  const hasActed = [...ledger.toolCalls.values()].some((call) => isAction(call) && call.attempts > 0);
  return { code, message, retryable: retryable && !hasActed, ...(limit && { limit }) };
}

/** A run whose state is damaged must still end. Its receipt then covers no results. */
async function readResults(recorder: Recorder): Promise<Map<string, string>> {
  const { journal, ledger } = recorder;
  // An intent reaches the ledger only once it is stored, and decides whether its action failed or is unknown.
  await journal.settled;
  if (!listedActions(ledger).some((call) => call.ending)) return new Map();
  try {
    return actionResults(ledger, await recorder.readState());
  } catch (error) {
    if (error instanceof DatabaseUnavailable) throw error;
    recorder.log.warn({ err: error }, "the run's results cannot be read, so its receipt does not cover them");
    return new Map();
  }
}

/** Ends the run, with its approvals and its receipt, in one commit. */
export async function endRun(recorder: Recorder, ending: Ending): Promise<void> {
  const { status } = ending;
  const results = recorder.signs ? await readResults(recorder) : undefined;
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
    actions: results && actionStatements(recorder.ledger, results, recorder.redactor),
  });
  await recorder.commit({ status });
}
