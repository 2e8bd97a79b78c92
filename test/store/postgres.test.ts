import { once } from "node:events";
import { readdirSync, readFileSync } from "node:fs";
import { type AddressInfo, connect, createServer, type Socket } from "node:net";
import { pino } from "pino";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { DatabaseUnavailable } from "../../src/store/database.ts";
import { migrateJobs, startJobs, type WakeKind } from "../../src/store/jobs.ts";
import { migrate } from "../../src/store/migrate.ts";
import { openPostgres, POSTGRES_TIMEOUTS } from "../../src/store/postgres.ts";
import { latch } from "../support/latch.ts";
import { hasPgBouncer, startPgBouncer } from "../support/pgbouncer.ts";
import {
  type Cluster,
  createTestDatabase,
  hasPostgres,
  postgresBin,
  queryOnce,
  startCluster,
} from "../support/postgres.ts";
import { eventually, openWith, STORE_SETTINGS, silentLog } from "../support/store.ts";

const ADD_JOB =
  "select synedrix_jobs.add_job('wake', json_build_object('kind', $1::text), run_at := now(), max_attempts := 1)";
const misconfigured = (pattern: RegExp) => ({ name: "ConfigurationError", message: expect.stringMatching(pattern) });

async function open(
  databaseUrl: string,
  { ca = undefined as string | undefined, timeouts = {}, log = silentLog } = {},
) {
  const settings = { ...STORE_SETTINGS, databaseUrl, databaseCaCert: ca };
  const database = await openPostgres(settings, log, { ...POSTGRES_TIMEOUTS, ...timeouts });
  onTestFinished(() => database.close());
  return database;
}

async function newDatabaseUrl(): Promise<string> {
  const { url, drop } = await createTestDatabase();
  onTestFinished(drop);
  return url as string;
}

async function startWorker(url: string) {
  const database = await open(url);
  const calls: (WakeKind | "hourly")[] = [];
  const onHourly = async () => void calls.push("hourly");
  const jobs = await startJobs({ pool: database.pool, log: silentLog, onWake: (kind) => calls.push(kind), onHourly });
  onTestFinished(jobs.stop);
  return { database, calls, jobs };
}

/** A relay whose open connections can go silent without closing, as after a failover. */
async function startRelay(url: string) {
  const server = new URL(url);
  const sockets: Socket[] = [];
  const relay = createServer({ allowHalfOpen: true }, (near) => {
    const far = connect(Number(server.port || 5432), server.hostname);
    for (const socket of [near, far]) sockets.push(socket.on("error", () => {}));
    near.pipe(far).pipe(near);
  }).listen(0, "127.0.0.1");
  await once(relay, "listening");
  onTestFinished(() => {
    for (const socket of sockets) socket.destroy();
    relay.close();
  });
  return {
    url: Object.assign(new URL(url), { host: `127.0.0.1:${(relay.address() as AddressInfo).port}` }).href,
    silence: () => sockets.map((socket) => socket.unpipe()),
  };
}

test.each([
  ["mysql://u:hunter2@127.0.0.1/x", /must look like/],
  ["postgres://u:hunter2#@127.0.0.1/x", /percent-encoded/],
  ["postgres://u:hunter2@127.0.0.1/x?sslmode=yes", /sslmode must be/],
  ["postgres://u:hunter2@127.0.0.1/x?sslrootcert=no-such-file", /sslrootcert names cannot be read/],
])("refuses %s without repeating the password", async (databaseUrl, pattern) => {
  const error = await openWith({ databaseUrl }).catch((thrown) => thrown);
  expect(error).toMatchObject(misconfigured(pattern));
  expect(error.message).not.toContain("hunter2");
});

