import { postgresBin, startCluster } from "./postgres.ts";

/** Gives every test file a PostgreSQL server through TEST_DATABASE_URL, wherever one can be had. */
export default async function setup(): Promise<(() => Promise<void>) | undefined> {
  if (process.env.TEST_DATABASE_URL) return undefined;
  if (postgresBin("initdb")) {
    const cluster = await startCluster();
    process.env.TEST_DATABASE_URL = cluster.url;
    return cluster.destroy;
  }
  const hint = "Install PostgreSQL 15 or newer, or set PG_BIN or TEST_DATABASE_URL.";
  if (process.env.REQUIRE_POSTGRES === "1") throw new Error(`REQUIRE_POSTGRES is set and there is no server. ${hint}`);
  console.warn(
    `No PostgreSQL found: tests use the embedded database, and those that need a server are skipped. ${hint}`,
  );
  return undefined;
}
