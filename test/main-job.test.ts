import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { callsInTurn, httpTool, iterativeAgent, shareDeployment } from "./support/deployment.ts";

const service = shareDeployment({
  registry: {
    tools: {
      lookup: httpTool("lookup", { effect: "read" }),
      send: httpTool("send"),
      pay: httpTool("pay", { approval: "always" }),
    },
    agents: { agent: iterativeAgent(["lookup", "send", "pay"]) },
  },
});

test("an invocation goes through the model and a tool to an envelope", async () => {
  service.model.script(callsInTurn([["send", { to: "a" }]]));
  const { status, body } = await service.api.invoke({ active_tool_set: ["send"], metadata: { team: "qa" } });

  expect(status).toBe(200);
  expect(body).toMatchObject({
    correlation_id: "corr-1",
    causation_id: "evt-1",
    source: { type: "agent", id: "agent" },
    status: "succeeded",
    output: 'done: {"ok":true}',
    actions: [{ tool: "send", status: "succeeded" }],
    usage: { model_calls: 2, tool_calls: 1, input_tokens: 20, output_tokens: 10, cost_usd: null },
    metadata: { team: "qa" },
  });
  expect(service.tools.requests).toMatchObject([
    { body: { to: "a" }, headers: { "idempotency-key": body.actions[0].call_id, "x-correlation-id": "corr-1" } },
  ]);
  expect(service.model.requests[0].messages).toEqual([
    { role: "system", content: "You are a test." },
    { role: "user", content: "Go." },
  ]);
  expect(await service.api.read(body)).toEqual(body);
  expect(await service.api.read(body, "/audit")).toEqual({ valid: true, head: body.audit_head });
});

test("a gated call waits, and runs once when it is approved", async () => {
  service.model.script(callsInTurn([["lookup"], ["pay", { amount: 5 }]]));
  const paused = await service.api.invoke({ active_tool_set: ["lookup", "pay"] });
  expect(paused).toMatchObject({
    status: 202,
    body: { status: "awaiting_approval", actions: [{ status: "pending" }] },
  });
  expect(service.tools.at("/pay")).toEqual([]);

  const { body } = await service.api.decide(paused.body.approvals[0]);
  expect(body).toMatchObject({ status: "succeeded", approvals: [], actions: [{ tool: "pay", status: "succeeded" }] });
  expect(service.tools.requests.map(({ path }) => path)).toEqual(["/lookup", "/pay"]);
  expect(service.model.requests).toHaveLength(2);
});

test("openapi.yaml is what the service serves: run `npm run openapi` after changing a schema", async () => {
  const committed = readFileSync(new URL("../openapi.yaml", import.meta.url), "utf8").replaceAll("\r\n", "\n");
  expect((await service.api.get("/openapi.yaml")).body).toBe(committed);
});
