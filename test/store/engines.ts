import { randomUUID } from "node:crypto";
import { afterAll, beforeAll } from "vitest";
import { createCodec } from "../../src/store/codec.ts";
import { Journal, newJournalPosition } from "../../src/store/journal.ts";
import { migrate } from "../../src/store/migrate.ts";
import { createStore, type Store } from "../../src/store/store.ts";
import { hasPgBouncer, startPgBouncer } from "../support/pgbouncer.ts";
import { createTestDatabase } from "../support/postgres.ts";
import { ENGINES, openWith } from "../support/store.ts";

const STRICT = "PgBouncer and repeatable read";
export const SETUPS = [...ENGINES, ...(hasPgBouncer ? [STRICT] : [])];
export const KEY = { id: "first", key: Buffer.alloc(32, 1) };

/** Gives the `describe` one database, and the stores of two replicas on it. The embedded database has no address. */
export function shareStores(setup: string) {
  const shared = {} as { store: Store; other: Store; databaseUrl: string | undefined };
  const closers: (() => Promise<unknown>)[] = [];
  beforeAll(async () => {
    const server = setup === "embedded" ? undefined : await createTestDatabase();
    let databaseUrl = server?.url;
    if (server) closers.push(server.drop);
    if (server && databaseUrl && setup === STRICT) {
      const name = new URL(databaseUrl).pathname.slice(1);
      await server.query(`alter database ${name} set default_transaction_isolation = 'repeatable read'`);
      const pooler = await startPgBouncer(databaseUrl);
      closers.push(pooler.stop);
      databaseUrl = pooler.url;
    }
    const database = await openWith({ databaseUrl });
    const second = server ? await openWith({ databaseUrl }) : database;
    closers.push(database.close, second.close);
    await migrate(database);
    shared.databaseUrl = databaseUrl;
    shared.store = createStore(database, createCodec([KEY]), { withJobs: false });
    shared.other = createStore(second, createCodec([KEY]), { withJobs: false });
  });
  afterAll(async () => {
    for (const close of closers.reverse()) await close();
  });
  return shared;
}

/** Stores a run that is `running` on `owner`, and gives its journal. */
export function startRun(store: Store, tenant: string, owner = randomUUID(), needs = ["agent:agent"]) {
  return storeRun(store, tenant, { owner, needs, maxQueued: 1000 });
}

/** With no `owner`, the run is queued. */
export async function storeRun(
  store: Store,
  tenant: string,
  { owner, needs, maxQueued }: { owner?: string; needs: string[]; maxQueued: number },
) {
  const id = randomUUID();
  const journal = new Journal(store, newJournalPosition(id));
  const identity = {
    ...{ id, tenant, invocation_id: id, request_digest: "", correlation_id: id, causation_id: null },
    ...{ agent_id: "agent", agent_version: "1", mode: "self-hosted" as const, durability: "sync" as const },
    ...{ trace_id: "", thread_id: null, turn: null, parent_id: null, created_at: new Date() },
  };
  journal.append("invocation.started", {});
  const run = { identity, subjectId: null, needs, callbackUrl: undefined, maxQueued };
  await journal.commit({ status: owner ? "running" : "queued", owner, run });
  return journal;
}
