import { randomUUID } from "node:crypto";
import { Webhook } from "standardwebhooks";
import { expect, test } from "vitest";
import { callsInTurn, httpTool, iterativeAgent, shareDeployment } from "../support/deployment.ts";
import { latch } from "../support/latch.ts";
import { eventually } from "../support/store.ts";
import type { ToolRequest } from "../support/tool-server.ts";

const SECRET = `whsec_${Buffer.from("0123456789abcdef0123456789abcdef").toString("base64")}`;
const SIGNATURE = "signature=5ec2e7%2Bcafe";

const service = shareDeployment({
  registry: { tools: { pay: httpTool("pay", { approval: "always" }) }, agents: { agent: iterativeAgent(["pay"]) } },
  env: ({ TOOL_URL }) => ({
    HITL_GATEWAY_URL: `${TOOL_URL}/gateway`,
    EVENTS_URL: `${TOOL_URL}/events`,
    CALLBACK_ALLOWED_ORIGINS: TOOL_URL,
    WEBHOOK_SECRET: SECRET,
    LOG_LEVEL: "debug",
  }),
});

const verified = ({ raw, headers }: ToolRequest) => new Webhook(SECRET).verify(raw, headers as Record<string, string>);
const waitNode = (id: number) => `${service.tools.url}/webhook-waiting/${id}?${SIGNATURE}`;
const callbacksTo = (id: number) => service.tools.at(`/webhook-waiting/${id}`);

function settledDeliveries(run: { invocation_id: string }, count: number) {
  return eventually(async () => {
    const { items } = await service.api.read(run, "/deliveries");
    expect(items.filter(({ status }) => status !== "pending")).toHaveLength(count);
    return items;
  });
}

test("the gateway, the events receiver and the callback each get what is theirs, signed", async () => {
  service.model.script(callsInTurn([["forbidden"], ["pay", { amount: 5 }]]));
  const { status, body: run } = await service.api.invoke({ active_tool_set: ["pay"], callback_url: waitNode(7) });
  expect(status).toBe(202);
  const request = await service.tools.waitFor(({ path }) => path === "/gateway");
  const [approval] = (await service.api.read(run)).approvals;
  expect(verified(request)).toEqual({ type: "approval.requested", timestamp: expect.any(String), data: approval });
  expect(callbacksTo(7)).toEqual([]);

  const { body: envelope } = await service.api.decide(request.body.data);
  await settledDeliveries(run, 6);
  const typesAt = (path: string) => service.tools.at(path).map(({ body }) => body.type);
  expect(typesAt("/gateway")).toEqual(["approval.requested", "approval.closed"]);
  expect(typesAt("/events").sort()).toEqual(["agent.tool.unauthorized", "approval.closed", "approval.requested"]);
  const ids = { invocation_id: run.invocation_id, correlation_id: "corr-1", causation_id: "evt-1" };
  for (const event of service.tools.at("/events")) expect(verified(event)).toMatchObject({ data: ids });
  expect(callbacksTo(7).map(verified)).toEqual([envelope]);
});

test("a gateway may decide before it answers", async () => {
  service.model.script(callsInTurn([["pay"]]));
  service.tools.handle(async ({ path, body }) => {
    if (path === "/gateway" && body.type === "approval.requested") await service.api.decide(body.data);
    return undefined;
  });
  const { body: run } = await service.api.invoke({ active_tool_set: ["pay"] });
  await settledDeliveries(run, 4);
  expect(await service.api.read(run)).toMatchObject({ status: "succeeded", actions: [{ status: "succeeded" }] });
});

test("a callback that comes before the Wait node is sent again under one id, with its query kept out of sight", async () => {
  const early = { status: 409, body: { message: 'The execution "7" is running already.' } };
  service.tools.handle(() => (callbacksTo(7).length <= 2 ? early : undefined));
  const { body: run } = await service.api.invoke({ callback_url: waitNode(7) });
  const [delivery] = await settledDeliveries(run, 1);
  expect(delivery).toMatchObject({ status: "delivered", history: [{ status: 409 }, { status: 409 }, { status: 200 }] });
  expect(callbacksTo(7).map(({ path, headers }) => [path, headers["webhook-id"]])).toEqual(
    Array(3).fill([`/webhook-waiting/7?${SIGNATURE}`, delivery.delivery_id]),
  );
  const shown = [service.api.lines, delivery, await service.api.read(run), await service.api.read(run, "/events")];
  expect(service.api.lines.join()).toContain(delivery.delivery_id);
  expect(JSON.stringify(shown)).not.toContain("5ec2e7");
});

test("a callback outlasts n8n's start, through its 200 and then its plain 404", async () => {
  const starting = [
    { status: 200, body: "n8n is starting up. Please wait" },
    { status: 404, body: "<!DOCTYPE html><pre>Cannot POST /webhook-waiting/7</pre>" },
  ];
  service.tools.handle(({ path }) => (path.startsWith("/webhook-waiting/") ? starting.shift() : undefined));
  const { body: run } = await service.api.invoke({ callback_url: waitNode(7) });
  expect(await settledDeliveries(run, 1)).toMatchObject([
    { status: "delivered", history: [{ status: 200, error: "n8n is starting up" }, { status: 404 }, { status: 200 }] },
  ]);
});

test.each([
  [409, { message: 'The execution "7" has finished already.' }],
  [409, { message: 'The execution "7" has finished with error.' }],
  [401, { error: "Invalid token" }],
  [404, { message: "The execution does not exist." }],
])("a Wait node's %i %j is recorded as final, and the result can still be read", async (status, body) => {
  service.tools.handle(() => ({ status, body }));
  const { body: run } = await service.api.invoke({ callback_url: waitNode(7) });
  expect(await settledDeliveries(run, 1)).toMatchObject([{ status: "failed", attempts: 1, last_answer: { status } }]);
  expect((await service.api.read(run)).output).toBe("ok");
  expect(service.api.lines.join()).not.toContain("5ec2e7");
});

test("a new callback_url replaces the old one, before the end and after it", async () => {
  const answer = latch();
  service.model.script(() => answer.opened.then(() => "ok"));
  const run = { invocation_id: randomUUID() };
  for (const id of [1, 2]) await service.api.invoke({ ...run, callback_url: waitNode(id) });
  answer.open();
  await settledDeliveries(run, 1);
  for (const id of [2, 3]) await service.api.invoke({ ...run, callback_url: waitNode(id) });
  await settledDeliveries(run, 2);
  expect([1, 2, 3].map((id) => callbacksTo(id).length)).toEqual([0, 1, 1]);
  expect(service.model.requests).toHaveLength(1);
});

test("a cancelled run tells the gateway and the callback", async () => {
  service.model.script(callsInTurn([["pay"]]));
  const { body: run } = await service.api.invoke({ active_tool_set: ["pay"], callback_url: waitNode(7) });
  await service.api.rested(run);
  await service.api.cancel(run);
  await settledDeliveries(run, 5);
  expect(
    service.tools
      .at("/gateway")
      .map(({ body }) => body.data.status)
      .sort(),
  ).toEqual(["cancelled", "pending"]);
  expect(callbacksTo(7)).toMatchObject([{ body: { status: "cancelled" } }]);
});
