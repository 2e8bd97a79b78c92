import { RunFailure } from "../contract/errors.ts";
import type { Halt } from "../gate/flow.ts";
import type { GovernedRun } from "../gate/governed-run.ts";
import { isGranted } from "../run-log/records.ts";
import type { ClaimedRun } from "../store/leases.ts";

const MAX_MOVES = 5;
const HINT = "Look in its graph file and module tools for an endless loop or an unbounded use of memory.";

export type Moved = Pick<ClaimedRun, "id" | "moves" | "crashes" | "suspect_crash" | "is_set_aside">;

/** Says why a run that has lost replicas must not simply be run again. */
export function haltAfterCrashes(run: GovernedRun, { moves, suspect_crash, is_set_aside }: Moved): Halt | undefined {
  if (is_set_aside) {
    const cause = "A replica died or hung while it was running this run's own code, so the run is not tried again.";
    return { kind: "failure", failure: new RunFailure("recovery_exhausted", `${cause} ${HINT}`) };
  }
  if (moves > MAX_MOVES) {
    const message = `The run was moved to another replica ${moves} times without getting any further.`;
    return { kind: "failure", failure: new RunFailure("recovery_exhausted", message, { retryable: true }) };
  }
  if (!suspect_crash) return undefined;
  const subject = `crash:${suspect_crash}`;
  const approval = run.ledger.approvalAbout(subject)?.approval;
  if (approval && isGranted(approval)) return undefined;
  const reason =
    `${suspect_crash} replicas have died with this run, the last while it was running the run's own code. ` +
    "Approve if something else killed them, and the run goes on. Reject if its graph file or a module tool may be " +
    "the cause, as by using up the memory, and the run fails";
  run.recorder.journal.requireFormat2();
  const request = { agent_id: run.pinned.rootId, kind: "after_crash", reason, detail: { subject } } as const;
  run.approvalRequests.set(subject, () => request);
  return { kind: "pause" };
}
