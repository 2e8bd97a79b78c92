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
  const moreSettings = { shared_preload_libraries: "pg_stat_statements", "pg_stat_statements.track": "none" };
  const cluster = await startCluster({ fsync: true, moreSettings });
  await queryOnce(cluster.url, "create extension pg_stat_statements");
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
    product: (env: Env = {}, nodeFlags: string[] = [], command = BUILT_SERVICE) =>
      start([...nodeFlags, ...command], { PORT: "0", GRAPHS_DIR: inBench("registry"), API_KEYS, ...env }),
    tracing: { OTEL_EXPORTER_OTLP_ENDPOINT: outside.url },
    tracedBytes: async () => Number(await (await fetch(`${outside.url}/traced-bytes`)).text()),
    peer: (name: "stock" | "dbos") => start([inBench(`peers/${name}.mjs`)], {}),
    async close() {
      await stopServers();
      await outside.stop();
      await cluster.destroy();
    },
  };
}
