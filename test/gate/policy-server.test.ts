import { afterAll, beforeEach, expect, test } from "vitest";
import { ASYNC } from "../support/api.ts";
import { httpTool, iterativeAgent, shareDeployment } from "../support/deployment.ts";
import { silence } from "../support/latch.ts";
import { refusingUrl, writeForEver } from "../support/loopback.ts";
import { doing, eventsOf, invokeUntilWaiting, obedient, statusesOf, waiting } from "../support/obedient.ts";
import { allow, deny, POLICY_TOKEN, startPolicyServer } from "../support/policy-server.ts";
import type { ToolReply } from "../support/tool-server.ts";

const policy = await startPolicyServer();
afterAll(policy.close);
const tools = {
  pay: httpTool("pay", {
    rules: [
      { when: "args.amount < 0", deny: "Not negative." },
      { when: "args.amount > 50", ask: "anyone" },
    ],
  }),
  once: httpTool("once", { rules: [{ count: "1", over: 1, window_ms: 3_600_000, deny: "Only once." }] }),
  look: httpTool("look", { effect: "read" }),
  exempt: httpTool("exempt", { policy: false }),
  purge: httpTool("purge", { preview: "look", fixed_args: { owner: "subject_id" } }),
};
const service = shareDeployment({
  registry: { tools, agents: { agent: iterativeAgent(Object.keys(tools)) } },
  env: policy.env,
});
beforeEach(() => {
  service.model.script(obedient);
  policy.answer(() => allow());
  policy.evaluations.length = 0;
});

const fieldsFor = (tool: string, args: object = { amount: 5 }) => ({
  active_tool_set: [tool],
  input: doing([[tool, args]]),
});
const call = async (tool: string, args?: object, more = {}) =>
  (await service.api.invoke({ ...fieldsFor(tool, args), ...more })).body;
const asked = () => policy.evaluations.map(({ resource }) => resource.properties);

test("the stand-in refuses what AuthZEN refuses", async () => {
  const whole = { subject: { type: "a", id: "b" }, action: { name: "c" }, resource: { type: "d", id: "e" } };
  const send = async (body: object, token = POLICY_TOKEN) => {
    const headers = { "content-type": "application/json", authorization: `Bearer ${token}` };
    return (await fetch(policy.env.POLICY_URL, { method: "POST", headers, body: JSON.stringify(body) })).status;
  };
  const broken = [{ subject: { id: "b" } }, { action: {} }, { resource: { type: "d", id: 1 } }, { context: [] }];
  expect([await send(whole), await send(whole, "wrong")]).toEqual([200, 401]);
  for (const change of broken) expect(await send({ ...whole, ...change })).toBe(400);
});

test("a call and its preview are put to it in AuthZEN's form, and each verdict is logged", async () => {
  const ended = await call("purge", { filter: "old" }, { subject_id: "ann", metadata: { ticket: 7 } });
  expect(policy.evaluations).toMatchObject([{ action: { name: "look" } }, { action: { name: "purge" } }]);
  expect(policy.evaluations[1]).toEqual({
    subject: { type: "agent", id: "agent", properties: { tenant: "default", requested_by: null } },
    action: { name: "purge" },
    resource: {
      type: "tool_call",
      id: ended.actions[0].call_id,
      properties: {
        arguments: { filter: "old", owner: "ann" },
        effect: "unsafe",
        preview: { ok: true },
        approved_by: [],
        invocation_id: ended.invocation_id,
        correlation_id: "corr-1",
        metadata: { ticket: 7 },
      },
    },
  });
  expect(await eventsOf(service.api, ended, "policy.evaluated")).toMatchObject([
    { verdict: "allow" },
    { verdict: "allow" },
  ]);
  expect(statusesOf(ended)).toEqual(["succeeded"]);
});

test("it denies with its reason, before any person is asked, and the call adds to no count", async () => {
  policy.answer(() => deny({ reason: "Frozen account." }));
  for (const ended of [await call("pay", { amount: 60 }), await call("once"), await call("look")]) {
    expect(ended.output).toContain("Frozen account.");
    expect(await eventsOf(service.api, ended, "agent.tool.denied")).toMatchObject([{ reason: "Frozen account." }]);
  }
  policy.answer(() => deny({ reason: { en: "Not text." } }));
  expect(statusesOf(await call("pay"))).toEqual(["rejected"]);
  expect(service.tools.requests).toEqual([]);
  policy.answer(() => allow());
  expect(statusesOf(await call("once"))).toEqual(["succeeded"]);
});

