import { setTimeout as sleep } from "node:timers/promises";
import pg from "pg";
import type { Logger } from "pino";
import { messageOf } from "../contract/errors.ts";
import { stalledMs, startTimeout } from "../contract/timeouts.ts";
import type { Settings } from "../settings/settings.ts";
import { type Database, DatabaseUnavailable, isOutageState, type Queryable } from "./database.ts";
import { postgresAddress } from "./postgres-address.ts";
import { awaitUsableServer } from "./postgres-startup.ts";
import { queryReadCommitted } from "./read-committed.ts";

type PostgresSettings = Pick<Settings, "databaseCaCert" | "databasePoolSize" | "replicaTimeoutMs"> & {
  databaseUrl: string;
};

export const POSTGRES_TIMEOUTS = {
  startUpMs: 20_000,
  /** This time-out covers the wait for a free connection too. */
  connectMs: 10_000,
  queryMs: 20_000,
  /** Migrations and erasures take longer. */
  queryInTransactionMs: 300_000,
};
const CLOSE_WAIT_MS = 3_000;
const KEEP_ALIVE_MS = 10_000;
const IDLE_CONNECTION_MS = 60_000;
const MIN_IDLE_IN_TRANSACTION_MS = 5_000;
/** The job queue's listener holds one connection for good. */
const LISTENER_CONNECTIONS = 1;
const COMMIT_CONNECTIONS = 2;
const MIN_HEARTBEAT_QUERY_MS = 500;
const MIN_HEARTBEAT_CONNECT_MS = 2000;
/** The driver's own time-out would count a stall of the event loop, so it is left to the job queue's statements. */
const NO_DRIVER_TIMEOUT = 2 ** 31 - 1;
export const APPLICATION_NAME = "synedrix-agent-runtime";

const SERIALIZATION_FAILURE = "40001";
const FEATURE_NOT_SUPPORTED = "0A000";

/** A silent connection and then one that never opens still leave time for a third before the lease runs out. */
export function heartbeatTimeouts(replicaTimeoutMs: number): { queryMs: number; connectMs: number } {
  const { queryMs, connectMs } = POSTGRES_TIMEOUTS;
  return {
    queryMs: Math.min(Math.max(replicaTimeoutMs / 4, MIN_HEARTBEAT_QUERY_MS), queryMs),
    connectMs: Math.min(Math.max(replicaTimeoutMs / 2, MIN_HEARTBEAT_CONNECT_MS), connectMs),
  };
}

export async function openPostgres(
  settings: PostgresSettings,
  log: Logger,
  timeouts = POSTGRES_TIMEOUTS,
): Promise<Database & { pool: pg.Pool }> {
  const pool = createPool(settings, settings.databasePoolSize + LISTENER_CONNECTIONS, log, timeouts);
  const reserved = createPool(settings, COMMIT_CONNECTIONS, log, timeouts);
  const beatTimeouts = heartbeatTimeouts(settings.replicaTimeoutMs);
  const beats = createPool(settings, 1, log, { ...timeouts, ...beatTimeouts });
  const endPools = async () => void (await Promise.all([pool.end(), reserved.end(), beats.end()]));
  const idleMs = Math.ceil(Math.max(settings.replicaTimeoutMs, MIN_IDLE_IN_TRANSACTION_MS));
  let closing: Promise<void> | undefined;
  const database: Database & { pool: pg.Pool } = {
    pool,
    ...queryableOn(pool, timeouts.queryMs),
    reserved: queryableOn(reserved, timeouts.queryMs),
    heartbeat: queryableOn(beats, beatTimeouts.queryMs, timeouts.queryMs),
    transaction: (work) => withClient(pool, (client) => transact(client, work, idleMs, timeouts)),
    // The pool waits for every client to be given back and to close, which a half-open one never does.
    close: () => (closing ??= Promise.race([endPools(), sleep(CLOSE_WAIT_MS, undefined, { ref: false })])),
  };
  try {
    await awaitUsableServer(database, timeouts.startUpMs, log);
  } catch (error) {
    await database.close();
    throw error;
  }
  return database;
}

/**
 * Our SQL is written for `read committed`, PostgreSQL's own default. Under a stricter default, a statement that
 * depends on that fails to serialize and changes nothing. It is sent again, and from then on each names its level.
 *
 * Each time-out in a row doubles the next, up to `longestMs`, so that a server that is only slow gets to answer.
 */
function queryableOn(pool: pg.Pool, firstMs: number, longestMs = firstMs): Queryable {
  let namesIsolation = false;
  let timeoutMs = firstMs;
  return {
    query: <Row>(text: string, values?: readonly unknown[]) =>
      withClient(pool, async (client) => {
        try {
          const rows = await run<Row>(client, { text, values, timeoutMs }, namesIsolation);
          timeoutMs = firstMs;
          return rows;
        } catch (error) {
          if (Object(error).cause instanceof NoAnswer) timeoutMs = Math.min(2 * timeoutMs, longestMs);
          if (!(error instanceof pg.DatabaseError && error.code === SERIALIZATION_FAILURE)) throw error;
          namesIsolation = true;
          return run<Row>(client, { text, values, timeoutMs }, true);
        }
      }),
  };
}

