import type pg from "pg";
import type { Logger } from "pino";
import type { Settings } from "../settings/settings.ts";
import type { Database } from "./database.ts";
import { openPostgres } from "./postgres.ts";

export type DatabaseSettings = Pick<
  Settings,
  "databaseUrl" | "databaseCaCert" | "databasePoolSize" | "dataDir" | "replicaTimeoutMs"
>;

/** Only a PostgreSQL server has a `pool`. */
export async function openDatabase(settings: DatabaseSettings, log: Logger): Promise<Database & { pool?: pg.Pool }> {
  const { databaseUrl } = settings;
  if (databaseUrl) return openPostgres({ ...settings, databaseUrl }, log);
  const { openEmbedded } = await import("./embedded.ts");
  return openEmbedded(settings.dataDir, log);
}