describe.skipIf(!hasPostgres)("PostgreSQL", () => {
  test("lives through the loss of idle, busy and mid-transaction connections", async () => {
    const url = await newDatabaseUrl();
    const database = await open(url);
    const endBackends = () =>
      queryOnce(
        url,
        `select pg_terminate_backend(pid, 30000) from pg_stat_activity
         where datname = current_database() and pid <> pg_backend_pid() and backend_type = 'client backend'`,
      );
    await endBackends();
    await eventually(() => expect(database.pool.totalCount).toBe(0));
    await expect(database.query("select pg_terminate_backend(pg_backend_pid())")).rejects.toThrow(DatabaseUnavailable);
    await expect(database.transaction(endBackends)).rejects.toThrow(DatabaseUnavailable);
    expect(await database.query("select 1 as n")).toEqual([{ n: 1 }]);
  });

  test("gives up on a connection that has gone silent", async () => {
    const relay = await startRelay(await newDatabaseUrl());
    const database = await open(relay.url, { timeouts: { queryMs: 1000 } });
    relay.silence();
    await expect(database.query("select 1")).rejects.toThrow(DatabaseUnavailable);
    expect(await eventually(() => database.query("select 1 as n"))).toEqual([{ n: 1 }]);
    relay.silence();
    await database.close();
  });

  test("limits idleness inside a transaction, and leaves nothing set on the session", async () => {
    const database = await open(await newDatabaseUrl());
    const show = "select current_setting('idle_in_transaction_session_timeout') as setting";
    const before = await database.query(show);
    expect(await database.transaction((transaction) => transaction.query(show))).toEqual([{ setting: "10s" }]);
    expect(await database.query(show)).toEqual(before);
  });

  test("deletes a job that a killed worker left locked, and runs the hourly task", async () => {
    const url = await newDatabaseUrl();
    const database = await open(url);
    await migrateJobs(database.pool);
    await database.query(ADD_JOB, ["run"]);
    await database.query(
      "update synedrix_jobs._private_jobs set attempts = 1, locked_by = 'killed', locked_at = now() - interval '5 hours'",
    );
    const { calls } = await startWorker(url);
    await database.query("select synedrix_jobs.add_job('hourly')");
    await eventually(async () => expect(await database.query("select id from synedrix_jobs.jobs")).toEqual([]));
    expect(new Set(calls)).toEqual(new Set(["hourly"]));
    expect(await database.query("select identifier from synedrix_jobs._private_known_crontabs")).toHaveLength(1);
  });
});

describe.each([
  { route: "directly", available: hasPostgres, pooled: false },
  { route: "through PgBouncer", available: hasPgBouncer, pooled: true },
])("replicas that connect $route", ({ available, pooled }) => {
  test.skipIf(!available)("migrate at the same time, and then take jobs", async () => {
    const direct = await newDatabaseUrl();
    const pooler = pooled ? await startPgBouncer(direct) : undefined;
    if (pooler) onTestFinished(pooler.stop);
    const url = pooler?.url ?? direct;
    const replicas = await Promise.all(Array.from({ length: 8 }, () => open(url)));
    const applied = await Promise.all(replicas.map(({ pool, ...rest }) => migrateJobs(pool).then(() => migrate(rest))));
    expect(applied.flat()).toEqual(readdirSync(new URL("../../migrations", import.meta.url)).sort());

    const { database, calls } = await startWorker(url);
    for (const kind of ["run", "from a newer version", "delivery", "expiry"]) await database.query(ADD_JOB, [kind]);
    await eventually(async () => expect(await database.query("select id from synedrix_jobs.jobs")).toEqual([]));
    expect(calls.filter((call) => call !== "hourly").sort()).toEqual(["delivery", "expiry", "run"]);
    expect(await database.query("select name from pg_prepared_statements")).toEqual([]);
  });
});

