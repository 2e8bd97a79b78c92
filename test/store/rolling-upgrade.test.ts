import { execFileSync, spawnSync } from "node:child_process";
import { mkdtempSync, rmSync, symlinkSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { createCodec } from "../../src/store/codec.ts";
import { Journal, type Transition } from "../../src/store/journal.ts";
import { findRun, type RunRow } from "../../src/store/run-rows.ts";
import { insertStop, markLifted } from "../../src/store/stops.ts";
import { createStore, type Store } from "../../src/store/store.ts";
import { addToWindows } from "../../src/store/tallies.ts";
import { invocation } from "../support/api.ts";
import { createDeployment, type Deployment, httpTool, iterativeAgent } from "../support/deployment.ts";
import { hasPostgres } from "../support/postgres.ts";
import { attached, samplePng } from "../support/sample-files.ts";
import { commandFrom, type ServiceProcess, spawnService } from "../support/service-process.ts";
import { eventually, openWith } from "../support/store.ts";

const LAST_RELEASE = "ece4c7c";
const ROOT = fileURLToPath(new URL("../..", import.meta.url));
const DAY_MS = 86_400_000;
const hasHistory = spawnSync("git", ["cat-file", "-e", `${LAST_RELEASE}^{commit}`], { cwd: ROOT }).status === 0;
if (!hasHistory)
  console.warn(`The rolling upgrade is not tested: this copy has no git history back to ${LAST_RELEASE}.`);

const registry = {
  tools: {
    send: httpTool("send"),
    pay: httpTool("pay", { approval: "always" }),
    refund: httpTool("refund", { approval: { count: "args.amount", over: 10, window_ms: DAY_MS } }),
  },
  agents: { agent: iterativeAgent(["send", "pay", "refund"]) },
};

// The tests are the steps of one upgrade, in order.
describe.skipIf(!hasHistory || !hasPostgres)("beside a replica of the last release", () => {
  let deployment: Deployment;
  let folder: string;
  let old: ServiceProcess;
  let store: Store;

  const startOld = () => spawnService(deployment.env, deployment.folder, commandFrom(join(folder, "src")));
  /** Its answers are not checked against today's openapi.yaml. */
  async function askOld(method: string, path: string, body?: object, prefer = "wait=20") {
    const response = await fetch(old.url + path, { method, body: JSON.stringify(body), headers: { prefer } });
    return { status: response.status, body: JSON.parse(await response.text()) };
  }
  async function invokeOld(id: string, tool: string, prefer?: string) {
    const fields = { invocation_id: id, correlation_id: id, input: tool, active_tool_set: [tool] };
    return (await askOld("POST", "/v1/invocations", invocation(fields), prefer)).body;
  }
  const rowOf = async (id: string) => (await findRun(store, "default", id)) as RunRow;
  async function commitInFormat2(id: string, transition?: Transition) {
    const journal = new Journal(store, await rowOf(id));
    journal.requireFormat2();
    journal.append("invocation.warning", { message: "It uses something new." });
    await journal.commit(transition);
  }
  const sentFor = (id: string) => deployment.tools.requests.filter(({ headers }) => headers["x-correlation-id"] === id);
  const refundTotal = async (callId: string, amount: number, dryRun: boolean) => {
    const counters = [{ count: "args.amount", amount, windowMs: DAY_MS }];
    return (await addToWindows(store, { tenant: "default", tool: "refund", callId, counters, dryRun }))[0];
  };

  beforeAll(async () => {
    folder = mkdtempSync(join(tmpdir(), "synedrix-release-"));
    const archive = join(folder, "release.tar");
    execFileSync("git", ["archive", "-o", archive, LAST_RELEASE, "src", "migrations", "console", "package.json"], {
      cwd: ROOT,
    });
    execFileSync("tar", ["-xf", archive, "-C", folder]);
    symlinkSync(join(ROOT, "node_modules"), join(folder, "node_modules"));
    deployment = await createDeployment({ registry, env: { REPLICA_TIMEOUT_MS: "2000" } });
    deployment.model.script(({ turn, body }) =>
      turn === 0 ? { calls: [{ name: body.messages.at(-1).content, arguments: { amount: 4 } }] } : "Done.",
    );
    old = await startOld();
    store = createStore(await openWith({ databaseUrl: deployment.database.url }), createCodec([]), { withJobs: false });
  }, 120_000);
  afterAll(async () => {
    await old?.kill();
    await store?.database.close();
    await deployment?.close();
    rmSync(folder, { recursive: true, force: true });
  });

  test("what it stores before and after the migration is in usage, actions and approvals, once", async () => {
    await invokeOld("before", "refund");
    const { approvals } = await invokeOld("across", "pay");
    const upgraded = await deployment.start();
    await askOld("POST", `/v1/approvals/${approvals[0].approval_id}/decision`, {
      decision: "approve",
      reviewer: "Ada",
    });
    await invokeOld("after", "send");
    await eventually(async () => {
      const { body } = await upgraded.get("/v1/actions");
      expect(body.warnings).toBeUndefined();
      expect(body.items).toMatchObject([
        { invocation_id: "after", tool: "send", status: "succeeded" },
        { invocation_id: "across", tool: "pay", status: "succeeded", approved_by: ["Ada"] },
        { invocation_id: "before", tool: "refund", status: "succeeded", arguments: { amount: 4 } },
      ]);
    });
    expect((await upgraded.get("/v1/usage")).body.items).toMatchObject([{ agent_id: "agent", model_calls: 6 }]);
    expect((await upgraded.get("/v1/approvals?tool=pay&agent_id=agent")).body.total).toBe(1);
    await askOld("DELETE", "/v1/invocations/after");
    expect(await deployment.database.query("select from synedrix.actions")).toHaveLength(2);
    await upgraded.stop();
  });

  test("it cannot add a turn to a format 2 thread, which would lose the thread's attachments", async () => {
    const upgraded = await deployment.start();
    const turn = (id: string) => ({ invocation_id: id, thread_id: "with-a-file", input: "send" });
    await upgraded.invoke({ ...turn("turn-1"), attachments: [attached(samplePng())] });
    const refused = await askOld("POST", "/v1/invocations", invocation(turn("turn-2")));
    const { body: again } = await upgraded.invoke(turn("turn-2"));
    await upgraded.stop();
    expect([refused.body.code, again.failure, again.status]).toEqual(["queue_full", null, "succeeded"]);
  });

  test("it starts on the migrated database, and both releases see one window total", async () => {
    await old.kill();
    old = await startOld();
    expect(await refundTotal("new-call", 3, false)).toBe(7);
    const { approvals } = await invokeOld("over", "refund");
    expect(approvals[0].reason).toContain("totals 11");
    expect(await refundTotal("another", 0, true)).toBe(11);
  }, 120_000);

  test("it cannot decide, cancel, claim or sweep a run in format 2, nor send while a stop is on", async () => {
    const { approvals } = await invokeOld("paused", "pay");
    for (const id of ["queued", "parked", "orphan"]) await invokeOld(id, "pay");
    const stop = await insertStop(store, "default", { tool: "pay", agent_id: null, reason: "Hold on.", by: null });
    await commitInFormat2("paused");
    await commitInFormat2("queued", { status: "queued" });
    await commitInFormat2("parked", { status: "running", waitsFor: { stopIds: [stop.stop_id] } });
    await commitInFormat2("orphan", { status: "running", owner: stop.stop_id });
    const ids = ["paused", "queued", "parked", "orphan"];
    const before = await Promise.all(ids.map(rowOf));
    await invokeOld("stopped", "send", "respond-async");
    // It tries each of these for some seconds, in which it also sweeps and claims several times.
    const answers = await Promise.all([
      askOld("POST", `/v1/approvals/${approvals[0].approval_id}/decision`, { decision: "approve" }),
      ...ids.map((id) => askOld("POST", `/v1/invocations/${id}/cancel`)),
    ]);
    expect(answers.map(({ status }) => status)).toEqual(Array(5).fill(503));
    expect(await Promise.all(ids.map(rowOf))).toEqual(before);
    expect(await rowOf("stopped")).toMatchObject({ status: "queued", moves: 0 });
    expect(sentFor("stopped")).toEqual([]);

    await markLifted(store, "default", stop.stop_id, null);
    expect(await invokeOld("later", "send")).toMatchObject({ status: "succeeded" });
    const current = await deployment.start();
    for (const id of ["queued", "parked", "orphan"]) {
      await current.rested(id);
      const { items } = await current.read(id, "/events");
      expect(items.filter(({ type }: { type: string }) => type === "invocation.started")).toHaveLength(2);
    }
    expect((await current.decide(approvals[0])).body.status).toBe("succeeded");
    expect((await current.rested("stopped")).status).toBe("succeeded");
    expect([sentFor("paused").length, sentFor("stopped").length]).toEqual([1, 1]);
  });

  test("it cannot end a run that is to have a receipt, and one that it began can get one", async () => {
    const begun = await invokeOld("begun", "pay");
    const signing = await deployment.start({ SIGNING_KEYS: `s1:${Buffer.alloc(32, 1).toString("base64")}` });
    const { body: run } = await signing.invoke({ input: "pay", active_tool_set: ["pay"] });
    expect((await askOld("POST", `/v1/invocations/${run.invocation_id}/cancel`)).status).toBe(503);
    for (const { approvals } of [run, begun]) expect((await signing.decide(approvals[0])).body.receipt).toMatch(/^eyJ/);
    expect((await askOld("GET", "/v1/invocations/begun/audit")).body.valid).toBe(true);
  });
});
