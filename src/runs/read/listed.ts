import { setImmediate as nextTurn } from "node:timers/promises";
import { Refusal } from "../../contract/errors.ts";
import type { Ledger } from "../../run-log/ledger.ts";
import { withoutInputs } from "../../store/inputs.ts";
import { type JournalRow, readJournalRows } from "../../store/journal-rows.ts";
import { cursorAfter, type Page } from "../../store/pages.ts";
import type { RunRow } from "../../store/run-rows.ts";
import { ledgerOf, openRun } from "../open.ts";
import type { Runtime } from "../runtime.ts";

const MAX_PAGE_WEIGHT = 32 * 2 ** 20;
/** After this many stored bytes, other work gets a turn. */
const BYTES_A_TURN = 64 * 2 ** 10;

/** What a list knows of a run: its ledger without its input, or why that cannot be read. An erased run has neither. */
export interface Listed {
  ledger?: Ledger;
  unreadable?: string;
}

/** Ends a page early where its items repeat much `metadata`. The rest is on the next page. */
export function lightPage<Row extends { id: string; created_at: Date }>(
  page: Page<Row>,
  runOf: (row: Row) => RunRow | undefined,
): Page<Row> {
  let weight = 0;
  for (const [index, row] of page.items.slice(0, -1).entries()) {
    weight += runOf(row)?.listed_weight ?? 0;
    if (weight >= MAX_PAGE_WEIGHT) return { items: page.items.slice(0, index + 1), next_cursor: cursorAfter(row) };
  }
  return page;
}

function openListed({ store }: Runtime, run: RunRow, rows: JournalRow[]): Listed {
  // An erasure may have come between the reads of the run and of its journal.
  if (rows.length > 0 && rows.every(({ events }) => !events)) return {};
  try {
    const entries = openRun(store, run, rows);
    // A run that a format 1 replica has only just accepted has no brief yet.
    for (const entry of entries.slice(0, 1)) entry.events = entry.events.map(withoutInputs);
    return { ledger: ledgerOf(entries) };
  } catch (error) {
    if (error instanceof Refusal && error.code === "content_unreadable") return { unreadable: error.message };
    throw error;
  }
}

/** Reads the runs of a page in one query, by run id. One that cannot be read takes no other with it. */
export async function readListed(runtime: Runtime, runs: readonly RunRow[]): Promise<Map<string, Listed>> {
  const kept = runs.filter((run) => !run.erased_at);
  const journals = await readJournalRows(runtime.store, kept, { withState: false, withInputs: false });
  const listed = new Map<string, Listed>();
  let bytes = 0;
  for (const run of kept) {
    const rows = journals.get(run.id) ?? [];
    listed.set(run.id, openListed(runtime, run, rows));
    for (const { events } of rows) bytes += events?.length ?? 0;
    if (bytes < BYTES_A_TURN) continue;
    bytes = 0;
    await nextTurn();
  }
  return listed;
}
