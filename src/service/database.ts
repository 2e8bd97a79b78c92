import type { Logger } from "pino";
import { migrate } from "../store/migrate.ts";
import { type DatabaseSettings, openDatabase } from "../store/open-database.ts";

export async function openMigratedDatabase(settings: DatabaseSettings, log: Logger): ReturnType<typeof openDatabase> {
  const database = await openDatabase(settings, log);
  try {
    const applied = await migrate(database);
    if (applied.length > 0) log.info({ applied }, "migrated the database");
    // The queue is loaded on demand, since the embedded database has no use for it.
    if (database.pool) await (await import("../store/jobs.ts")).migrateJobs(database.pool);
    return database;
  } catch (error) {
    await database.close();
    throw error;
  }
}
