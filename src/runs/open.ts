import type { Plan } from "../run-log/events.ts";
import { Ledger } from "../run-log/ledger.ts";
import { Recorder } from "../run-log/recorder.ts";
import { Journal, type JournalPosition } from "../store/journal.ts";
import { type JournalEntry, openJournal, readJournal, readJournalRows } from "../store/journal-rows.ts";
import { type RunIdentity, type RunRow, readEarlierTurns } from "../store/run-rows.ts";
import { StateLog } from "../store/state/state-log.ts";
import type { Runtime } from "./runtime.ts";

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

export async function readLedger(runtime: Runtime, run: RunRow): Promise<Ledger> {
  return Ledger.of(await readJournal(runtime.store, run, { withState: false }));
}

/** By run id, in one query. */
export async function readLedgers({ store }: Runtime, runs: readonly RunRow[]): Promise<Map<string, Ledger>> {
  const kept = runs.filter((run) => !run.erased_at);
  const rows = await readJournalRows(store, kept, { withState: false });
  return new Map([...rows].map(([id, ofRun]) => [id, Ledger.of(openJournal(store, ofRun))]));
}

/** Loads the turns that a run's state goes on from, and gives their ledgers. */
export async function inheritTurns({ store }: Runtime, run: RunIdentity, state: StateLog): Promise<Ledger[]> {
  const rows = await readJournalRows(store, await readEarlierTurns(store, run), { withState: true });
  const turns = [...rows.values()]
    .map((ofRun) => openJournal(store, ofRun))
    .map((entries) => ({ entries, ledger: Ledger.of(entries) }));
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

export async function readHistory(
  runtime: Runtime,
  run: RunIdentity & { revision: number },
  state = new StateLog(),
): Promise<RunHistory> {
  const entries = await readJournal(runtime.store, run, { withState: true });
  const ledger = Ledger.of(entries);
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
  return recorderOf(runtime, run, openJournalAt(runtime, run), await readLedger(runtime, run));
}

export async function openForRunning(runtime: Runtime, run: RunRow): Promise<OpenRun> {
  const journal = openJournalAt(runtime, run);
  const { ledger, state, earlierTurns } = await readHistory(
    runtime,
    run,
    new StateLog((line) => journal.addState(line)),
  );
  return { recorder: recorderOf(runtime, run, journal, ledger), state, earlierTurns };
}
