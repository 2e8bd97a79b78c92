import { randomBytes } from "node:crypto";
import { queryOnce, startCluster } from "../../test/support/postgres.ts";
import { BUILT_SERVICE, inBench, type Server, startServer } from "./processes.ts";

export const KEYS = { invoker: randomBytes(16).toString("hex"), approver: randomBytes(16).toString("hex") };
export const API_KEYS = JSON.stringify(Object.entries(KEYS).map(([name, secret]) => ({ name, secret, roles: [name] })));

export type Lab = Awaited<ReturnType<typeof openLab>>;
export type Side = Server & { databaseUrl: string };
type Env = Record<string, string>;

/** One PostgreSQL with `fsync` on, and the instant model and tool in a process of their own. */
export async function openLab() {
  const cluster = await startCluster({ fsync: true });
  const outside = await startServer([inBench("support/outside.mjs")]);
  const servers: Server[] = [];
  async function newDatabase(): Promise<string> {
    const name = `bench_${randomBytes(6).toString("hex")}`;
    await queryOnce(cluster.url, `create database ${name}`);
    return Object.assign(new URL(cluster.url), { pathname: name }).href;
  }
  async function start(words: string[], env: Env): Promise<Side> {
    const databaseUrl = env.DATABASE_URL ?? (await newDatabase());
    const server = await startServer(words, { OUTSIDE_URL: outside.url, DATABASE_URL: databaseUrl, ...env });
    servers.push(server);
    return { ...server, databaseUrl };
  }
  const stopServers = () => Promise.all(servers.splice(0).map((server) => server.stop()));
  return {
    cluster,
    stopServers,
    /** With default settings, and keys on. */
    product: (env: Env = {}, nodeFlags: string[] = []) =>
      start([...nodeFlags, ...BUILT_SERVICE], { PORT: "0", GRAPHS_DIR: inBench("registry"), API_KEYS, ...env }),
    tracing: { OTEL_EXPORTER_OTLP_ENDPOINT: outside.url },
    peer: (name: "stock" | "dbos") => start([inBench(`peers/${name}.mjs`)], {}),
    async close() {
      await stopServers();
      await outside.stop();
      await cluster.destroy();
    },
  };
}

/** Tables, indexes and TOAST, with dead rows gone. */
export async function storedBytes({ databaseUrl }: Side): Promise<number> {
  const tables = await queryOnce<{ name: string }>(
    databaseUrl,
    "select relid::regclass::text as name from pg_stat_user_tables",
  );
  await queryOnce(databaseUrl, `vacuum full ${tables.map(({ name }) => name).join(", ")}`);
  const sql = "select sum(pg_total_relation_size(relid)) as bytes from pg_stat_user_tables";
  return Number((await queryOnce<{ bytes: string }>(databaseUrl, sql))[0].bytes);
}

/** PostgreSQL publishes this count up to ten seconds late. */
export async function transactionCount({ databaseUrl }: Side): Promise<number> {
  const sql = "select xact_commit + xact_rollback as count from pg_stat_database where datname = current_database()";
  return Number((await queryOnce<{ count: string }>(databaseUrl, sql))[0].count);
}
