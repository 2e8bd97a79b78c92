import { execFile } from "node:child_process";
import { randomBytes } from "node:crypto";
import { existsSync, readdirSync } from "node:fs";
import { appendFile, chmod, mkdtemp, readFile, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { promisify } from "node:util";
import pg from "pg";
import { findProgram, freePort, PATH_FOLDERS, serverHome } from "./server-process.ts";

const execute = promisify(execFile);
const DEBIAN_VERSIONS = "/usr/lib/postgresql";

/** Whether `createTestDatabase` has a server. A test that calls `startCluster` needs `postgresBin("initdb")` instead. */
export const hasPostgres = Boolean(process.env.TEST_DATABASE_URL);

/** The path of a PostgreSQL program, or undefined. PG_BIN, when set, is the only place searched. */
export function postgresBin(name: string): string | undefined {
  if (process.env.PG_BIN) return findProgram(name, [process.env.PG_BIN]);
  const versions = existsSync(DEBIAN_VERSIONS) ? readdirSync(DEBIAN_VERSIONS) : [];
  const debian = versions.sort((a, b) => Number(b) - Number(a)).map((version) => join(DEBIAN_VERSIONS, version, "bin"));
  const folders = [...PATH_FOLDERS, ...debian];
  // Client-only packages ship an initdb with no server behind it.
  const server = findProgram("postgres", folders);
  return server && findProgram(name, [dirname(server), ...folders]);
}

export interface TestDatabase {
  /** DATABASE_URL, or DATA_DIR when there is no server. */
  env: Record<string, string>;
  url?: string;
  /** Needs a server. */
  query<Row = Record<string, unknown>>(sql: string, parameters?: unknown[]): Promise<Row[]>;
  drop(): Promise<void>;
}

export async function createTestDatabase(): Promise<TestDatabase> {
  const serverUrl = process.env.TEST_DATABASE_URL;
  if (!serverUrl) {
    const dataDir = await mkdtemp(join(tmpdir(), "synedrix-data-"));
    return {
      env: { DATA_DIR: dataDir },
      query: () => Promise.reject(new Error("query needs a server: skip this test unless hasPostgres")),
      drop: () => rm(dataDir, { recursive: true, force: true }),
    };
  }
  const name = `synedrix_test_${randomBytes(8).toString("hex")}`;
  await queryOnce(serverUrl, `create database ${name}`);
  const url = Object.assign(new URL(serverUrl), { pathname: name }).href;
  return {
    env: { DATABASE_URL: url },
    url,
    query: (sql, parameters) => queryOnce(url, sql, parameters),
    async drop() {
      await queryOnce(serverUrl, `drop database if exists ${name} with (force)`);
    },
  };
}

/** On a connection of its own, which a test that ends backends or restarts the server cannot have broken. */
export async function queryOnce<Row>(url: string, sql: string, parameters?: unknown[]): Promise<Row[]> {
  const client = new pg.Client(url).on("error", () => {});
  await client.connect();
  try {
    return (await client.query(sql, parameters)).rows;
  } finally {
    await client.end();
  }
}

type StopMode = "fast" | "immediate";

export interface Cluster {
  /** For the user `postgres`, who alone needs no password. */
  url: string;
  /** With `tls`, the file of the private CA that signed the server's certificate, which names 127.0.0.1 only. */
  caFile?: string;
  start(): Promise<void>;
  stop(mode?: StopMode): Promise<void>;
  /** `immediate` is a crash. */
  restart(mode?: StopMode): Promise<void>;
  /** Starts a second server, which streams from this one. Destroying this one destroys both. */
  addStandby(): Promise<Standby>;
  destroy(): Promise<void>;
}

interface Standby {
  /** The standby receives nothing more. */
  fallBehind(): Promise<void>;
  /** Crashes the primary, and brings the standby up at its address, still read-only. */
  takeAddress(): Promise<void>;
  promote(): Promise<void>;
}

export async function startCluster({ fsync = false, tls = false, moreSettings = {} } = {}): Promise<Cluster> {
  const [initdb, pgCtl] = [postgresBin("initdb"), postgresBin("pg_ctl")];
  if (!initdb || !pgCtl) throw new Error("PostgreSQL's programs were not found. Install it, or set PG_BIN.");
  const home = serverHome("synedrix-postgres-");
  const [data, logFile] = [join(home.cwd, "data"), join(home.cwd, "log")];
  const control = (...words: string[]) => execute(pgCtl, ["-D", data, "-w", ...words], home);
  await execute(initdb, ["-D", data, "-U", "postgres", "-A", "trust", "-E", "UTF8", "--locale=C", "--no-sync"], home);
  if (tls) await issueCertificates({ ...home, cwd: data });
  const port = await freePort();
  const settings = {
    port,
    listen_addresses: "127.0.0.1",
    unix_socket_directories: "",
    max_connections: 400,
    fsync,
    ssl: tls,
    ...moreSettings,
  };
  const lines = Object.entries(settings).map(([name, value]) => `${name} = '${value}'\n`);
  await appendFile(join(data, "postgresql.conf"), lines.join(""));
  await writeFile(
    join(data, "pg_hba.conf"),
    "host all,replication postgres 127.0.0.1/32 trust\nhost all all 127.0.0.1/32 scram-sha-256\n",
  );

  const standbyData = join(home.cwd, "standby");
  const controlStandby = (...words: string[]) => execute(pgCtl, ["-D", standbyData, "-w", ...words], home);
  const startStandby = (at: number) => controlStandby("-l", `${logFile}.standby`, "-o", `-p ${at}`, "start");
  const stopStandby = async (mode: StopMode) => {
    if (existsSync(join(standbyData, "postmaster.pid"))) await controlStandby("-m", mode, "stop");
  };

  const cluster: Cluster = {
    url: `postgres://postgres@127.0.0.1:${port}/postgres`,
    caFile: tls ? join(data, "ca.crt") : undefined,
    async start() {
      await control("-l", logFile, "start").catch(async () => {
        throw new Error(`PostgreSQL did not start:\n${await readFile(logFile, "utf8")}`);
      });
    },
    async stop(mode = "fast") {
      if (existsSync(join(data, "postmaster.pid"))) await control("-m", mode, "stop");
    },
    async restart(mode) {
      await cluster.stop(mode);
      await cluster.start();
    },
    async addStandby() {
      const copy = ["-d", cluster.url, "-D", standbyData, "--write-recovery-conf", "--checkpoint=fast", "--no-sync"];
      await execute(postgresBin("pg_basebackup") ?? "pg_basebackup", copy, home);
      await startStandby(await freePort());
      return {
        fallBehind: () => stopStandby("fast"),
        async takeAddress() {
          await cluster.stop("immediate");
          await stopStandby("fast");
          await appendFile(join(standbyData, "postgresql.auto.conf"), "primary_conninfo = ''\n");
          await startStandby(port);
        },
        promote: async () => void (await controlStandby("promote")),
      };
    },
    async destroy() {
      await Promise.all([cluster.stop("immediate"), stopStandby("immediate")]);
      await rm(home.cwd, { recursive: true, force: true });
    },
  };
  await cluster.start();
  return cluster;
}

async function issueCertificates(home: ReturnType<typeof serverHome>): Promise<void> {
  const openssl = (words: string) => execute("openssl", words.split(" "), home);
  await writeFile(join(home.cwd, "server.ext"), "subjectAltName=IP:127.0.0.1\n");
  await openssl("req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=test-ca -keyout ca.key -out ca.crt");
  await openssl("req -newkey rsa:2048 -nodes -subj /CN=test-server -keyout server.key -out server.csr");
  await openssl(
    "x509 -req -in server.csr -CA ca.crt -CAkey ca.key -set_serial 1 -days 2 -extfile server.ext -out server.crt",
  );
  await chmod(join(home.cwd, "server.key"), 0o600);
}
