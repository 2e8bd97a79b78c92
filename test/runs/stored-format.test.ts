import { readFileSync } from "node:fs";
import { compactVerify, createLocalJWKSet } from "jose";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import * as format1 from "../fixtures/format-1/blueprint.ts";
import * as format2 from "../fixtures/format-2/blueprint.ts";
import { createDeployment, type Deployment, type TestReplica } from "../support/deployment.ts";
import { openWith } from "../support/store.ts";

describe.each([
  [1, format1],
  [2, format2],
])("a database of format %i", (format, { blueprint, ENCRYPTION_KEYS, script }) => {
  const fixture = (name: string) =>
    readFileSync(new URL(`../fixtures/format-${format}/${name}`, import.meta.url), "utf8");
  let deployment: Deployment;
  let api: TestReplica;
  const sentFor = (run: string) =>
    deployment.tools.requests.filter(({ headers }) => headers["x-correlation-id"] === run).map(({ path }) => path);

  async function expectSuccess(run: string) {
    const envelope = await api.rested(run);
    expect(envelope).toMatchObject({ status: "succeeded", approvals: [] });
    expect(await api.read(run, "/audit")).toMatchObject({ valid: true, head: envelope.audit_head });
    return envelope;
  }

  beforeAll(async () => {
    deployment = await createDeployment(blueprint);
    deployment.model.script(script);
    const { url, env } = deployment.database;
    const database = await openWith({ databaseUrl: url, ...(env.DATA_DIR && { dataDir: env.DATA_DIR }) });
    await database.transaction((transaction) => transaction.query(fixture("dump.sql")));
    await database.close();
    api = await deployment.start({ ENCRYPTION_KEYS, REPLICA_TIMEOUT_MS: "2000" });
  });
  afterAll(() => deployment?.close());

  test("gives an ended run's envelope and records as they were", async () => {
    expect(await expectSuccess("ended")).toMatchObject(JSON.parse(fixture("ended.json")));
    const [{ call_id }] = (await api.read("ended", "/tool-calls")).items;
    const { context } = await api.read("ended", `/tool-calls/${call_id}`);
    expect(context.messages.map(({ content }) => content)).toEqual(["worker", "send remember"]);
    const [{ checkpoint_id }] = (await api.read("ended", "/checkpoints")).items;
    expect((await api.read("ended", `/checkpoints/${checkpoint_id}`)).state.messages).toHaveLength(6);
  });

  test("goes on with its thread and its memory", async () => {
    const fields = { thread_id: "thread", subject_id: "subject", active_tool_set: ["recall"], input: "recall" };
    const { output } = (await api.invoke(fields)).body;
    expect(output).toMatch(/^10 messages .*The cat is grey/);
  });

  test("keeps an erased run's id used and its chain valid", async () => {
    expect(await api.read("erased", "/audit")).toMatchObject({ valid: true });
    expect((await api.invoke({ invocation_id: "erased" })).body.code).toBe("invocation_conflict");
  });

  test.each([
    ["waiting", 1],
    ["waiting-encrypted", 1],
    ["waiting-nested", 2],
  ])("resumes %s, sending only what was approved", async (run, count) => {
    const { approvals } = await api.read(run);
    expect(approvals).toMatchObject(Array(count).fill({ tool: "pay", arguments: { amount: 5 } }));
    for (const approval of approvals) await api.decide(approval, { decision: "approve", digest: approval.digest });
    await expectSuccess(run);
    expect(sentFor(run)).toEqual(Array(count).fill("/pay"));
  });

  test("resumes a graph file that waits for input", async () => {
    const [approval] = (await api.read("waiting-input")).approvals;
    await api.decide(approval, { decision: "resolve", value: "The second." });
    expect(JSON.stringify((await expectSuccess("waiting-input")).output)).toContain("The second.");
    expect(sentFor("waiting-input")).toEqual([]);
  });

  test("takes over a run that was cut off in an action, and asks before sending it again", async () => {
    const { approvals } = await api.rested("running");
    expect(approvals).toMatchObject([{ kind: "unknown_outcome", tool: "send" }]);
    expect(sentFor("running")).toEqual([]);
    await api.decide(approvals[0]);
    await expectSuccess("running");
    expect(sentFor("running")).toEqual(["/send"]);
  });

  test("runs what was queued", async () => {
    expect((await expectSuccess("queued")).output).toBe("2 messages");
  });

  if (format < 2) return;

  test("keeps a receipt that its published key verifies", async () => {
    const keys = createLocalJWKSet((await api.get("/.well-known/jwks.json")).body);
    const { receipt, audit_head } = await api.read("ended");
    expect(JSON.parse(Buffer.from((await compactVerify(receipt, keys)).payload).toString())).toMatchObject({
      audit_head,
    });
  });

  test("keeps a vote, and who may not give the second", async () => {
    const [approval] = (await api.read("voted")).approvals;
    const vote = (reviewer: string) =>
      api.decide(approval, { decision: "approve", reviewer, reviewer_groups: ["finance"] });
    expect([(await vote("cy")).status, (await vote("ann")).status, sentFor("voted")]).toEqual([403, 202, []]);
    await vote("di");
    await expectSuccess("voted");
    expect(sentFor("voted")).toEqual(["/wire"]);
  });

  test("keeps a window's total, and the index of actions", async () => {
    const { body } = await api.invoke({ agent_id: "desk", input: "tip", active_tool_set: ["tip"] });
    expect(body.approvals).toMatchObject([{ tool: "tip" }]);
    const { items } = (await api.get("/v1/actions?tool=tip&status=succeeded")).body;
    expect(items).toMatchObject([{ invocation_id: "counted" }]);
  });

  test("knows a graph file's keyed call again", async () => {
    await api.decide((await api.read("keyed")).approvals[0]);
    await expectSuccess("keyed");
    expect(sentFor("keyed")).toEqual(["/pay"]);
  });

  test("keeps an attachment, and what a tainted run vouched for", async () => {
    await api.decide((await api.read("attached")).approvals[0]);
    await expectSuccess("attached");
    expect(sentFor("attached")).toEqual(["/pay", "/mail"]);
    expect(JSON.stringify(deployment.model.requests.at(-1))).toContain(format2.PDF);
  });

  test("keeps a stop, and the run that waits for it", async () => {
    const { waiting } = await api.read("stopped");
    expect((await api.get("/v1/stops")).body.items).toMatchObject([
      { stop_id: waiting[0].stop_id, reason: "An incident." },
    ]);
    expect(sentFor("stopped")).toEqual([]);
    await api.send("DELETE", `/v1/stops/${waiting[0].stop_id}`);
    await expectSuccess("stopped");
    expect(sentFor("stopped")).toEqual(["/halted"]);
  });

  test("takes a callback at the address that it gave out", async () => {
    const reply = await api.send("POST", fixture("callback.txt").trim(), { status: "succeeded", result: "built" });
    expect(reply.status).toBe(200);
    // A year after the dump was made its call has timed out, and the callback then closes that question.
    await expect.poll(() => api.read("called-back"), { timeout: 20_000 }).toMatchObject({ output: "built" });
    expect(sentFor("called-back")).toEqual([]);
  });
});
