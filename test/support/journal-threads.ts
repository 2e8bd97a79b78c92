import { randomUUID } from "node:crypto";
import { pino } from "pino";
import type { ThreadSource } from "../../src/langgraph/journal-checkpointer.ts";
import { createCodec } from "../../src/store/codec.ts";
import { Journal, newJournalPosition } from "../../src/store/journal.ts";
import { readJournal } from "../../src/store/journal-rows.ts";
import { migrate } from "../../src/store/migrate.ts";
import { openDatabase } from "../../src/store/open-database.ts";
import { findRun, type NewRun } from "../../src/store/run-rows.ts";
import { StateLog } from "../../src/store/state/state-log.ts";
import { createStore, type Store } from "../../src/store/store.ts";
import { createTestDatabase } from "./postgres.ts";

export async function openThreadStore(): Promise<{ store: Store; close(): Promise<void> }> {
  const testDatabase = await createTestDatabase();
  const settings = {
    databaseUrl: testDatabase.url,
    databaseCaCert: undefined,
    databasePoolSize: 4,
    dataDir: testDatabase.env.DATA_DIR ?? "",
    replicaTimeoutMs: 60_000,
  };
  const database = await openDatabase(settings, pino({ level: "silent" }));
  await migrate(database);
  return {
    store: createStore(database, createCodec([]), { withJobs: false }),
    async close() {
      await database.close();
      await testDatabase.drop();
    },
  };
}

/** Keeps each thread in the journal of one run, under a tenant of its own, and nothing in memory. */
export class JournalThreads implements ThreadSource {
  readonly #store: Store;
  readonly #tenant = randomUUID();
  #lastWrite: Promise<unknown> = Promise.resolve();

  constructor(store: Store) {
    this.#store = store;
  }

  /** Loads a thread as a run does. `commit` stores what was added to the log since. */
  async open(threadId: string): Promise<{ log: StateLog; exists: boolean; commit(): Promise<void> }> {
    const run = await findRun(this.#store, this.#tenant, threadId);
    const journal = new Journal(this.#store, run ?? newJournalPosition(randomUUID()));
    const log = new StateLog((line) => journal.addState(line));
    for (const { state } of run ? await readJournal(this.#store, run, { withState: true }) : []) log.load(state);
    const commit = () => {
      journal.append("checkpoint.saved", {});
      const { id, revision } = journal.position;
      return journal.commit(revision === 0 ? { status: "running", run: this.#newRun(id, threadId) } : undefined);
    };
    return { log, exists: run !== undefined, commit };
  }

  async read(threadId: string): Promise<StateLog | undefined> {
    const { log, exists } = await this.open(threadId);
    return exists ? log : undefined;
  }

  /** One at a time, since a journal has one writer. */
  write(threadId: string, change: (log: StateLog) => void): Promise<void> {
    const written = this.#lastWrite.then(async () => {
      const { log, commit } = await this.open(threadId);
      change(log);
      await commit();
    });
    this.#lastWrite = written.catch(() => {});
    return written;
  }

  async threadIds(): Promise<string[]> {
    const sql = "select invocation_id from synedrix.runs where tenant = $1 order by created_at";
    const rows = await this.#store.database.query<{ invocation_id: string }>(sql, [this.#tenant]);
    return rows.map((row) => row.invocation_id);
  }

  async erase(threadId: string): Promise<void> {
    await this.#store.database.query(
      `with gone as (delete from synedrix.runs where tenant = $1 and invocation_id = $2 returning id)
       delete from synedrix.journal where run_id in (select id from gone)`,
      [this.#tenant, threadId],
    );
  }

  #newRun(id: string, threadId: string): NewRun {
    return {
      identity: {
        id,
        tenant: this.#tenant,
        invocation_id: threadId,
        request_digest: "",
        correlation_id: threadId,
        causation_id: null,
        agent_id: "checkpointer",
        agent_version: "1",
        mode: "self-hosted",
        durability: "sync",
        trace_id: "",
        thread_id: null,
        turn: null,
        parent_id: null,
        created_at: new Date(),
      },
      subjectId: null,
      needs: [],
      callbackUrl: undefined,
      maxQueued: 1,
    };
  }
}
