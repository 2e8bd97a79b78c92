import { randomBytes, randomUUID } from "node:crypto";
import { Annotation, START, StateGraph } from "@langchain/langgraph";
import { afterAll, beforeAll, beforeEach, describe, expect, test } from "vitest";
import { createCodec } from "../../src/store/codec.ts";
import type { Database } from "../../src/store/database.ts";
import { MAX_MEMORY_BYTES, MemoryFenced, MemoryStore, type MemoryStoreOptions } from "../../src/store/memories.ts";
import { promptCopies } from "../../src/store/prompt-copies.ts";
import { ENGINES, eventually, openMigrated } from "../support/store.ts";

const codec = createCodec([{ id: "k", key: randomBytes(32) }]);
const owner = { tenant: "acme", agentId: "helper", subjectId: "s-1" };
const keysOf = (items: { key: string }[]) => items.map(({ key }) => key);

describe.each(ENGINES)("memories on %s", (engine) => {
  let database: Database;
  const storeWith = (options: Partial<MemoryStoreOptions> = {}) =>
    new MemoryStore({ database, codec, owner, runId: randomUUID(), mode: "cloud-connected", ...options });
  beforeAll(async () => {
    database = await openMigrated(engine);
  });
  beforeEach(() => database.query("delete from synedrix.memories"));
  afterAll(() => database.close());

  async function insertRunningRun() {
    const [runId, replicaId] = [randomUUID(), randomUUID()];
    await database.query(
      `insert into synedrix.runs (id, owner, invocation_id, status, revision, seq, head, created_at, tenant,
         request_digest, correlation_id, agent_id, agent_version, mode, durability, trace_id, needs)
       values ($1, $2, $3, 'running', 1, 1, '', now(), '', '', '', '', '', '', '', '', '{}')`,
      [runId, replicaId, runId],
    );
    return { runId, fence: { replicaId } };
  }

  test("keep any text, sealed, under the run that last wrote them", async () => {
    const [odd, runId] = ["private\0\ud83d", randomUUID()];
    const value = JSON.parse('{"__proto__":{"a":"private\\u0000\\ud83d"}}');
    const namespace = ["private\ud83d"];
    const oddOwner = { ...owner, subjectId: "s\0" };
    await storeWith({ owner: oddOwner }).put(namespace, odd, { first: true });
    const store = storeWith({ owner: oddOwner, runId });
    await store.put(namespace, odd, value);
    const item = await store.get(namespace, odd);
    expect(item).toMatchObject({ namespace, key: odd, createdAt: expect.any(Date) });
    expect(JSON.stringify(item?.value)).toBe(JSON.stringify(value));
    const rows = await database.query("select *, encode(body, 'escape') as body from synedrix.memories");
    expect(rows).toMatchObject([{ run_id: runId, tenant: "acme", subject_id: "s\u001a0000" }]);
    expect(JSON.stringify(rows)).not.toContain("private");
    await store.delete(namespace, odd);
    expect(await store.get(namespace, odd)).toBeNull();
  });

  test("are kept apart by tenant, agent and subject", async () => {
    await storeWith().put(["n"], "k", { mine: true });
    for (const change of [{ tenant: "other" }, { agentId: "other" }, { subjectId: "other" }, { subjectId: null }]) {
      const other = storeWith({ owner: { ...owner, ...change } });
      expect([await other.get(["n"], "k"), await other.search([]), await other.listNamespaces()]).toEqual([
        null,
        [],
        [],
      ]);
      await other.delete(["n"], "k");
    }
    expect(await storeWith().search([])).toHaveLength(1);
  });

  test("are searched by prefix, filter and words, and their namespaces listed", async () => {
    const store = storeWith();
    await store.put(["food", "drink"], "a", { text: "Likes green TEA", n: 1, tags: ["x"] });
    await store.put(["food"], "b", { text: "green beans", n: 2 });
    await store.put(["foodstuff"], "c", { text: "喜欢绿茶", n: 3 });
    const found = async (filter: Record<string, unknown>) => keysOf(await store.search([], { filter })).sort();
    expect(await found({ n: { $gt: 1, $lte: 2 } })).toEqual(["b"]);
    expect(await found({ n: { $nin: [2] } })).toEqual(["a", "c"]);
    expect(await found({ tags: ["x"] })).toEqual(["a"]);
    await expect(found({ n: { $near: 1 } })).rejects.toThrow(/unknown operator/);
    expect(await store.search(["food"], { query: "green tea?" })).toMatchObject([
      { key: "a", score: 1 },
      { key: "b", score: 0.5 },
    ]);
    expect(keysOf(await store.search([], { query: "green tea", offset: 1, limit: 1 }))).toEqual(["b"]);
    expect((await store.search([], { query: "绿茶" }))[0]).toMatchObject({ key: "c", score: 1 });
    expect(await store.listNamespaces({ maxDepth: 1 })).toEqual([["food"], ["foodstuff"]]);
    expect(await store.listNamespaces({ prefix: ["food", "*"] })).toEqual([["food", "drink"]]);
    expect(await store.listNamespaces({ suffix: ["food"] })).toEqual([["food"]]);
  });

  test("are bounded in size, and a search reads each of them once", async () => {
    const store = storeWith();
    await expect(store.put(["n"], "k", { text: "x".repeat(MAX_MEMORY_BYTES) })).rejects.toThrow(/at most 32768 bytes/);
    await store.put(["rare"], "old", {});
    for (let n = 0; n < 1000; n++) await store.put(["many"], String(n), {});
    // With one time for all, a page must go on from the right id.
    await database.query("update synedrix.memories set updated_at = now()");
    const all = keysOf(await store.search([], { limit: 5000 }));
    expect([all.length, new Set(all).size]).toEqual([1001, 1001]);
    expect(keysOf(await store.search(["rare"]))).toEqual(["old"]);
  });

  test("serve as a graph's store", async () => {
    const graph = new StateGraph(Annotation.Root({ found: Annotation<unknown> }))
      .addNode("remember", async (_state, { store }) => {
        await store?.put(["n"], "k", { a: 1 });
        return { found: [(await store?.get(["n"], "k"))?.value, (await store?.search(["n"]))?.length] };
      })
      .addEdge(START, "remember")
      .compile({ store: storeWith() });
    expect(await graph.invoke({})).toEqual({ found: [{ a: 1 }, 1] });
  });

  test("are written only while the run is running on this replica", async () => {
    const run = await insertRunningRun();
    const store = storeWith(run);
    await store.put(["n"], "k", { n: 1 });
    const stale = storeWith({ ...run, fence: { replicaId: randomUUID() } });
    await expect(stale.put(["n"], "k", { n: 2 })).rejects.toThrow(MemoryFenced);
    await database.query("update synedrix.runs set status = 'cancelled' where id = $1", [run.runId]);
    await expect(store.put(["n"], "new", {})).rejects.toThrow(MemoryFenced);
    await expect(store.delete(["n"], "k")).rejects.toThrow(MemoryFenced);
    expect(await store.search([])).toMatchObject([{ value: { n: 1 } }]);
  });

  test.skipIf(engine === "embedded")("are not written past a takeover that is being committed", async () => {
    const run = await insertRunningRun();
    let outcome: Promise<unknown> | undefined;
    await database.transaction(async (takeover) => {
      await takeover.query("update synedrix.runs set owner = gen_random_uuid() where id = $1", [run.runId]);
      outcome = storeWith(run)
        .put(["n"], "k", {})
        .catch((error) => error);
      const blocked =
        "select pid from pg_stat_activity where datname = current_database() and wait_event_type = 'Lock'";
      await eventually(async () => expect(await database.query(blocked)).toHaveLength(1));
    });
    expect(await outcome).toBeInstanceOf(MemoryFenced);
    expect(await storeWith().search([])).toEqual([]);
  });

  test("a prompt's latest copy is kept", async () => {
    const copies = promptCopies(database, codec);
    await copies.save("greeting\0", { version: 1 });
    await copies.save("greeting\0", { version: 2 });
    expect([await copies.load("greeting\0"), await copies.load("greeting")]).toEqual([{ version: 2 }, undefined]);
  });
});
