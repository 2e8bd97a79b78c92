import { readFileSync } from "node:fs";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { blueprint, ENCRYPTION_KEYS, script } from "../fixtures/format-1/blueprint.ts";
import { createDeployment, type Deployment, type TestReplica } from "../support/deployment.ts";
import { openWith } from "../support/store.ts";

const fixture = (name: string) => readFileSync(new URL(`../fixtures/format-1/${name}`, import.meta.url), "utf8");

describe("a database of format 1", () => {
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
});