function createPool(settings: PostgresSettings, max: number, log: Logger, timeouts: typeof POSTGRES_TIMEOUTS): pg.Pool {
  const types = new pg.TypeOverrides();
  types.setTypeParser(pg.types.builtins.INT8, Number);
  const pool = new pg.Pool({
    ...postgresAddress(settings.databaseUrl, settings.databaseCaCert),
    types,
    max,
    fallback_application_name: APPLICATION_NAME,
    connectionTimeoutMillis: timeouts.connectMs,
    query_timeout: timeouts.queryMs,
    idleTimeoutMillis: IDLE_CONNECTION_MS,
    keepAlive: true,
    keepAliveInitialDelayMillis: KEEP_ALIVE_MS,
  });
  pool.on("error", (error) => log.warn({ cause: error.message }, "An idle database connection was lost"));
  // The pool listens only while a client is idle. One that is in use reports its loss through its next query.
  pool.on("connect", (client) => client.on("error", () => {}));
  return pool;
}

/** The pool's time-out counts a stall of the event loop, so a wait that had one in it gets a second try. */
function connect(pool: pg.Pool): Promise<pg.PoolClient> {
  const stalledBefore = stalledMs();
  return pool
    .connect()
    .catch((error: unknown) => (stalledMs() > stalledBefore ? pool.connect() : Promise.reject(error)));
}

async function withClient<Result>(pool: pg.Pool, use: (client: pg.PoolClient) => Promise<Result>): Promise<Result> {
  let client: pg.PoolClient;
  try {
    client = await connect(pool);
  } catch (error) {
    throw unavailable(error);
  }
  try {
    const result = await use(client);
    client.release();
    return result;
  } catch (error) {
    client.release(error instanceof DatabaseUnavailable);
    throw error;
  }
}

interface Statement {
  text: string;
  values?: readonly unknown[];
  timeoutMs: number;
}

class NoAnswer extends Error {}

async function run<Row>(client: pg.PoolClient, statement: Statement, namesIsolation = false): Promise<Row[]> {
  const { text, values, timeoutMs } = statement;
  const config = { text, values, query_timeout: NO_DRIVER_TIMEOUT } as pg.QueryConfig;
  const cancelTimeout = startTimeout(timeoutMs, () =>
    client.connection.stream.destroy(new NoAnswer(`no answer within the timeout of ${timeoutMs} ms`)),
  );
  try {
    const result: pg.QueryResult | pg.QueryResult[] = await (namesIsolation
      ? queryReadCommitted(client, config)
      : client.query(config));
    return (Array.isArray(result) ? result.at(-1) : result).rows;
  } catch (error) {
    throw isConnectionError(error) ? unavailable(error) : error;
  } finally {
    cancelTimeout();
  }
}

async function transact<Result>(
  client: pg.PoolClient,
  work: (transaction: Queryable) => Promise<Result>,
  idleMs: number,
  { queryMs: timeoutMs, queryInTransactionMs }: typeof POSTGRES_TIMEOUTS,
): Promise<Result> {
  await run(client, {
    text: `begin isolation level read committed; set local idle_in_transaction_session_timeout = ${idleMs}`,
    timeoutMs,
  });
  try {
    const result = await work({
      query: (text, values) => run(client, { text, values, timeoutMs: queryInTransactionMs }),
    });
    await run(client, { text: "commit", timeoutMs });
    return result;
  } catch (error) {
    // Destroying a lost connection rolls it back. Sending `rollback` on it would only wait for another time-out.
    if (!(error instanceof DatabaseUnavailable)) await run(client, { text: "rollback", timeoutMs });
    throw error;
  }
}

/** A standby refuses to plan a read of `synedrix.epoch`, which is unlogged, before it would refuse the write as read-only. */
function isFromStandby({ code, routine }: pg.DatabaseError): boolean {
  return code === FEATURE_NOT_SUPPORTED && routine === "get_relation_info";
}

function isConnectionError(error: unknown): boolean {
  if (error instanceof pg.DatabaseError)
    return error.severity === "FATAL" || isOutageState(error.code) || isFromStandby(error);
  // The driver gives plain errors for sockets and time-outs, and these two for a parameter that it cannot send.
  return !(error instanceof TypeError || error instanceof RangeError);
}

function unavailable(cause: unknown): DatabaseUnavailable {
  // Failing on each of a host's addresses gives an AggregateError with no message of its own.
  const reason = messageOf(cause instanceof AggregateError ? cause.errors[0] : cause);
  return new DatabaseUnavailable(`PostgreSQL is unavailable: ${reason}`, { cause });
}
