import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import pg from "pg";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { claimDeliveries } from "../../src/store/deliveries.ts";
import { migrate } from "../../src/store/migrate.ts";
import { createDeployment, type Deployment, iterativeAgent } from "../support/deployment.ts";
import { hasPostgres } from "../support/postgres.ts";
import { eventually, openWith } from "../support/store.ts";

describe.skipIf(!hasPostgres)("a database that replicas of the last release are using", () => {
  let deployment: Deployment;
  let database: Awaited<ReturnType<typeof openWith>>;
  beforeAll(async () => {
    deployment = await createDeployment({ registry: { agents: { agent: iterativeAgent([]) } } });
    deployment.model.script(() => "Done.");
    const replica = await deployment.start();
    for (const invocation_id of ["old", "new"]) await replica.invoke({ invocation_id });
    await replica.stop();
    database = await openWith({ databaseUrl: deployment.database.url });
  });
  afterAll(async () => {
    await database?.close();
    await deployment?.close();
  });

  test("leaves the deliveries of a run in format 2 to a current replica", async () => {
    await database.query("update synedrix.runs set guard = case when invocation_id = 'new' then 0 end");
    await database.query(
      `insert into synedrix.deliveries (id, run_id, seq, target, type)
       select gen_random_uuid(), id, 1, 'callback', 'invocation.ended' from synedrix.runs`,
    );
    const claimedAsBefore = await database.query(
      `update synedrix.deliveries set attempts = attempts + 1, due_at = now() + interval '1 minute'
       returning (select invocation_id from synedrix.runs where id = run_id)`,
    );
    expect(claimedAsBefore).toEqual([{ invocation_id: "old" }]);
    const claimed = await claimDeliveries(database, { callback: 9, events: 0, hitl_gateway: 0 }, 60_000);
    expect(claimed).toMatchObject([{ invocationId: "new", attempts: 1 }]);
  });

  test("is migrated, and does the work once, though a heartbeat takes its locks in the other order", async () => {
    const folder = await mkdtemp(join(tmpdir(), "synedrix-migrations-"));
    onTestFinished(() => rm(folder, { recursive: true }));
    // A sequence counts the tries that get as far as the work, since a rollback does not undo it.
    await database.query("create sequence public.tries");
    const work = ["runs", "replicas"].map((table) => `alter table synedrix.${table} add column more integer;`);
    await writeFile(join(folder, "900_more.sql"), ["select nextval('public.tries');", ...work].join("\n"));
    const heartbeat = new pg.Client(deployment.database.url);
    await heartbeat.connect();
    onTestFinished(() => heartbeat.end());
    // The heartbeat looks for a deadlock only after a minute, so the migration is the side that PostgreSQL ends.
    await heartbeat.query("begin; set local deadlock_timeout = '1min'; delete from synedrix.replicas");
    const migrating = migrate(database, folder);
    const waits = "select from pg_locks where not granted and relation = 'synedrix.replicas'::regclass";
    const onThisDatabase = "and database = (select oid from pg_database where datname = current_database())";
    await eventually(async () => expect(await database.query(`${waits} ${onThisDatabase}`)).toHaveLength(1));
    await heartbeat.query("select from synedrix.runs; commit");
    expect(await migrating).toEqual(["900_more.sql"]);
    expect(await database.query("select last_value::integer from public.tries")).toEqual([{ last_value: 1 }]);
  });
});
