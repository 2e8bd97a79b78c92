import { hash } from "node:crypto";
import { readdir, readFile } from "node:fs/promises";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { ConfigurationError, messageOf } from "../contract/errors.ts";
import type { Database, Queryable } from "./database.ts";

const MIGRATIONS = fileURLToPath(new URL("../../migrations", import.meta.url));
const MIGRATION_NAME = /^\d{3}_.+\.sql$/;
const INSUFFICIENT_PRIVILEGE = "42501";
const DEADLOCK = "40P01";
const MAX_TRIES = 5;

/**
 * Running replicas take their locks in other orders than a migration does, and PostgreSQL ends one side of a deadlock.
 * With every lock taken first, a deadlock can come only before any work, when it is cheap to try again.
 */
const LOCK_EVERY_TABLE = `do $$ begin execute (
  select 'lock table ' || string_agg(format('synedrix.%I', tablename), ', ' order by tablename <> 'runs', tablename)
  from pg_tables where schemaname = 'synedrix'); end $$`;

interface Migration {
  name: string;
  sql: string;
  checksum: string;
}

/** Applies what the database lacks, all or nothing, and returns the names. Newer migrations there are left alone. */
export async function migrate(database: Database, folder = MIGRATIONS): Promise<string[]> {
  const migrations = await readMigrations(folder);
  for (let tries = 1; ; tries += 1) {
    try {
      return await database.transaction((transaction) => applyMissing(transaction, migrations));
    } catch (error) {
      const { code } = error as { code?: string };
      if (code === DEADLOCK && tries < MAX_TRIES) continue;
      if (code !== INSUFFICIENT_PRIVILEGE) throw error;
      throw new ConfigurationError(
        `The database cannot be migrated: ${messageOf(error)}. Grant the user in DATABASE_URL CREATE on the database.`,
      );
    }
  }
}

async function readMigrations(folder: string): Promise<Migration[]> {
  const names = (await readdir(folder)).filter((name) => MIGRATION_NAME.test(name)).sort();
  return Promise.all(
    names.map(async (name) => {
      const sql = (await readFile(join(folder, name), "utf8")).replaceAll("\r\n", "\n");
      return { name, sql, checksum: hash("sha256", sql) };
    }),
  );
}

async function applyMissing(transaction: Queryable, migrations: Migration[]): Promise<string[]> {
  await transaction.query("select pg_advisory_xact_lock(hashtextextended('synedrix.migrations', 0))");
  const applied = await appliedChecksums(transaction);
  const changed = migrations.find(({ name, checksum }) => applied.has(name) && applied.get(name) !== checksum);
  if (changed) {
    throw new ConfigurationError(
      `migrations/${changed.name} differs from the one applied to this database. ` +
        "Restore the file, and put the change in a new migration.",
    );
  }
  const missing = migrations.filter(({ name }) => !applied.has(name));
  if (missing.length > 0) await transaction.query(LOCK_EVERY_TABLE);
  for (const { name, sql, checksum } of missing) {
    await transaction.query(sql);
    await transaction.query("insert into synedrix.migrations (name, checksum) values ($1, $2)", [name, checksum]);
  }
  return missing.map(({ name }) => name);
}

async function appliedChecksums(transaction: Queryable): Promise<Map<string, string>> {
  // The table is looked up first, since `if not exists` needs the right to create even when there is nothing to create.
  const ledger = await transaction.query(
    "select 1 from pg_tables where schemaname = 'synedrix' and tablename = 'migrations'",
  );
  if (ledger.length === 0) {
    await transaction.query(`
      create schema if not exists synedrix;
      create table synedrix.migrations (
        name text primary key,
        checksum text not null,
        applied_at timestamptz not null default now()
      )`);
  }
  const rows = await transaction.query<Omit<Migration, "sql">>("select name, checksum from synedrix.migrations");
  return new Map(rows.map(({ name, checksum }) => [name, checksum]));
}
