import { EventEmitter, once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { Logger as JobLogger, type RunnerOptions, run, runMigrations, type WorkerEvents } from "graphile-worker";
import type pg from "pg";
import type { Logger } from "pino";
import { messageOf } from "../contract/errors.ts";

const WAKE_KINDS = ["run", "delivery", "expiry"] as const;
export type WakeKind = (typeof WAKE_KINDS)[number];

export interface JobsOptions {
  pool: pg.Pool;
  log: Logger;
  onWake(kind: WakeKind): void;
  /** One replica calls this each hour. */
  onHourly(): Promise<void>;
}

/** Each idle worker polls. The second is there so that the hourly job holds up no wake-up. */
const WORKERS = 2;
const POLL_MS = 1_000;
const BATCH_DELAY_MS = 50;
const RESTART_MS = 1_000;
const STOP_WAIT_MS = 3_000;
const MIGRATION_ATTEMPTS = 8;
const MIGRATION_RETRY_MS = 200;
/** Two replicas that create the same objects can meet a duplicate, a table that is not there yet, or a deadlock. */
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

/** A job only tells a replica to look for work. The work is in our own tables, so a lost job costs time and nothing else. */
export async function startJobs(options: JobsOptions): Promise<{ stop(): Promise<void> }> {
  await migrateJobs(options.pool);
  await deleteSpentJobs(options.pool);
  const stopping = new AbortController();
  const running = keepRunning(await startRunner(options), options, stopping.signal);
  return {
    stop() {
      stopping.abort();
      // With the database away, the runner would wait for it to come back.
      return briefly(running);
    },
  };
}

interface Runner {
  broken: Promise<void>;
  stop(): Promise<void>;
}

/** Graphile Worker shuts down for good when it cannot complete a job, so each database error gets a new runner. */
async function keepRunning(first: Runner, options: JobsOptions, signal: AbortSignal): Promise<void> {
  const stopped = once(signal, "abort");
  let runner: Runner | undefined = first;
  for (;;) {
    if (runner) {
      await Promise.race([runner.broken, stopped]);
      if (!signal.aborted) options.log.warn("The job queue lost the database, and starts again once it is back");
      await briefly(runner.stop());
    }
    await sleep(RESTART_MS, undefined, { signal }).catch(() => {});
    if (signal.aborted) return;
    runner = await startRunner(options).catch((error) => {
      options.log.debug({ cause: messageOf(error) }, "The job queue could not start again yet");
      return undefined;
    });
  }
}

async function startRunner({ pool, log, onWake, onHourly }: JobsOptions): Promise<Runner> {
  const events: WorkerEvents = new EventEmitter();
  const broken = new Promise<void>((resolve) => {
    events.once("pool:gracefulShutdown", () => resolve()).once("worker:getJob:error", () => resolve());
  });
  const runner = await run({
    ...connection(pool),
    events,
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
  const report = (error: unknown) => log.debug({ cause: messageOf(error) }, "The job queue did not stop cleanly");
  runner.promise.catch(report);
  return { broken, stop: () => runner.stop().catch(report) };
}

function briefly(work: Promise<void>): Promise<void> {
  return Promise.race([work, sleep(STOP_WAIT_MS, undefined, { ref: false })]);
}

function connection(pool: pg.Pool): RunnerOptions {
  return { pgPool: forgivingSecondRelease(pool), schema: "synedrix_jobs", noPreparedStatements: true };
}

type OnConnect = Parameters<pg.Pool["connect"]>[0];

/** If Graphile Worker is stopped while its `LISTEN` fails, it releases that client twice and nothing catches the error. */
function forgivingSecondRelease(pool: pg.Pool): pg.Pool {
  const connect = (onConnect?: OnConnect) => {
    if (!onConnect) return pool.connect();
    return pool.connect((error, client, release) => {
      let isReleased = false;
      onConnect(error, client, (cause) => {
        // A pool that has ended gives no client, and nothing to release it with.
        if (client && !isReleased) release(cause);
        isReleased = true;
      });
    });
  };
  return new Proxy(pool, { get: (target, name) => (name === "connect" ? connect : Reflect.get(target, name)) });
}

/** Deletes jobs that failed or lost their worker. `complete_jobs` spares those locked in the last four hours. */
async function deleteSpentJobs(pool: pg.Pool): Promise<void> {
  await pool.query(
    "select from synedrix_jobs.complete_jobs(array(select id from synedrix_jobs.jobs where attempts >= max_attempts))",
  );
}

function jobLogger(log: Logger): JobLogger {
  return new JobLogger(() => (level, message) => {
    if (level === "error" || level === "warning") log.warn({ cause: message }, "The job queue met an error");
  });
}
