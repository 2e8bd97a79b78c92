import type { GovernedRun } from "../gate/governed-run.ts";
import type { Recorder } from "../run-log/recorder.ts";
import { isAction } from "../run-log/records.ts";
import type { RunWrite } from "../store/epochs.ts";

/** What a replica must remember of a run to tell, later, that the database has gone back. */
export function lastWriteOf({ run, journal, ledger }: Recorder): RunWrite {
  const { id, seq, head } = journal.position;
  // A run whose cancellation is lost would go on to do what it was cancelled for.
  const has_acted =
    ledger.ending?.status === "cancelled" ||
    [...ledger.toolCalls.values()].some((call) => call.attempts > 0 && isAction(call));
  return { id, tenant: run.tenant, invocation_id: run.invocation_id, seq, head, has_acted };
}

/** The time is in the reason, so that an approval given after one loss does not cover the next. */
export function askAboutLostWork(run: GovernedRun, foundAt: Date): void {
  const code = "database_went_back";
  const message =
    `the database was found at ${foundAt.toISOString()} to have lost part of this invocation's record, ` +
    "so an action may have been sent already, or the run cancelled, though nothing here shows it";
  run.recorder.journal.requireFormat2();
  run.lostWork = { code, message };
  run.warn(code, `Every action needs approval, because ${message}.`);
}