describe.skipIf(!postgresBin("initdb"))("a server with a private CA", () => {
  let cluster: Cluster;
  let ca: string;
  beforeAll(async () => {
    cluster = await startCluster({ tls: true });
    ca = readFileSync(cluster.caFile as string, "utf8");
  });
  afterAll(() => cluster.destroy());

  async function usesTls(url: string, options = {}) {
    const database = await open(url, options);
    return (await database.query("select ssl from pg_stat_ssl where pid = pg_backend_pid()"))[0]?.ssl;
  }

  test("is reached with the CA, however the URL asks for TLS", async () => {
    for (const query of ["", "?sslmode=require", "?sslmode=verify-full", "?sslmode=verify-ca", "?ssl=true"]) {
      expect(await usesTls(cluster.url + query, { ca })).toBe(true);
    }
    expect(await usesTls(`${cluster.url}?sslmode=require&sslrootcert=${cluster.caFile}`)).toBe(true);
    expect(await usesTls(`${cluster.url}?sslmode=disable`, { ca })).toBe(false);
  });

  test("is refused without the CA, or under a name that its certificate lacks", async () => {
    await expect(open(`${cluster.url}?sslmode=require`)).rejects.toMatchObject(misconfigured(/Set DATABASE_CA_CERT/));
    const renamed = cluster.url.replace("127.0.0.1", "localhost");
    await expect(open(renamed, { ca })).rejects.toMatchObject(misconfigured(/host name on the server's certificate/));
    expect(await usesTls(`${renamed}?sslmode=verify-ca`, { ca })).toBe(true);
  });

  test("names a wrong password, a missing database, a wrong encoding and a missing right", async () => {
    await queryOnce(cluster.url, "create role app login password 'right'");
    await queryOnce(cluster.url, "create database latin encoding 'LATIN1' template template0");
    const changed = (parts: Partial<URL>) => open(Object.assign(new URL(cluster.url), parts).href);
    await expect(changed({ username: "app", password: "wrong" })).rejects.toMatchObject(
      misconfigured(/user and password/),
    );
    await expect(changed({ username: "app" })).rejects.toMatchObject(misconfigured(/user and password/));
    await expect(changed({ pathname: "absent" })).rejects.toMatchObject(misconfigured(/Create the database/));
    await expect(changed({ pathname: "latin" })).rejects.toMatchObject(misconfigured(/LATIN1.*UTF8/));
    const unprivileged = await changed({ username: "app", password: "right" });
    await expect(migrate(unprivileged)).rejects.toMatchObject(misconfigured(/Grant .* CREATE/));
  });

  test("is waited for at start-up, but not for ever", async () => {
    await cluster.stop();
    await expect(open(cluster.url, { timeouts: { startUpMs: 1 } })).rejects.toMatchObject(
      misconfigured(/ECONNREFUSED.*Start it/),
    );
    const lines: string[] = [];
    const opening = open(cluster.url, { log: pino({}, { write: (line) => void lines.push(line) }) });
    await eventually(() => expect(lines.join()).toContain("Waiting"));
    await cluster.start();
    expect(await (await opening).query("select 1 as n")).toEqual([{ n: 1 }]);
  });

  test("can crash under working jobs, which go on afterwards and can be stopped while it is down", async () => {
    const { database, calls, jobs } = await startWorker(cluster.url);
    await database.query(`${ADD_JOB} from generate_series(1, 200)`, ["run"]);
    await eventually(() => expect(calls).toContain("run"));
    await cluster.restart("immediate");
    await queryOnce(cluster.url, ADD_JOB, ["expiry"]);
    await eventually(() => expect(calls).toContain("expiry"));
    await cluster.stop("immediate");
    await jobs.stop();
    await expect(database.query("select 1")).rejects.toThrow(DatabaseUnavailable);
  });
});

test.skipIf(!hasPostgres)("the job queue can be stopped while its LISTEN is failing", async () => {
  const { pool } = await open(await newDatabaseUrl());
  const [listening, refused, released] = [latch(), latch(), latch()];
  let goodbyes = 0;
  pool.on("acquire", (client) => {
    client.query = function (this: unknown, sql, ...rest) {
      if (String(sql).startsWith("LISTEN")) {
        listening.open();
        return refused.opened.then(() => Promise.reject(new Error("read ECONNRESET")));
      }
      const result = Object.getPrototypeOf(client).query.call(this, sql, ...rest);
      if (String(sql).startsWith("UNLISTEN") && ++goodbyes === 2) result.then(() => setImmediate(released.open));
      return result;
    };
  });
  const jobs = await startJobs({ pool, log: silentLog, onWake: () => {}, onHourly: async () => {} });
  await listening.opened;
  await jobs.stop();
  const rejections: unknown[] = [];
  const note = (error: unknown) => rejections.push(error);
  process.on("unhandledRejection", note);
  onTestFinished(() => void process.off("unhandledRejection", note));
  refused.open();
  await released.opened;
  expect(rejections).toEqual([]);
});
