import { verifyAudit } from "../../contract/audit.ts";
import { chainHash, chainStart, hiddenDigest } from "../../contract/chain.ts";
import { Refusal } from "../../contract/errors.ts";
import type { Audit, AuditExport } from "../../contract/records.ts";
import { hasEnded } from "../../contract/vocabulary.ts";
import { actionResults } from "../../run-log/receipt.ts";
import { keyIdOf } from "../../store/codec.ts";
import { DatabaseUnavailable } from "../../store/database.ts";
import {
  type JournalEntry,
  type JournalRow,
  linksOf,
  openJournalRow,
  readJournalRows,
} from "../../store/journal-rows.ts";
import type { RunRow } from "../../store/run-rows.ts";
import type { Store } from "../../store/store.ts";
import { readHistory } from "../open.ts";
import type { Runtime } from "../runtime.ts";

/** A row that will not open has been tampered with, unless the key is at fault, which no row of its key survives. */
function openAll(store: Store, rows: JournalRow[]): (JournalEntry | undefined)[] {
  const refusals = new Map<string, Refusal>();
  const goodKeys = new Set<string | undefined>();
  const entries = rows.map((row) => {
    const keyId = row.events ? keyIdOf(row.events) : undefined;
    try {
      const entry = openJournalRow(store, row, "");
      goodKeys.add(keyId);
      return entry;
    } catch (error) {
      if (error instanceof Refusal && keyId !== undefined) refusals.set(keyId, error);
      return undefined;
    }
  });
  for (const [keyId, refusal] of refusals) if (!goodKeys.has(keyId)) throw refusal;
  return entries;
}

/** All that is needed to check the run's chain, as the database has it. */
async function readChain({ store }: Runtime, run: RunRow): Promise<AuditExport> {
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

/** The results that the run's last event has digests of. */
async function signedResults(runtime: Runtime, run: RunRow): Promise<AuditExport["results"]> {
  try {
    const { ledger, state } = await readHistory(runtime, run);
    const results = actionResults(ledger, state);
    return ledger.ending?.actions?.flatMap(({ call_id, result_digest }) => {
      const result = result_digest ? results.get(call_id) : undefined;
      return result === undefined ? [] : [{ call_id, result }];
    });
  } catch (error) {
    if (error instanceof DatabaseUnavailable) throw error;
    // A damaged log is exported all the same, so that a check can say where it breaks.
    return undefined;
  }
}

export async function exportAudit(runtime: Runtime, run: RunRow): Promise<AuditExport> {
  const chain = await readChain(runtime, run);
  if (run.receipt === null) return chain;
  return { ...chain, receipt: run.receipt, results: run.erased_at ? undefined : await signedResults(runtime, run) };
}

/** The envelope takes its status from the run's row, which is outside the chain and so is compared with it. */
function agreesWithLog({ status }: RunRow, { events }: AuditExport): boolean {
  const end = events.findLast(({ type }) => type === "invocation.ended");
  if (!end) return !hasEnded(status);
  return end.content ? end.content.data.status === status : hasEnded(status);
}

export async function checkAudit(runtime: Runtime, run: RunRow): Promise<Audit> {
  const log = await readChain(runtime, run);
  const audit = verifyAudit(log);
  if (!audit.valid || agreesWithLog(run, log)) return audit;
  return { valid: false, head: audit.head, first_bad_seq: log.events.length };
}
