import { pino } from "pino";
import { vi } from "vitest";
import { migrate } from "../../src/store/migrate.ts";
import { type DatabaseSettings, openDatabase } from "../../src/store/open-database.ts";
import { createTestDatabase, hasPostgres } from "./postgres.ts";

export const silentLog = pino({ level: "silent" });
export const STORE_SETTINGS = { dataDir: ":memory:", databasePoolSize: 6, replicaTimeoutMs: 10_000 };
export const ENGINES = hasPostgres ? (["PostgreSQL", "embedded"] as const) : (["embedded"] as const);

export function openWith(settings: Partial<DatabaseSettings>) {
  return openDatabase({ ...STORE_SETTINGS, ...settings }, silentLog);
}

/** A migrated database of its own, which `close` also removes. */
export async function openMigrated(engine: (typeof ENGINES)[number]) {
  const server = engine === "PostgreSQL" ? await createTestDatabase() : undefined;
  const database = await openWith({ databaseUrl: server?.url });
  await migrate(database);
  return { ...database, close: () => database.close().then(server?.drop) };
}

export function eventually<Result>(check: () => Result | Promise<Result>): Promise<Result> {
  return vi.waitFor(check, { timeout: 45_000, interval: 20 });
}
