import { existsSync } from "node:fs";
import { mkdir, rm, writeFile } from "node:fs/promises";
import { join, resolve } from "node:path";
import { setImmediate as nextTurn } from "node:timers/promises";
import { PGlite, type Transaction, types } from "@electric-sql/pglite";
import type { Logger } from "pino";
import { ConfigurationError, messageOf } from "../contract/errors.ts";
import { type Database, DatabaseUnavailable, isOutageState, type Queryable } from "./database.ts";
import { readEmptyCluster } from "./empty-cluster.ts";
import { lockFolder } from "./folder-lock.ts";

const IN_MEMORY = ":memory:";

/** PGlite is made to give and take the types that `pg` does. Buffer's hex conversion is far quicker than its own. */
const CONVERSIONS = {
  parsers: {
    [types.INT8]: (text: string) => Number(text),
    [types.BYTEA]: (text: string) => Buffer.from(text.slice(2), "hex"),
  },
  serializers: {
    [types.BYTEA]: (bytes: Buffer) => `\\x${bytes.toString("hex")}`,
  },
};

export async function openEmbedded(dataDir: string, log: Logger): Promise<Database> {
  if (dataDir === IN_MEMORY)
    return asDatabase(
      await PGlite.create({ ...CONVERSIONS, loadDataDir: await readEmptyCluster() }),
      () => true,
      async () => {},
    );
  const folder = resolve(dataDir);
  let held = true;
  let unlock: (() => Promise<void>) | undefined;
  try {
    await mkdir(folder, { recursive: true, mode: 0o700 });
    unlock = await lockFolder(folder, () => {
      held = false;
      log.error({ folder }, "The lock on DATA_DIR was lost, so nothing more is written there. Restart this process.");
    });
    return asDatabase(await openOnDisk(folder), () => held, unlock);
  } catch (error) {
    await unlock?.();
    if (error instanceof ConfigurationError) throw error;
    throw new ConfigurationError(
      `The embedded database in ${folder} cannot be opened (${messageOf(error)}). ` +
        "Check that the folder is writable, choose another DATA_DIR, or set DATABASE_URL.",
    );
  }
}

async function openOnDisk(folder: string): Promise<PGlite> {
  const cluster = join(folder, "postgres");
  // While this file exists the cluster holds nothing of ours, and may be half made.
  const unfinished = join(folder, "initialising");
  if (existsSync(unfinished)) await rm(cluster, { recursive: true, force: true });
  const isNew = !existsSync(cluster);
  if (isNew) await writeFile(unfinished, "");
  const loadDataDir = isNew ? await readEmptyCluster() : undefined;
  const engine = await PGlite.create(cluster, { ...CONVERSIONS, loadDataDir });
  await rm(unfinished, { force: true });
  return engine;
}

function asDatabase(engine: PGlite, isLocked: () => boolean, unlock: () => Promise<void>): Database {
  let last: Promise<unknown> = Promise.resolve();
  let closing: Promise<void> | undefined;

  // PGlite never yields to the event loop, so a chain of statements would starve sockets and timers.
  function inTurn<Result>(work: () => Promise<Result>): Promise<Result> {
    if (closing) return Promise.reject(new DatabaseUnavailable("The embedded database is closed"));
    const result = last.then(async () => {
      await nextTurn();
      if (!isLocked()) throw new DatabaseUnavailable("The embedded database lost its lock on DATA_DIR");
      return work().catch((cause: unknown) => {
        if (!isOutageState(Object(cause).code)) throw cause;
        throw new DatabaseUnavailable(`The embedded database is unavailable: ${messageOf(cause)}`, { cause });
      });
    });
    last = result.catch(() => {});
    return result;
  }

  async function close(): Promise<void> {
    await last;
    // Closing writes a checkpoint, which must not land in a folder that another process now has.
    if (!isLocked()) return;
    await engine.close();
    await unlock();
  }

  return {
    query: (sql, parameters) => inTurn(() => asQueryable(engine).query(sql, parameters)),
    transaction: (work) => inTurn(() => engine.transaction((transaction) => work(asQueryable(transaction)))),
    close: () => (closing ??= close()),
  };
}

function asQueryable(target: PGlite | Transaction): Queryable {
  return {
    async query<Row>(sql: string, parameters: readonly unknown[] = []) {
      // As with `pg`, text without parameters may hold several statements.
      const result = parameters.length > 0 ? await target.query(sql, [...parameters]) : (await target.exec(sql)).at(-1);
      return (result?.rows ?? []) as Row[];
    },
  };
}
