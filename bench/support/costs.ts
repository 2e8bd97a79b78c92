import { queryOnce } from "../../test/support/postgres.ts";
import type { Lab, Side } from "./lab.ts";
import { processorMs } from "./processes.ts";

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

async function backendTimes({ cluster }: Lab, database: string): Promise<Map<number, number>> {
  const sql = "select pid from pg_stat_activity where datname = $1 and backend_type = 'client backend'";
  const rows = await queryOnce<{ pid: number }>(cluster.url, sql, [database]);
  return new Map(rows.map(({ pid }) => [pid, processorMs(pid)]));
}

/** What a side spends during `work`. Statements are tracked only now, since that would slow the side that sends most. */
export async function costOf(lab: Lab, side: Side, work: () => Promise<unknown>) {
  const { url } = lab.cluster;
  const database = new URL(side.databaseUrl).pathname.slice(1);
  const track = async (level: string) => {
    await queryOnce(url, `alter system set pg_stat_statements.track = '${level}'`);
    await queryOnce(url, "select pg_reload_conf(), pg_stat_statements_reset()");
  };
  await track("top");
  const before = { service: processorMs(side.child.pid), backends: await backendTimes(lab, database) };
  await work();
  const serviceMs = processorMs(side.child.pid) - before.service;
  let postgresMs = 0;
  for (const [pid, ms] of await backendTimes(lab, database)) postgresMs += ms - (before.backends.get(pid) ?? 0);
  const [sums] = await queryOnce<{ statements: number; pages: number; walBytes: number }>(
    url,
    `select sum(calls)::float as statements, sum(shared_blks_hit + shared_blks_read)::float as pages,
       sum(wal_bytes)::float as "walBytes"
     from pg_stat_statements join pg_database on pg_database.oid = dbid where datname = $1`,
    [database],
  );
  await track("none");
  return { ...sums, serviceMs, postgresMs };
}