test("it lifts no rule and widens no scope, and is not asked about a tool that opts out", async () => {
  expect(statusesOf(await call("pay", { amount: -1 }))).toEqual(["rejected"]);
  expect((await call("pay", undefined, { active_tool_set: [] })).output).toContain("not authorized");
  expect(statusesOf(await call("exempt"))).toEqual(["succeeded"]);
  expect(asked()).toEqual([]);
  expect((await call("pay", { amount: 60 })).status).toBe("awaiting_approval");
});

test("it can ask for a person once, and denies by naming approvers who do not exist", async () => {
  for (const ask of ["anyone", ["anyone"]]) {
    policy.answer(() => allow({ ask }));
    const paused = await call("pay");
    expect(paused.approvals).toMatchObject([{ reasons: [{ code: "policy" }] }]);
    const { body } = await service.api.decide(paused.approvals[0], { decision: "approve", reviewer: "bo" });
    expect([body.status, asked().at(-1).approved_by]).toEqual(["succeeded", ["bo"]]);
  }
  policy.answer(() => allow({ ask: ["anyone", "nobody"] }));
  expect((await call("pay")).actions).toMatchObject([
    { status: "rejected", reason: expect.stringContaining("nobody") },
  ]);
  expect(service.tools.requests).toHaveLength(2);
});

test("it is asked again after an approval or an edit, and can still deny", async () => {
  const [first, second] = [await call("pay", { amount: 60 }), await call("pay", { amount: 60 })];
  policy.answer(() => deny());
  const approved = await service.api.decide(first.approvals[0]);
  const edited = await service.api.decide(second.approvals[0], { decision: "edit", arguments: { amount: 1 } });
  expect([approved.body, edited.body].flatMap(statusesOf)).toEqual(["rejected", "rejected"]);
  expect(asked().map((properties) => properties.arguments.amount)).toEqual([60, 60, 60, 1]);
  expect(service.tools.requests).toEqual([]);
});

test("while it is slow, down or talks nonsense nothing is sent, and afterwards each call is sent once", async () => {
  const answers: (() => ToolReply | Promise<ToolReply>)[] = [
    silence,
    () => ({ raw: (response) => response.destroy() }),
    () => ({ raw: (response) => writeForEver(response, " ".repeat(4096)) }),
    () => ({ status: 500, body: { decision: true } }),
    () => ({ status: 403, body: { decision: false } }),
    () => ({ status: 307, headers: { location: `${service.tools.url}/elsewhere` } }),
    () => ({ body: "<html>Sign in</html>" }),
    () => ({ body: "" }),
    () => ({ body: {} }),
    () => ({ body: { decision: "true" } }),
    () => ({ body: [{ decision: true }] }),
    () => allow({ ask: 7 }),
  ];
  policy.answer(({ resource }) => answers[resource.properties.arguments.amount]?.());
  const held = await Promise.all(
    answers.map((_, amount) => invokeUntilWaiting(service.api, fieldsFor("pay", { amount }))),
  );
  for (const envelope of held)
    expect(envelope).toMatchObject({ waiting: [{ kind: "policy", tool: "pay" }], actions: [{ status: "pending" }] });
  expect(service.tools.requests).toEqual([]);

  policy.answer(() => allow());
  for (const ended of await Promise.all(held.map(service.api.rested)))
    expect(ended).toMatchObject({ status: "succeeded", waiting: [], usage: { model_calls: 2 } });
  expect(service.tools.requests.map(({ body }) => body.amount).sort((a, b) => a - b)).toEqual([...answers.keys()]);
}, 120_000);

test("an approved call outlasts an outage without a second approval, and a waiting run can be cancelled", async () => {
  const { api } = service;
  const paused = await call("pay", { amount: 60 });
  policy.answer(() => ({ status: 503 }));
  await api.decide(paused.approvals[0], { decision: "approve" }, ASYNC);
  await waiting(api, paused);
  const unwanted = await invokeUntilWaiting(api, fieldsFor("pay"));
  expect((await api.cancel(unwanted)).body).toMatchObject({ status: "cancelled", waiting: [] });
  policy.answer(() => allow());
  expect((await api.rested(paused)).status).toBe("succeeded");
  expect(service.tools.requests).toMatchObject([{ body: { amount: 60 } }]);
});

test("a refused connection or a wrong token holds the call, and the wait says why", async () => {
  await service.api.stop();
  const wrong = [
    [{ POLICY_URL: await refusingUrl() }, "cannot be reached"],
    [{ POLICY_TOKEN: "another-token-0123456789" }, "401"],
  ] as const;
  for (const [env, error] of wrong) {
    const api = await service.start(env);
    const held = await invokeUntilWaiting(api, fieldsFor("pay"));
    expect(held.waiting[0].error).toContain(error);
    await api.cancel(held);
    await api.stop();
  }
  expect(service.tools.requests).toEqual([]);
  service.api = await service.start();
});
