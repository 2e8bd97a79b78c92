import { describe, expect, onTestFinished, test } from "vitest";
import { type Codec, createCodec } from "../../src/store/codec.ts";
import type { Queryable } from "../../src/store/database.ts";
import { promptCopies } from "../../src/store/prompt-copies.ts";
import { resealAll } from "../../src/store/reseal.ts";
import { callsInTurn, httpTool, iterativeAgent, shareDeployment } from "../support/deployment.ts";
import { canDump, readableDump } from "../support/dump.ts";
import { hasPostgres } from "../support/postgres.ts";
import { ENGINES, openMigrated, openWith } from "../support/store.ts";

const OLD = { id: "old", key: Buffer.alloc(32, 1) };
const NEW = { id: "new", key: Buffer.alloc(32, 2) };
const withKeys = (...keys: (typeof OLD)[]) => ({
  ENCRYPTION_KEYS: keys.map(({ id, key }) => `${id}:${key.toString("base64")}`).join(","),
});

describe.skipIf(!hasPostgres)("with encryption on", () => {
  const service = shareDeployment({
    registry: {
      tools: { pay: httpTool("pay", { approval: "always" }) },
      agents: {
        agent: iterativeAgent(["pay"], { prompt: "private-prompt", memory_profile: { long_term: true } }),
        hasty: iterativeAgent(["pay"], { approval_ttl_ms: 1 }),
      },
    },
    env: ({ TOOL_URL }) => ({ ...withKeys(OLD), CALLBACK_ALLOWED_ORIGINS: TOOL_URL }),
  });
  const restart = async (...keys: (typeof OLD)[]) => {
    await service.api.stop();
    service.api = await service.start(withKeys(...keys));
  };
  const pause = async (fields: object = {}) => {
    service.model.script(
      callsInTurn([["remember", { text: "private-memory" }]], [["pay", { a: "private-argument" }]], [["recall"]]),
    );
    const { body } = await service.api.invoke({
      active_tool_set: ["pay", "remember", "recall"],
      input: "private-input ".repeat(500),
      metadata: { a: "private-metadata" },
      callback_url: `${service.tools.url}/private-callback`,
      ...fields,
    });
    return service.api.rested(body);
  };
  const unreadable = (cause: string) => ({
    status: 500,
    body: { code: "content_unreadable", detail: expect.stringContaining(cause) },
  });

  test.skipIf(!canDump)("pg_dump never holds any text", async () => {
    const paused = await pause({ invocation_id: "readable-id" });
    const { body } = await service.api.decide(paused.approvals[0], { decision: "approve", comment: "private-comment" });
    expect(body.output).toContain("private-memory");
    const dump = await readableDump(service.database.url);
    expect([dump.match(/private-\w+/g), dump.includes("readable-id")]).toEqual([null, true]);
  });

  test("content that is changed or moved to another row does not open, and the audit finds it", async () => {
    for (const content of [
      "set_byte(events, 30, get_byte(events, 30) # 1)",
      "(select events from synedrix.journal where run_id = j.run_id and revision = 1)",
    ]) {
      const run = (await service.api.invoke()).body;
      await service.database.query(
        `update synedrix.journal j set events = ${content}
         where revision = 2 and run_id = (select id from synedrix.runs where invocation_id = $1)`,
        [run.invocation_id],
      );
      expect(await service.api.get(`/v1/invocations/${run.invocation_id}`)).toMatchObject(unreadable("damaged"));
      expect(await service.api.read(run, "/audit")).toMatchObject({ valid: false });
      expect((await service.api.send("DELETE", `/v1/invocations/${run.invocation_id}`)).body.erased).toBe(1);
    }
  });

  test("a missing or wrong key is a clear error, never an empty result, and harms nothing", async () => {
    const { body: turn } = await service.api.invoke({ thread_id: "t" });
    const {
      invocation_id,
      approvals: [approval],
    } = await pause();
    const ofRun = ["", "/events", "/audit", "/audit/export", "/checkpoints", "/tool-calls", "/model-calls"];
    const paths = [
      ...ofRun.map((rest) => `/v1/invocations/${invocation_id}${rest}`),
      `/v1/approvals/${approval.approval_id}`,
    ];
    for (const [keys, cause] of [
      [[], "ENCRYPTION_KEYS lacks"],
      [[{ ...NEW, id: "old" }], "the key has changed"],
    ] as const) {
      await restart(...keys);
      for (const path of paths) expect.soft(await service.api.get(path), path).toMatchObject(unreadable(cause));
      for (const list of ["/v1/invocations", "/v1/approvals"]) {
        const [newest] = (await service.api.get(list)).body.items;
        expect(newest).toMatchObject({
          invocation_id,
          warnings: expect.arrayContaining([expect.stringContaining(cause)]),
        });
      }
      expect(await service.api.invoke({ thread_id: turn.thread_id })).toMatchObject(unreadable(cause));
      expect(await service.api.decide(approval)).toMatchObject(unreadable(cause));
    }
    await restart(OLD);
    expect((await service.api.decide(approval)).body).toMatchObject({ status: "succeeded" });
  });

  test("a waiting run whose key is lost can be cancelled, and then erased", async () => {
    const [erased, kept] = [await pause({ subject_id: "lost" }), await pause()];
    await restart(NEW);
    for (const run of [erased, kept]) {
      expect((await service.api.cancel(run)).body).toMatchObject({
        status: "cancelled",
        warnings: [expect.stringContaining("cannot be read")],
      });
    }
    expect((await service.api.send("DELETE", "/v1/subjects/lost")).body.erased).toBe(1);

    await restart(OLD, NEW);
    expect((await service.api.decide(kept.approvals[0])).body.code).toBe("approval_closed");
    expect(await service.api.read(kept)).toMatchObject({ status: "cancelled", approvals: [] });
    expect((await service.api.read(kept, "/audit")).valid).toBe(true);
    const { items } = (await service.api.get("/v1/approvals?status=cancelled")).body;
    expect(items).toMatchObject([{ approval_id: kept.approvals[0].approval_id }]);
    await restart(OLD);
  });

  test("a whole batch of expired approvals whose key is lost holds up no other expiry", async () => {
    service.model.script(callsInTurn(Array.from({ length: 100 }, (_, index) => ["pay", { index }])));
    const lost = (await service.api.invoke({ active_tool_set: ["pay"] })).body;
    expect(lost.approvals).toHaveLength(100);
    await restart(NEW);
    await service.database.query("update synedrix.approvals set expires_at = '2020-01-01' where id = any($1)", [
      lost.approvals.map(({ approval_id }) => approval_id),
    ]);

    const run = await pause({ agent_id: "hasty", active_tool_set: ["pay"] });
    await expect.poll(async () => (await service.api.read(run)).status, { timeout: 30_000 }).toBe("succeeded");
    await service.api.send("DELETE", `/v1/invocations/${run.invocation_id}`);
    await restart(OLD, NEW);
    await service.api.cancel(lost);
    await restart(OLD);
  });

  test("after a rotation and a reseal the old key can be dropped", async () => {
    const [straddling, waiting] = [
      await pause(),
      await pause({ subject_id: "s", callback_url: `${service.tools.url}/rotated` }),
    ];
    await restart(NEW, OLD);
    const { body: ended } = await service.api.decide(straddling.approvals[0]);
    await restart(NEW);
    expect(await service.api.get(`/v1/invocations/${ended.invocation_id}/audit`)).toMatchObject(unreadable("lacks"));

    const database = await openWith({ databaseUrl: service.database.url });
    onTestFinished(() => database.close());
    expect((await resealAll(database, createCodec([NEW, OLD]))).resealed).toBeGreaterThan(0);
    expect(await service.api.read(ended, "/audit")).toEqual({ valid: true, head: ended.audit_head });
    expect((await service.api.decide(waiting.approvals[0])).body.output).toContain("private-memory");
    await service.tools.waitFor(({ path }) => path === "/rotated");
  });
});

