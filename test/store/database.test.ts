import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import type { Database } from "../../src/store/database.ts";
import { migrate } from "../../src/store/migrate.ts";
import { ENGINES, openMigrated } from "../support/store.ts";

describe.each(ENGINES)("a database on %s", (engine) => {
  let database: Database;
  beforeAll(async () => {
    database = await openMigrated(engine);
  });
  afterAll(() => database.close());

  test("takes and gives the promised types", async () => {
    const row = {
      bytes: Buffer.of(0, 92, 255),
      time: new Date(1_700_000_000_123),
      big: 2 ** 40,
      list: ["a,b", '"\\', "NULL", ""],
      yes: true,
      nothing: null,
      document: { a: [1] },
    };
    const rows = await database.query(
      `select $1::bytea as bytes, $2::timestamptz as time, $3::bigint as big, $4::text[] as list,
         $5::boolean as yes, $6::bytea as nothing, $7::jsonb as document`,
      Object.values({ ...row, document: JSON.stringify(row.document) }),
    );
    expect(rows).toStrictEqual([row]);
  });

  test("passes an SQL error on with its code, and goes on working", async () => {
    await expect(database.query("select 1 / $1::int", [0])).rejects.toMatchObject({ code: "22012" });
    expect(await database.query("select 1 as n")).toEqual([{ n: 1 }]);
  });

  test("rolls back a transaction that throws, but not a statement made beside it", async () => {
    await database.query("create table notes (n int)");
    let beside: Promise<unknown> | undefined;
    const failing = database.transaction(async (transaction) => {
      await transaction.query("insert into notes values (1)");
      beside = database.query("insert into notes values (2)");
      throw new Error("changed my mind");
    });
    await expect(failing).rejects.toThrow("changed my mind");
    await beside;
    await database.transaction((transaction) => transaction.query("insert into notes values (3)"));
    expect(await database.query("select n from notes order by n")).toEqual([{ n: 2 }, { n: 3 }]);
  });

  test("applies migrations once and all or nothing, allows newer ones, and refuses a changed one", async () => {
    const folder = await mkdtemp(join(tmpdir(), "synedrix-migrations-"));
    onTestFinished(() => rm(folder, { recursive: true }));
    await writeFile(join(folder, "900_a.sql"), "create table synedrix.a (n int);\n");
    await writeFile(join(folder, "901_b.sql"), "select 1 / 0");
    await expect(migrate(database, folder)).rejects.toMatchObject({ code: "22012" });
    await writeFile(join(folder, "901_b.sql"), "select 1");
    expect(await migrate(database, folder)).toEqual(["900_a.sql", "901_b.sql"]);
    expect(await migrate(database)).toEqual([]);
    await writeFile(join(folder, "900_a.sql"), "create table synedrix.a (n int);\r\n");
    expect(await migrate(database, folder)).toEqual([]);
    await writeFile(join(folder, "900_a.sql"), "create table synedrix.a (n text);\n");
    await expect(migrate(database, folder)).rejects.toThrow(/900_a.sql differs/);
  });
});
