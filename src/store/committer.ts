import { merge } from "../contract/merge.ts";
import { DatabaseUnavailable, type Queryable } from "./database.ts";

const MAX_COMMITS_A_STATEMENT = 256;
const MAX_BYTES_A_STATEMENT = 8 * 1024 * 1024;
// With few statements in flight, commits gather into batches. With two, a locked row stalls only its own batch.
const MAX_STATEMENTS_IN_FLIGHT = 2;
/** This is longer than the wait between a run's tries of one commit. */
const FAILING_MS = 2000;

const COMMIT = "select synedrix.commit($1::text::json, $2, $3, 2, $4) as result where synedrix.is_epoch($5)";
const APPEND = `select synedrix.append($1, $2, $3, $4, $5, $6, $7, $8, $9, $10::text::json, $11::text::json, $12::text::json)
  as result where synedrix.is_epoch($13)`;

export type CommitOutcome =
  "committed" | "committed_with_callback" | "committed_to_queue" | "stale" | "taken" | "queue_full" | "parent_erased";

/** Nothing was stored. For each of the commit's intents, this has the stop that matches it, with `body` in base64. */
export type StoppedIntents = (
  | { id: string; tool: string | null; agent_id: string | null; body: string }
  | { id: null }
)[];
type Outcome = CommitOutcome | StoppedIntents;

export interface Commit {
  /** These are the columns that `synedrix.commit` reads. `synedrix.append` takes only some of them. */
  fields: Readonly<{ id: string } & Record<string, unknown>>;
  events: Buffer;
  state: Buffer | undefined;
  callback: Buffer | undefined;
  /** With this, the commit goes in a statement of its own, by this way. */
  via?: Queryable;
}

interface Waiting {
  commit: Commit;
  resolve(outcome: Outcome): void;
  reject(error: unknown): void;
}

/** Sends the commits of many runs in one statement. It holds at most one for each run or request in progress. */
export class Committer {
  /** The database takes commits only while this is its epoch. Null names none, and always passes. */
  epochId: string | null = null;
  #failedAt = Number.NEGATIVE_INFINITY;
  readonly #database: Queryable;
  readonly #options: { withJobs: boolean; onStatement?: (commits: number) => void };
  #waiting: Waiting[] = [];
  #inFlight = 0;
  #scheduled = false;

  constructor(database: Queryable, options: { withJobs: boolean; onStatement?: (commits: number) => void }) {
    this.#database = database;
    this.#options = options;
  }

  /** Whether the database has just refused a commit for an outage, as it may while it still takes smaller writes. */
  get isFailing(): boolean {
    return performance.now() - this.#failedAt < FAILING_MS;
  }

  submit(commit: Commit): Promise<Outcome> {
    if (commit.via) return this.#execute([commit], commit.via).then(([outcome = "stale"]) => outcome);
    return new Promise((resolve, reject) => {
      this.#waiting.push({ commit, resolve, reject });
      this.#schedule();
    });
  }

  #schedule(): void {
    if (this.#scheduled || this.#waiting.length === 0 || this.#inFlight >= MAX_STATEMENTS_IN_FLIGHT) return;
    this.#scheduled = true;
    setImmediate(async () => {
      const batch = this.#takeBatch();
      this.#scheduled = false;
      this.#inFlight += 1;
      this.#schedule();
      await this.#send(batch);
      this.#inFlight -= 1;
      this.#schedule();
    });
  }

  #takeBatch(): Waiting[] {
    let bytes = 0;
    let count = 0;
    for (const { commit } of this.#waiting) {
      bytes += commit.events.length + (commit.state?.length ?? 0);
      count += 1;
      if (count >= MAX_COMMITS_A_STATEMENT || bytes >= MAX_BYTES_A_STATEMENT) break;
    }
    // Every replica locks runs in the same order, so that two batches cannot deadlock.
    return this.#waiting.splice(0, count).sort((a, b) => (a.commit.fields.id < b.commit.fields.id ? -1 : 1));
  }

  async #send(batch: Waiting[]): Promise<void> {
    try {
      const outcomes = await this.#execute(batch.map(({ commit }) => commit));
      this.#failedAt = Number.NEGATIVE_INFINITY;
      for (const [index, { resolve }] of batch.entries()) resolve(outcomes[index] ?? "stale");
    } catch (error) {
      if (error instanceof DatabaseUnavailable) this.#failedAt = performance.now();
      if (batch.length === 1 || error instanceof DatabaseUnavailable) {
        for (const { reject } of batch) reject(error);
        return;
      }
      // An error in one run's commit must not cost the others their commits.
      for (const waiting of batch) await this.#send([waiting]);
    }
  }

  async #execute(commits: Commit[], database = this.#database): Promise<Outcome[]> {
    this.#options.onStatement?.(commits.length);
    const appended = commits.length === 1 && commits[0] && appendParameters(commits[0]);
    if (appended && (await this.#call<boolean>(database, APPEND, appended))) return ["committed"];
    return this.#call<Outcome[]>(database, COMMIT, commitParameters(commits, this.#options.withJobs));
  }

  async #call<Result>(database: Queryable, sql: string, parameters: unknown[]): Promise<Result> {
    const [row] = await database.query<{ result: Result }>(sql, [...parameters, this.epochId]);
    if (!row) throw new DatabaseUnavailable("PostgreSQL has restarted or been replaced, and is being checked");
    return row.result;
  }
}

/** Gives undefined for a commit that has any field which `synedrix.append` does not take. */
function appendParameters({ fields, events, state }: Commit): unknown[] | undefined {
  const { id, revision, stamp, seq, head, links, progressed, intents, usage, actions, ...others } = fields;
  if (Object.values(others).some((value) => value !== undefined)) return undefined;
  const lists = [intents, usage, actions].map((list) => (list ? JSON.stringify(list) : null));
  return [id, revision, stamp, seq, head, links, events, state ?? null, progressed ?? false, ...lists];
}

function commitParameters(commits: Commit[], withJobs: boolean): unknown[] {
  const content: Buffer[] = [];
  let at = 1;
  const rows = commits.map(({ fields, events, state, callback }) => {
    const row = merge(fields, {
      at,
      events_length: events.length,
      state_length: state?.length ?? 0,
      callback_length: callback?.length ?? 0,
    });
    for (const part of [events, state, callback]) {
      if (!part) continue;
      content.push(part);
      at += part.length;
    }
    return row;
  });
  const readsStops = commits.some(({ fields }) => fields.intents !== undefined || fields.stop_ids !== undefined);
  return [JSON.stringify(rows), Buffer.concat(content), withJobs, readsStops];
}
