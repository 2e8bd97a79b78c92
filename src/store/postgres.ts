import { setTimeout as sleep } from "node:timers/promises";
import pg from "pg";
import type { Logger } from "pino";
import { messageOf } from "../contract/errors.ts";
import type { Settings } from "../settings/settings.ts";
import { type Database, DatabaseUnavailable, type Queryable } from "./database.ts";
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
/** The heartbeat needs one connection, and the commits need two. */
const RESERVED_CONNECTIONS = 3;

const SERIALIZATION_FAILURE = "40001";
/** These codes mean a lost connection, a shutdown, a time-out, too many connections, or a primary turned standby. */
const UNAVAILABLE_STATE = /^(08(?!P01)|57P|25P03|25006|53300)/;

export async function openPostgres(
  settings: PostgresSettings,
  log: Logger,
  timeouts = POSTGRES_TIMEOUTS,
): Promise<Database & { pool: pg.Pool }> {
  const pool = createPool(settings, settings.databasePoolSize + LISTENER_CONNECTIONS, log, timeouts);
  const reserved = createPool(settings, RESERVED_CONNECTIONS, log, timeouts);
  const endPools = async () => void (await Promise.all([pool.end(), reserved.end()]));
  const idleMs = Math.ceil(Math.max(settings.replicaTimeoutMs, MIN_IDLE_IN_TRANSACTION_MS));
  let closing: Promise<void> | undefined;
  const database: Database & { pool: pg.Pool } = {
    pool,
    ...queryableOn(pool),
    reserved: queryableOn(reserved),
    transaction: (work) => withClient(pool, (client) => transact(client, work, idleMs, timeouts.queryInTransactionMs)),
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
 */
function queryableOn(pool: pg.Pool): Queryable {
  let namesIsolation = false;
  return {
    query: <Row>(text: string, values?: readonly unknown[]) =>
      withClient(pool, async (client) => {
        try {
          return await run<Row>(client, { text, values }, namesIsolation);
        } catch (error) {
          if (!(error instanceof pg.DatabaseError && error.code === SERIALIZATION_FAILURE)) throw error;
          namesIsolation = true;
          return run<Row>(client, { text, values }, true);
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
    fallback_application_name: "synedrix-agent-runtime",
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

async function withClient<Result>(pool: pg.Pool, use: (client: pg.PoolClient) => Promise<Result>): Promise<Result> {
  let client: pg.PoolClient;
  try {
    client = await pool.connect();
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
  query_timeout?: number;
}

async function run<Row>(client: pg.PoolClient, statement: Statement, namesIsolation = false): Promise<Row[]> {
  const config = statement as pg.QueryConfig;
  try {
    const result: pg.QueryResult | pg.QueryResult[] = await (namesIsolation
      ? queryReadCommitted(client, config)
      : client.query(config));
    return (Array.isArray(result) ? result.at(-1) : result).rows;
  } catch (error) {
    throw isConnectionError(error) ? unavailable(error) : error;
  }
}

async function transact<Result>(
  client: pg.PoolClient,
  work: (transaction: Queryable) => Promise<Result>,
  idleMs: number,
  queryMs: number,
): Promise<Result> {
  await run(client, {
    text: `begin isolation level read committed; set local idle_in_transaction_session_timeout = ${idleMs}`,
  });
  try {
    const result = await work({ query: (text, values) => run(client, { text, values, query_timeout: queryMs }) });
    await run(client, { text: "commit" });
    return result;
  } catch (error) {
    // Destroying a lost connection rolls it back. Sending `rollback` on it would only wait for another time-out.
    if (!(error instanceof DatabaseUnavailable)) await run(client, { text: "rollback" });
    throw error;
  }
}

function isConnectionError(error: unknown): boolean {
  if (error instanceof pg.DatabaseError) return error.severity === "FATAL" || UNAVAILABLE_STATE.test(error.code ?? "");
  // The driver gives plain errors for sockets and time-outs, and these two for a parameter that it cannot send.
  return !(error instanceof TypeError || error instanceof RangeError);
}

function unavailable(cause: unknown): DatabaseUnavailable {
  // Failing on each of a host's addresses gives an AggregateError with no message of its own.
  const reason = messageOf(cause instanceof AggregateError ? cause.errors[0] : cause);
  return new DatabaseUnavailable(`PostgreSQL is unavailable: ${reason}`, { cause });
}
