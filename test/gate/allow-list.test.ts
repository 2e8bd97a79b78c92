import { describe, expect, test } from "vitest";
import { callsInTurn, httpTool, iterativeAgent, shareDeployment } from "../support/deployment.ts";
import type { ModelScript } from "../support/model-server.ts";

const service = shareDeployment({
  registry: {
    tools: {
      read: httpTool("read", { effect: "read" }),
      delete: httpTool("delete", { approval: "always" }),
      foreign: httpTool("foreign"),
      remote: httpTool("remote", { locality: "external" }),
      send: httpTool("send", {
        parameters: { type: "object", properties: { to: { type: "string" } }, required: ["to"] },
      }),
    },
    agents: { agent: iterativeAgent(["read", "delete", "remote", "send"]) },
  },
});

const offered = () =>
  service.model.requests[0]?.body.tools?.map((tool: { function: { name: string } }) => tool.function.name);
const forEver =
  (name: string): ModelScript =>
  ({ turn }) => ({ calls: [{ name, arguments: { turn } }] });

describe("a call that the model makes unasked", () => {
  test.each([
    ["is left out of active_tool_set", "delete", {}],
    ["is outside the agent's scope", "foreign", { active_tool_set: ["read", "foreign"] }],
    ["is not in the registry", "shell", { active_tool_set: ["read", "shell"] }],
    ["differs in case", "Read", {}],
    ["the mode withholds", "remote", { active_tool_set: ["read", "remote"], deployment_mode: "air-gapped" }],
    ["the invocation would gate", "send", { approval_requirements: [{ tool: "send" }] }],
  ])("to a tool that %s never runs or asks for approval", async (_why, tool, fields) => {
    service.model.script(callsInTurn([[tool, { to: "a" }], ["read"]]));
    const { body } = await service.api.invoke({ active_tool_set: ["read"], ...fields });

    expect(offered()).toEqual(["read"]);
    expect(service.tools.requests.map(({ path }) => path)).toEqual(["/read"]);
    expect(body).toMatchObject({
      status: "succeeded",
      approvals: [],
      usage: { tool_calls: 1 },
      events: [{ type: "agent.tool.unauthorized", data: { tool, arguments: { to: "a" }, reason: expect.any(String) } }],
    });
    expect(service.model.requests[1]?.toolResults).toEqual([expect.stringContaining("not authorized"), '{"ok":true}']);
    expect((await service.api.get("/v1/approvals")).body.items).toEqual([]);
  });

  test("with an empty set is refused, and the request had no tools member", async () => {
    service.model.script(callsInTurn([["read"]]));
    const { body } = await service.api.invoke();
    expect(service.model.requests[0]?.body).not.toHaveProperty("tools");
    expect(service.model.requests[0]?.body).not.toHaveProperty("tool_choice");
    expect(body.events).toMatchObject([{ type: "agent.tool.unauthorized" }]);
    expect(service.tools.requests).toEqual([]);
  });

  test("is refused in a thread whose earlier turn was allowed it", async () => {
    service.model.script(callsInTurn([["send", { to: "a" }]]));
    await service.api.invoke({ thread_id: "narrowing", active_tool_set: ["send"] });
    const { body } = await service.api.invoke({ thread_id: "narrowing", active_tool_set: ["read"] });
    expect(body.events).toMatchObject([{ type: "agent.tool.unauthorized" }]);
    expect(service.tools.requests).toHaveLength(1);
  });
});

describe("arguments", () => {
  test("that are broken or off the schema never run, and the model may try again", async () => {
    const attempts = ['{"to":', "[1]", { to: 5 }, "", { to: "a" }];
    service.model.script(callsInTurn(...attempts.map((args): [string, unknown][] => [["send", args]])));
    const { body } = await service.api.invoke({ active_tool_set: ["send"] });

    expect(body).toMatchObject({ status: "succeeded", actions: [{ status: "succeeded" }], events: [] });
    expect(service.tools.requests.map(({ body }) => body)).toEqual([{ to: "a" }]);
    const calls: { status: string }[] = (await service.api.read(body, "/tool-calls")).items;
    expect(calls.map(({ status }) => status)).toEqual([...Array(4).fill("invalid"), "succeeded"]);
    expect(service.model.requests.at(-1)?.toolResults[2]).toMatch("to must be of type string");
  });

  test.each(["", "null"])("given as %j are an empty object", async (args) => {
    service.model.script(callsInTurn([["read", args]]));
    await service.api.invoke({ active_tool_set: ["read"] });
    expect(service.tools.requests.map(({ raw }) => raw)).toEqual(["{}"]);
  });
});

describe("a model that never stops", () => {
  test.each([
    [undefined, 50],
    [{ max_steps: 30 }, 30],
  ])("with the limits %j is asked exactly %i times", async (limits, steps) => {
    service.model.script(forEver("read"));
    const { body } = await service.api.invoke({ active_tool_set: ["read"], limits });
    expect(body).toMatchObject({
      status: "failed",
      failure: { code: "limit_exceeded", limit: "max_steps" },
      events: [{ type: "agent.limit.exceeded" }],
    });
    expect(service.model.requests).toHaveLength(steps);
  });

  test.each([
    [undefined, 4],
    [{ max_denials: 0 }, 1],
  ])("with the limits %j fails at denial %i", async (limits, denials) => {
    service.model.script(forEver("delete"));
    const { body } = await service.api.invoke({ active_tool_set: ["read"], limits });
    expect(body).toMatchObject({ status: "failed", failure: { code: "tool_unauthorized" } });
    expect(body.events.filter(({ type }: { type: string }) => type === "agent.tool.unauthorized")).toHaveLength(
      denials,
    );
    expect(service.model.requests).toHaveLength(denials);
    expect(service.tools.requests).toEqual([]);
  });
});
