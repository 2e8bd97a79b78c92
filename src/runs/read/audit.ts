import { verifyAudit } from "../../contract/audit.ts";
import { chainHash, chainStart, hiddenDigest } from "../../contract/chain.ts";
import { Refusal } from "../../contract/errors.ts";
import type { Audit, AuditExport } from "../../contract/records.ts";
import {
  type JournalEntry,
  type JournalRow,
  linksOf,
  openJournalRow,
  readJournalRows,
} from "../../store/journal-rows.ts";
import type { RunRow } from "../../store/run-rows.ts";
import type { Store } from "../../store/store.ts";
import type { Runtime } from "../runtime.ts";

/** A row that will not open has been tampered with, unless the key is at fault, which no row of its key survives. */
function openAll(store: Store, rows: JournalRow[]): (JournalEntry | undefined)[] {
  let refusal: Refusal | undefined;
  const entries = rows.map((row) => {
    try {
      return openJournalRow(store, row, "");
    } catch (error) {
      if (error instanceof Refusal) refusal = error;
      return undefined;
    }
  });
  if (refusal && entries.every((entry) => !entry)) throw refusal;
  return entries;
}

/** All that is needed to check the run's chain, as the database has it. */
export async function exportAudit({ store }: Runtime, run: RunRow): Promise<AuditExport> {
  const rows = (await readJournalRows(store, [run], { withState: true })).get(run.id) ?? [];
  const entries = openAll(store, rows);
  let hash = chainStart(run.id);
  const events = rows.flatMap((row, rowIndex) => {
    const { salt, state = "", events: opened = [] } = entries[rowIndex] ?? {};
    return linksOf(row).map((link, index, links) => {
      const event = opened[index];
      // The stored hash, where there is one, so that a check compares with what was written.
      hash = index === links.length - 1 ? row.head : chainHash(hash, link);
      const hidden = salt === undefined ? "" : hiddenDigest(salt, event?.detail, index === 0 ? state : "");
      return { ...link, hash, content: event && salt !== undefined ? { salt, data: event.data, hidden } : null };
    });
  });
  return {
    format: "synedrix-audit/1",
    run_id: run.id,
    invocation_id: run.invocation_id,
    head: run.head,
    erased: run.erased_at !== null,
    events,
  };
}

export async function checkAudit(runtime: Runtime, run: RunRow): Promise<Audit> {
  return verifyAudit(await exportAudit(runtime, run));
}
