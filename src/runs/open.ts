import { messageOf } from "../contract/errors.ts";
import type { Plan } from "../run-log/events.ts";
import { Ledger } from "../run-log/ledger.ts";
import { Recorder } from "../run-log/recorder.ts";
import { unreadable } from "../store/codec.ts";
import { Journal, type JournalPosition } from "../store/journal.ts";
import { type JournalEntry, type JournalRow, openJournal, readJournalRows } from "../store/journal-rows.ts";
import { type RunIdentity, type RunRow, readEarlierTurns } from "../store/run-rows.ts";
import { StateLog } from "../store/state/state-log.ts";
import type { Store } from "../store/store.ts";
import type { Runtime } from "./runtime.ts";
import { stateLogOf } from "./weigh.ts";

/** A run as it was read: its own log, and the state that it shares with its thread's earlier turns. */
export interface RunHistory {
  ledger: Ledger;
  entries: JournalEntry[];
  state: StateLog;
  earlierTurns: Ledger[];
}

/** A run that is ready to be written to. */
export interface OpenRun {
  recorder: Recorder;
  state: StateLog;
  earlierTurns: Ledger[];
}

type StoredRun = RunIdentity & Pick<RunRow, "revision" | "seq">;

const RESTORE = "Restore the row from a backup.";

/** Opens all of a run's rows. A log with a gap could hide that an action was sent, so it is refused. */
export function openRun(store: Store, run: StoredRun, rows: readonly JournalRow[]): JournalEntry[] {
  const entries = openJournal(store, rows);
  let next = 1;
  for (const { events } of entries) if (events[0]?.seq === next) next += events.length;
  if (next <= run.seq) throw unreadable(`lacks the journal's row with event ${next}. ${RESTORE}`);
  return entries;
}

export function ledgerOf(entries: readonly JournalEntry[]): Ledger {
  try {
    return Ledger.of(entries);
  } catch (error) {
    throw unreadable(`is damaged: ${messageOf(error)}. ${RESTORE}`);
  }
}

/** Every commit of the run. */
export async function readEntries({ store }: Runtime, run: StoredRun, options: Parameters<typeof readJournalRows>[2]) {
  return openRun(store, run, (await readJournalRows(store, [run], options)).get(run.id) ?? []);
}

/**
 * A large input is left out, with all that it vouches for and a fork's `thread_facts`. To judge a call, use
 * `readHistory` or `openForEvents`.
 */
export async function readLedger(runtime: Runtime, run: RunRow): Promise<Ledger> {
  return ledgerOf(await readEntries(runtime, run, { withState: false, withInputs: false }));
}

/** As `readLedger`, by run id, in one query. */
export async function readLedgers({ store }: Runtime, runs: readonly RunRow[]): Promise<Map<string, Ledger>> {
  const kept = runs.filter((run) => !run.erased_at);
  const rows = await readJournalRows(store, kept, { withState: false, withInputs: false });
  return new Map(kept.map((run) => [run.id, ledgerOf(openRun(store, run, rows.get(run.id) ?? []))]));
}

/** Loads the turns that a run's state goes on from, and gives their ledgers. */
export async function inheritTurns({ store }: Runtime, run: RunIdentity, state: StateLog): Promise<Ledger[]> {
  const earlier = await readEarlierTurns(store, run);
  const rows = await readJournalRows(store, earlier, { withState: true });
  const turns = earlier
    .map((turn) => openRun(store, turn, rows.get(turn.id) ?? []))
    .map((entries) => ({ entries, ledger: ledgerOf(entries) }));
  const inherited = turns.slice(
    Math.max(
      0,
      turns.findLastIndex(({ ledger }) => !ledger.plan.inherits),
    ),
  );
  for (const { entries } of inherited)
    for (const entry of entries) if (entry.state) state.load(entry.state, { inherited: true });
  return inherited.map(({ ledger }) => ledger);
}

export async function readHistory(runtime: Runtime, run: StoredRun, state = new StateLog()): Promise<RunHistory> {
  const entries = await readEntries(runtime, run, { withState: true });
  const ledger = ledgerOf(entries);
  const earlierTurns = ledger.plan.inherits ? await inheritTurns(runtime, run, state) : [];
  for (const entry of entries) if (entry.state) state.load(entry.state);
  return { ledger, entries, state, earlierTurns };
}

export function openJournalAt(runtime: Runtime, position: JournalPosition): Journal {
  const journal = new Journal(runtime.store, position);
  journal.onCommitted = (delivers, status, parks) => {
    if (delivers) runtime.deliverer.wake();
    if (parks && status === "queued") runtime.replica.pull();
    runtime.watch.notify({ id: position.id, revision: journal.position.revision, status });
  };
  return journal;
}

export function recorderOf(
  runtime: Runtime,
  run: RunIdentity,
  journal: Journal,
  ledger: Ledger,
  plan: Plan = ledger.plan,
) {
  const readState = async () => (await readHistory(runtime, { ...run, ...journal.position })).state;
  return new Recorder(runtime, { run, journal, ledger, plan, readState });
}

/** For adding events to a run that no replica is running. */
export async function openForEvents(runtime: Runtime, run: RunRow): Promise<Recorder> {
  const ledger = ledgerOf(await readEntries(runtime, run, { withState: false }));
  return recorderOf(runtime, run, openJournalAt(runtime, run), ledger);
}

export async function openForRunning(runtime: Runtime, run: RunRow): Promise<OpenRun> {
  const journal = openJournalAt(runtime, run);
  const { ledger, state, earlierTurns } = await readHistory(runtime, run, stateLogOf(journal, run));
  return { recorder: recorderOf(runtime, run, journal, ledger), state, earlierTurns };
}
