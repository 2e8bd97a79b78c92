import type { Logger } from "pino";
import type { Ledger } from "../run-log/ledger.ts";
import { listedActions } from "../run-log/records.ts";
import { actionEntry, usageEntries, withNames } from "../run-log/run-index.ts";
import { storeInputs } from "../store/inputs.ts";
import { type JournalEntry, readJournalRows } from "../store/journal-rows.ts";
import { type RunRow, readRuns } from "../store/run-rows.ts";
import type { Store } from "../store/store.ts";
import { type BackfilledRun, storeBackfill, takeUnindexed, type UnindexedCommits } from "../store/unindexed.ts";
import { ledgerOf, openRun } from "./open.ts";
import { weighRun } from "./weigh.ts";

const RUNS_A_BATCH = 100;

function indexRun(run: RunRow, entries: JournalEntry[], ledger: Ledger, unindexed: UnindexedCommits[]): BackfilledRun {
  const parts = unindexed.map(({ after_revision, last_revision }) => {
    const commits = entries.filter(({ revision }) => revision > after_revision && revision <= last_revision);
    const events = commits.flatMap((commit) => commit.events);
    return { last_revision, usage: usageEntries(ledger, run.tenant, events) };
  });
  return {
    id: run.id,
    revision: run.revision,
    parts,
    actions: listedActions(ledger).map((call) => actionEntry(ledger, call)),
    approvals: [...ledger.approvals.values()].map(({ approval: { approval_id, status, requested_at, expires_at } }) =>
      withNames(ledger, { id: approval_id, status, created_at: requested_at, expires_at }),
    ),
  };
}

/** Indexes a batch of the runs that format 1 replicas have written to, and says whether there were any. */
export async function backfillIndexes({ store, log }: { store: Store; log: Logger }): Promise<boolean> {
  const unindexed = await takeUnindexed(store, RUNS_A_BATCH);
  if (unindexed.length === 0) return false;
  const runs = await readRuns(store, [...new Set(unindexed.map(({ run_id }) => run_id))]);
  const kept = runs.filter((run) => !run.erased_at);
  const rows = await readJournalRows(store, kept, { withState: false });
  const errors: unknown[] = [];
  const indexed: BackfilledRun[] = [];
  for (const run of runs) {
    try {
      const entries = run.erased_at ? [] : openRun(store, run, rows.get(run.id) ?? []);
      const ledger = ledgerOf(entries);
      const inputs = entries[0] && run.weight === null && weighRun(ledger.plan);
      if (inputs) await storeInputs(store, run.id, inputs, entries[0]?.events ?? []);
      const ofRun = unindexed.filter(({ run_id }) => run_id === run.id);
      indexed.push(indexRun(run, entries, ledger, ofRun));
    } catch (error) {
      errors.push(error);
    }
  }
  await storeBackfill(store, indexed);
  if (errors.length > 0)
    log.warn({ err: errors[0], runs: errors.length }, "some runs cannot be read, so usage and actions leave them out");
  return true;
}
