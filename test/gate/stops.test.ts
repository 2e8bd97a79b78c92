import { setTimeout as sleep } from "node:timers/promises";
import { beforeAll, beforeEach, expect, onTestFinished, test } from "vitest";
import { ASYNC } from "../support/api.ts";
import { httpTool, iterativeAgent, shareDeployment, type TestReplica } from "../support/deployment.ts";
import { latch } from "../support/latch.ts";
import { type Call, doing, eventsOf, invokeUntilWaiting, obedient, statusesOf, waiting } from "../support/obedient.ts";

/** Reads and model calls may go on for this long after a stop. */
const GRACE_MS = 1000;
const WINDOW_MS = 3000;
const tools = {
  send: httpTool("send"),
  note: httpTool("note"),
  pay: httpTool("pay", { approval: "always" }),
  look: httpTool("look", { effect: "read" }),
  rationed: httpTool("rationed", { rules: [{ count: "1", over: 1, window_ms: WINDOW_MS, deny: "One at a time." }] }),
};
const names = Object.keys(tools);
const supervisor = (worker: string) => ({
  execution_pattern: "hierarchical",
  workers: [worker],
  decision_scope: { delegable: names },
});
const keys = ["default", "other"].flatMap((tenant) =>
  [
    ["invoker", "auditor"],
    ["admin", "approver"],
  ].map((roles) => ({
    name: `${tenant}-${roles[0]}`,
    secret: `secret-of-${tenant}-${roles[0]}`,
    roles,
    tenant,
  })),
);
const service = shareDeployment({
  registry: { tools, agents: { agent: iterativeAgent(names), middle: supervisor("agent"), top: supervisor("middle") } },
  env: { API_KEYS: JSON.stringify(keys) },
});
let second: TestReplica;
beforeAll(async () => {
  second = await service.start();
});
beforeEach(() => service.model.script(obedient));

const invoker = (tenant = "default") => service.api.withKey(`secret-of-${tenant}-invoker`);
const admin = (replica = service.api) => replica.withKey("secret-of-default-admin");
const fieldsFor = (...turns: Call[][]) => ({ active_tool_set: names, input: doing(...turns) });
const paths = () => service.tools.requests.map(({ path }) => path);
const fromTop = (...turns: Call[][]) => ({
  ...fieldsFor([["delegate_to_middle", { task: doing([["delegate_to_agent", { task: doing(...turns) }]]) }]]),
  agent_id: "top",
  execution_pattern: "hierarchical",
});

async function stop(what: object, replica?: TestReplica) {
  const { status, body } = await admin(replica).send("POST", "/v1/stops", { ...what, reason: "An incident." });
  expect(status).toBe(201);
  const lift = async () => void (await admin().send("DELETE", `/v1/stops/${body.stop_id}`));
  onTestFinished(lift);
  return { id: body.stop_id, lift };
}

/** Starts a run, and holds its first model call until `release`. */
async function startHeld(fields: Record<string, unknown>) {
  const { opened, open } = latch();
  service.model.script((request) => opened.then(() => obedient(request)));
  const asked = service.model.nextRequest();
  const { body: run } = await invoker().invoke(fields, ASYNC);
  await asked;
  return { run, release: open };
}

test("a stop made on another replica holds the very next action, and no other tool or tenant", async () => {
  const { run, release } = await startHeld(fieldsFor([["send"], ["note"]]));
  const { id, lift } = await stop({ tool: "send" }, second);
  release();
  expect(await waiting(invoker(), run)).toMatchObject({
    status: "running",
    waiting: [{ kind: "stop", stop_id: id }],
    actions: [{ status: "pending" }, { status: "succeeded" }],
  });
  expect(await eventsOf(invoker(), run, "tool.started")).toMatchObject([{ tool: "note" }]);
  expect(statusesOf((await invoker("other").invoke(fieldsFor([["send"]]))).body)).toEqual(["succeeded"]);
  await lift();
  expect(await invoker().rested(run)).toMatchObject({ status: "succeeded", waiting: [], usage: { model_calls: 2 } });
  expect(paths()).toEqual(["/note", "/send", "/send"]);
});

test("an approved call waits until every stop on it is lifted, and is not asked about again", async () => {
  const { body: paused } = await invoker().invoke(fieldsFor([["pay"]]));
  const [older, newer] = [await stop({ tool: "pay" }), await stop({ tool: "pay", agent_id: "agent" })];
  await admin(second).decide(paused.approvals[0], { decision: "approve" }, ASYNC);
  await waiting(invoker(), paused);
  await older.lift();
  const heldBy = async () => (await waiting(invoker(), paused)).waiting[0].stop_id;
  await expect.poll(heldBy, { timeout: 50_000 }).toBe(newer.id);
  expect(paths()).toEqual([]);
  await newer.lift();
  expect((await invoker().rested(paused)).status).toBe("succeeded");
  expect(paths()).toEqual(["/pay"]);
});