describe.each(ENGINES)("resealing on %s", { timeout: 180_000 }, (engine) => {
  test("covers every page, leaves alone what changes under it, and gives up while an old key still writes", async () => {
    const database = await openMigrated(engine);
    onTestFinished(() => database.close());
    const save = (codec: Codec, name: string, text = name) => promptCopies(database, codec).save(name, text);
    const [old, rotating] = [createCodec([OLD]), createCodec([NEW, OLD])];
    const load = (name: string) => promptCopies(database, createCodec([NEW])).load(name);
    const interrupted = (statement: string, interfere: () => Promise<unknown>): Queryable => ({
      async query(sql, parameters) {
        if (sql.includes(statement)) await interfere();
        return database.query(sql, parameters);
      },
    });

    await Promise.all(Array.from({ length: 600 }, (_, index) => save(index % 2 ? old : createCodec([]), `p${index}`)));
    const progress: number[] = [];
    expect(await resealAll(database, rotating, (count) => progress.push(count))).toEqual({ resealed: 600 });
    expect([progress, await load("p0"), await load("p599")]).toEqual([[500, 600], "p0", "p599"]);

    await save(old, "raced");
    const racing = interrupted("update synedrix", () => save(rotating, "raced", "newer"));
    expect([await resealAll(racing, rotating), await load("raced")]).toEqual([{ resealed: 0 }, "newer"]);

    await save(old, "stubborn");
    await expect(resealAll(database, createCodec([NEW]))).rejects.toThrow("ENCRYPTION_KEYS lacks");
    await expect(
      resealAll(
        interrupted("update synedrix", () => save(old, "stubborn")),
        rotating,
      ),
    ).rejects.toThrow("Restart every replica");
  });
});
