import { setTimeout as sleep } from "node:timers/promises";
import { Logger as JobLogger, type RunnerOptions, run, runMigrations } from "graphile-worker";
import type pg from "pg";
import type { Logger } from "pino";
import { messageOf } from "../contract/errors.ts";

const WAKE_KINDS = ["run", "delivery", "expiry"] as const;
export type WakeKind = (typeof WAKE_KINDS)[number];

export interface JobsOptions {
  pool: pg.Pool;
  log: Logger;
  onWake(kind: WakeKind): void;
  /** Called on one replica each hour. */
  onHourly(): Promise<void>;
}

/** Each idle worker polls. The second is there so that the hourly job holds up no wake-up. */
const WORKERS = 2;
const POLL_MS = 1_000;
const BATCH_DELAY_MS = 50;
const STOP_WAIT_MS = 3_000;
const MIGRATION_ATTEMPTS = 8;
const MIGRATION_RETRY_MS = 200;
/** What two replicas creating the same objects can run into: duplicates, a table not there yet, a deadlock. */
const MIGRATION_CLASH = /^(23505|42P06|42P07|42710|42P01|40P01)$/;

export async function migrateJobs(pool: pg.Pool): Promise<void> {
  for (let attempt = 1; ; attempt++) {
    try {
      return await runMigrations({ ...connection(pool), logger: new JobLogger(() => () => {}) });
    } catch (error) {
      if (attempt === MIGRATION_ATTEMPTS || !MIGRATION_CLASH.test((error as { code?: string }).code ?? "")) throw error;
      await sleep(Math.random() * MIGRATION_RETRY_MS);
    }
  }
}

/** Jobs only say "look now". What there is to do is in our own tables, so a lost job costs time and nothing else. */
export async function startJobs({ pool, log, onWake, onHourly }: JobsOptions): Promise<{ stop(): Promise<void> }> {
  await migrateJobs(pool);
  await deleteSpentJobs(pool);
  const runner = await run({
    ...connection(pool),
    logger: jobLogger(log),
    concurrency: WORKERS,
    pollInterval: POLL_MS,
    noHandleSignals: true,
    crontab: "17 * * * * hourly ?max=1&fill=1h",
    // Without batching, nothing awaits a job's completion, and a database restart makes it an unhandled rejection.
    preset: { worker: { completeJobBatchDelay: BATCH_DELAY_MS, failJobBatchDelay: BATCH_DELAY_MS } },
    taskList: {
      wake(payload) {
        const kind = WAKE_KINDS.find((known) => known === (payload as { kind?: unknown } | null)?.kind);
        if (kind) onWake(kind);
      },
      async hourly() {
        await deleteSpentJobs(pool);
        await onHourly();
      },
    },
  });
  const report = (error: unknown) => log.warn({ cause: messageOf(error) }, "The job queue did not stop cleanly");
  runner.promise.catch(report);
  let stopping: Promise<void> | undefined;
  return {
    // With the database away, the runner would wait for it to come back.
    stop: () =>
      (stopping ??= Promise.race([runner.stop().catch(report), sleep(STOP_WAIT_MS, undefined, { ref: false })])),
  };
}

function connection(pool: pg.Pool): RunnerOptions {
  return { pgPool: pool, schema: "synedrix_jobs", noPreparedStatements: true };
}

/** Jobs that failed, or whose worker was killed. `complete_jobs` spares those locked in the last four hours. */
async function deleteSpentJobs(pool: pg.Pool): Promise<void> {
  await pool.query(
    "select from synedrix_jobs.complete_jobs(array(select id from synedrix_jobs.jobs where attempts >= max_attempts))",
  );
}

function jobLogger(log: Logger): JobLogger {
  return new JobLogger(() => (level, message) => {
    if (level === "error" || level === "warning") log.warn({ cause: message }, "The job queue met a fault");
  });
}