test("a run with an approval and a stop shows both", async () => {
  const { lift } = await stop({ tool: "send" });
  const { body: paused } = await invoker().invoke(fieldsFor([["send"], ["pay"]]));
  expect(paused).toMatchObject({
    status: "awaiting_approval",
    waiting: [{ kind: "stop" }],
    approvals: [{ tool: "pay" }],
  });
  await lift();
  expect(statusesOf((await admin().decide(paused.approvals[0])).body)).toEqual(["succeeded", "succeeded"]);
  expect(paths().sort()).toEqual(["/pay", "/send"]);
});

test("a tool and an agent must both match, and the agent may be anywhere in the chain", async () => {
  const { lift } = await stop({ tool: "send", agent_id: "middle" });
  expect(statusesOf((await invoker().invoke(fieldsFor([["send"]]))).body)).toEqual(["succeeded"]);
  const held = await invokeUntilWaiting(invoker(), fromTop([["note"]], [["send"]]));
  expect(paths()).toEqual(["/send", "/note"]);
  await lift();
  expect(await invoker().rested(held)).toMatchObject({ status: "succeeded", usage: { model_calls: 7 } });
  expect(paths()).toEqual(["/send", "/note", "/send"]);
});

test("a stopped agent's model is not called, though its supervisor's is", async () => {
  const { lift } = await stop({ agent_id: "middle" });
  const held = await invokeUntilWaiting(invoker(), fromTop([["look"]]));
  expect(service.model.requests).toHaveLength(1);
  await lift();
  expect(await invoker().rested(held)).toMatchObject({ status: "succeeded", usage: { model_calls: 6 } });
});

test("a tenant's stop reaches the reads and model calls of other replicas, and the wait is not held against timeout_ms", async () => {
  const timeout_ms = 4 * GRACE_MS;
  const { run, release } = await startHeld(fieldsFor([["look"]]));
  const { lift } = await stop({}, second);
  await sleep(GRACE_MS);
  release();
  await waiting(invoker(), run);
  const hasty = await invokeUntilWaiting(invoker(), { ...fieldsFor(), limits: { timeout_ms } });
  expect([paths(), service.model.requests.length]).toEqual([[], 1]);
  expect((await invoker("other").invoke(fieldsFor())).body.status).toBe("succeeded");
  await sleep(timeout_ms);
  await lift();
  for (const one of [run, hasty]) expect((await invoker().rested(one)).status).toBe("succeeded");
  expect(paths()).toEqual(["/look"]);
});

test("a model call that has failed is not tried again under a stop", async () => {
  const stopped = latch();
  service.model.script(() => stopped.opened.then(() => ({ status: 429, headers: { "retry-after": "2" } })));
  const asked = service.model.nextRequest();
  const { body: run } = await invoker().invoke(fieldsFor(), ASYNC);
  await asked;
  const { lift } = await stop({ agent_id: "agent" });
  service.model.script(obedient);
  stopped.open();
  const hasSettled = async () => {
    const envelope = await invoker().read(run);
    return envelope.waiting.length > 0 || envelope.ended_at !== null;
  };
  await expect.poll(hasSettled, { timeout: 50_000 }).toBe(true);
  expect(service.model.requests).toHaveLength(1);
  await lift();
  expect((await invoker().rested(run)).status).toBe("succeeded");
});

test("an action that had started is finished and recorded", async () => {
  const { opened, open } = latch();
  service.tools.handle(() => opened);
  const { body: run } = await invoker().invoke(fieldsFor([["send"]]), ASYNC);
  await service.tools.waitFor(() => true);
  const { lift } = await stop({});
  open();
  expect(statusesOf(await waiting(invoker(), run))).toEqual(["succeeded"]);
  await lift();
  expect([(await invoker().rested(run)).status, paths()]).toEqual(["succeeded", ["/send"]]);
});

test("an admin cancels a waiting run from any replica, and lifting the stop does not revive it", async () => {
  const { lift } = await stop({ tool: "send" });
  const unwanted = await invokeUntilWaiting(invoker(), fieldsFor([["send", { n: 1 }]]));
  const wanted = await invokeUntilWaiting(invoker(), fieldsFor([["send", { n: 2 }]]));
  const { body: cancelled } = await admin(second).cancel(unwanted);
  expect(cancelled).toMatchObject({ status: "cancelled", waiting: [], actions: [{ status: "failed" }] });
  await lift();
  await invoker().rested(wanted);
  expect(await invoker().read(unwanted)).toMatchObject({ status: "cancelled", audit_head: cancelled.audit_head });
  expect(service.tools.requests).toMatchObject([{ body: { n: 2 } }]);
});

test("a call that a stop holds for longer than its window is counted again", async () => {
  const { lift } = await stop({ tool: "rationed" });
  const first = await invokeUntilWaiting(invoker(), fieldsFor([["rationed"]]));
  await sleep(WINDOW_MS);
  const next = await invokeUntilWaiting(invoker(), fieldsFor([["rationed"]]));
  await lift();
  const ended = await Promise.all([first, next].map((run) => invoker().rested(run)));
  expect(ended.flatMap(statusesOf).sort()).toEqual(["rejected", "succeeded"]);
  expect(paths()).toEqual(["/rationed"]);
});
