import { describe, expect, test } from "vitest";
import type { Api } from "../support/api.ts";
import { callsInTurn, deploy, httpTool, iterativeAgent, shareDeployment } from "../support/deployment.ts";
import type { ModelScript } from "../support/model-server.ts";
import { hasPostgres } from "../support/postgres.ts";

const TOOLS = ["look", "send", "pay"];
const binding = { base_url: "${MODEL_URL}", model: "m", locality: "local" };
const team = (worker: string) => ({
  execution_pattern: "hierarchical",
  prompt: "boss",
  workers: [worker],
  decision_scope: { delegable: TOOLS },
});
const service = shareDeployment({
  registry: {
    models: { default: [binding], priced: [{ ...binding, price: { input: 1000, output: 2000 } }] },
    tools: {
      look: httpTool("look", { effect: "read" }),
      send: httpTool("send", { parameters: { type: "object", properties: { n: { not: { const: "one" } } } } }),
      pay: httpTool("pay", { approval: "always" }),
    },
    agents: {
      agent: iterativeAgent(TOOLS),
      priced: iterativeAgent(TOOLS, { model: "priced" }),
      modest: iterativeAgent(TOOLS, { limits: { max_tool_calls: 2 } }),
      boss: team("agent"),
      "modest-boss": team("modest"),
    },
  },
});

type Fields = Record<string, unknown>;
const run = async (limits: object, more: Fields = {}) =>
  (await service.api.invoke({ active_tool_set: TOOLS, limits, ...more })).body;
const forEver =
  (name: string, more: object = {}): ModelScript =>
  ({ turn }) => ({ calls: [{ name, arguments: { turn } }], ...more });
const stoppedAt = (limit: string, code = "limit_exceeded") => ({
  status: "failed",
  output: null,
  failure: { code, limit },
  events: expect.arrayContaining([
    expect.objectContaining({ type: "agent.limit.exceeded", data: expect.objectContaining({ limit }) }),
  ]),
});

describe("each limit", () => {
  test.each([
    // A reply uses 15 tokens.
    ["max_steps", 3, 3, 3],
    ["max_steps", 0, 0, 0],
    ["max_graph_steps", 5, 3, 2],
    ["max_tool_calls", 2, 3, 2],
    ["max_tool_calls", 0, 1, 0],
    ["max_tokens", 40, 3, 2],
    ["max_tokens", 30, 2, 2],
  ])("%s of %d allows %d model calls and %d tool calls", async (limit, allowed, modelCalls, toolCalls) => {
    service.model.script(forEver("send"));
    expect(await run({ [limit]: allowed })).toMatchObject(stoppedAt(limit));
    expect([service.model.requests.length, service.tools.requests.length]).toEqual([modelCalls, toolCalls]);
  });

  test("a run that uses exactly what it may succeeds", async () => {
    service.model.script(callsInTurn([["send"], ["nothing"]]));
    const limits = {
      max_steps: 2,
      max_graph_steps: 3,
      max_tool_calls: 1,
      max_tokens: 30,
      max_repeats: 1,
      max_denials: 1,
    };
    expect(await run(limits)).toMatchObject({ status: "succeeded" });
  });

  test("an invocation cannot loosen a limit", async () => {
    service.model.script(forEver("send"));
    const envelope = await run({ max_tool_calls: 9 }, { agent_id: "modest" });
    expect(envelope).toMatchObject({ ...stoppedAt("max_tool_calls"), warnings: [expect.stringContaining("looser")] });
    expect(service.tools.requests).toHaveLength(2);
  });

  test("tokens that the server does not report are estimated", async () => {
    service.model.script(forEver("send", { usage: null }));
    expect(await run({ max_tokens: 500 })).toMatchObject({ ...stoppedAt("max_tokens"), usage: { input_tokens: null } });
  });

  test("unauthorized and rejected calls share max_denials", async () => {
    service.model.script(callsInTurn([["nothing"]], [["pay"]], [["send"]]));
    const paused = await run({ max_denials: 1 });
    const { body } = await service.api.decide(paused.approvals[0], { decision: "reject" });
    expect(body).toMatchObject(stoppedAt("max_denials", "tool_unauthorized"));
    expect(service.tools.requests).toEqual([]);
  });

  test("timeout_ms ends a run whose model never answers, and closes the socket", async () => {
    service.model.script(() => new Promise(() => {}));
    expect(await run({ timeout_ms: 300 })).toMatchObject(stoppedAt("timeout_ms"));
    await Promise.all(service.model.requests.map(({ closed }) => closed));
  });
});

describe("cost", () => {
  test("comes from LiteLLM's header before the price, and decimals add up exactly", async () => {
    service.model.script(forEver("send", { headers: { "x-litellm-response-cost": "0.1" } }));
    const envelope = await run({ max_cost_usd: 0.3 }, { agent_id: "priced" });
    expect(envelope).toMatchObject({
      ...stoppedAt("max_cost_usd"),
      usage: { model_calls: 3, tool_calls: 3, cost_usd: 0.3 },
    });
  });

  test("comes from the binding's price", async () => {
    service.model.script(forEver("send"));
    const envelope = await run({ max_cost_usd: 0.03 }, { agent_id: "priced" });
    expect(envelope).toMatchObject({
      ...stoppedAt("max_cost_usd"),
      usage: { model_calls: 2, tool_calls: 1, cost_usd: 0.04 },
    });
  });

  test("an unknown cost fails a run that has a cost limit, before any tool", async () => {
    service.model.script(forEver("send"));
    const envelope = await run({ max_cost_usd: 100 });
    expect(envelope).toMatchObject({ ...stoppedAt("max_cost_usd"), usage: { tool_calls: 0, cost_usd: null } });
    expect(envelope.failure.message).toContain("price");
  });
});

describe("loops", () => {
  const looping = stoppedAt("max_repeats", "loop_detected");

  test("an action is not sent a fourth time, however its arguments are spelt", async () => {
    const spellings = ['{"a":1,"b":2}', '{"b":2,"a":1}', '{ "a": 1.0, "b": 2 }', '{"\\u0061":1,"b":2e0}'];
    service.model.script(({ turn }) => ({ calls: [{ name: "send", arguments: spellings[turn % 4] }] }));
    expect(await run({})).toMatchObject({ ...looping, failure: { retryable: false } });
    expect(service.tools.requests).toHaveLength(3);
  });

  test.each([
    ["do not fit the schema", '{"n":"one"}'],
    ["are not JSON", '{"n":'],
    ["are not an object", "[1]"],
  ])("the same call again and again is one, though its arguments %s", async (_name, args) => {
    service.model.script(() => ({ calls: [{ name: "send", arguments: args }] }));
    expect(await run({})).toMatchObject(looping);
    expect([service.model.requests.length, service.tools.requests.length]).toEqual([4, 0]);
  });

  test("a read is a loop only while its result stays the same", async () => {
    service.model.script(() => ({ calls: [{ name: "look" }] }));
    service.tools.handle(() => ({ body: { progress: Math.min(service.tools.requests.length, 5) } }));
    expect(await run({ max_repeats: 2 })).toMatchObject(looping);
    expect(service.tools.requests).toHaveLength(7);
  });
});

describe("limits hold", () => {
  const delegations = Array.from({ length: 5 }, () => ({ name: "delegate_to_agent", arguments: { task: "Go." } }));
  const hierarchical = { agent_id: "boss", execution_pattern: "hierarchical" };

  test.each([
    ["max_tool_calls", 3, "tools", () => ({ n: crypto.randomUUID() })],
    ["max_repeats", 2, "tools", () => ({})],
    ["max_steps", 4, "model", () => ({ n: crypto.randomUUID() })],
  ] as const)("across branches: %s", async (limit, allowed, server, args) => {
    service.model.script(({ system }) => ({
      calls: system === "boss" ? delegations : [{ name: "send", arguments: args() }],
    }));
    expect(await run({ [limit]: allowed }, hierarchical)).toMatchObject({ status: "failed", failure: { limit } });
    expect(service[server].requests.length).toBeLessThanOrEqual(allowed);
  });

  test("for a worker by its own limit, over all the tasks that it is given", async () => {
    service.model.script(({ system, turn }) => {
      if (system === "boss") return { calls: [{ name: "delegate_to_modest", arguments: { task: `Task ${turn}` } }] };
      return turn === 0 ? { calls: [{ name: "send", arguments: { n: crypto.randomUUID() } }] } : "Sent.";
    });
    expect(await run({}, { ...hierarchical, agent_id: "modest-boss" })).toMatchObject(stoppedAt("max_tool_calls"));
    expect(service.tools.requests).toHaveLength(2);
  });

  test("across pauses and a restart", async () => {
    service.model.script(({ turn, input }) => ({
      calls: [{ name: "pay", arguments: input === "max_repeats" ? {} : { turn } }],
    }));
    const limits = Object.entries({
      max_steps: 2,
      max_tool_calls: 2,
      max_repeats: 2,
      max_tokens: 30,
      max_graph_steps: 4,
    });
    const approve = async (paused: { approvals: [{ approval_id: string }] }) =>
      (await service.api.decide(paused.approvals[0])).body;
    const paused = await Promise.all(
      limits.map(([input, allowed]) => run({ [input]: allowed }, { input }).then(approve)),
    );
    await service.api.stop();
    service.api = await service.start();
    expect(await Promise.all(paused.map(approve))).toMatchObject(limits.map(([limit]) => ({ failure: { limit } })));
    expect(service.tools.requests).toHaveLength(2 * limits.length);
  });

  test.skipIf(!hasPostgres)("across a crash", { timeout: 180_000 }, async () => {
    const own = await deploy({
      registry: { tools: { send: httpTool("send") }, agents: { agent: iterativeAgent(["send"]) } },
      env: { REPLICA_TIMEOUT_MS: "2000" },
    });
    const doomed = await own.spawn();
    own.model.script((request) =>
      own.model.requests.length === 3 ? doomed.kill().then(() => "lost") : forEver("send")(request),
    );
    const fields = { invocation_id: "crash", active_tool_set: ["send"], limits: { max_steps: 4 } };
    await doomed.invoke(fields).catch(() => {});
    expect(await (await own.start()).rested("crash")).toMatchObject(stoppedAt("max_steps"));
    expect([own.model.requests.length, own.tools.requests.length]).toEqual([4, 3]);
  });
});

describe("a count over window_ms", () => {
  const keys = ["one", "two", "three", "four"].map((name) => ({
    name,
    tenant: name,
    secret: `secret-of-the-tenant-${name}`,
    roles: ["invoker"],
  }));
  const counted = (window_ms: number) => httpTool("remove", { approval: { count: "args.n", over: 5, window_ms } });
  const windowed = shareDeployment({
    registry: {
      tools: { remove: counted(3_600_000), brief: counted(1) },
      agents: { agent: iterativeAgent(["remove", "brief"]) },
    },
    env: { API_KEYS: JSON.stringify(keys) },
  });
  const remove = async (api: Api, tenant: number, n: number, name = "remove") => {
    windowed.model.script(({ turn, input }) => (turn > 0 ? "Removed." : { calls: [{ name, arguments: input }] }));
    return (await api.withKey(keys[tenant]?.secret).invoke({ active_tool_set: [name], input: { n } })).body;
  };

  test("adds up a tenant's runs, and no other tenant's", async () => {
    expect(await remove(windowed.api, 0, 3)).toMatchObject({ status: "succeeded" });
    expect(await remove(windowed.api, 1, 5)).toMatchObject({ status: "succeeded" });
    expect(await remove(windowed.api, 0, 2)).toMatchObject({ status: "succeeded" });
    expect(await remove(windowed.api, 0, -5)).toMatchObject({
      approvals: [{ reason: expect.stringContaining("negative") }],
    });
    expect(await remove(windowed.api, 0, 1)).toMatchObject({
      approvals: [{ reason: expect.stringContaining("totals 6") }],
    });
    expect(windowed.tools.requests).toHaveLength(3);
  });

  test("forgets what has left the window", async () => {
    for (const n of [5, 5]) expect(await remove(windowed.api, 0, n, "brief")).toMatchObject({ status: "succeeded" });
  });

  test("asks for approval of counts too large to add up", async () => {
    for (const n of [1.5e308, 1.5e308])
      expect(await remove(windowed.api, 3, n)).toMatchObject({ status: "awaiting_approval" });
  });

  test.skipIf(!hasPostgres)("holds for runs that race on two replicas", async () => {
    const other = await windowed.start();
    const runs = await Promise.all(
      Array.from({ length: 12 }, (_, index) => remove(index % 2 ? other : windowed.api, 2, 1)),
    );
    expect(runs.filter(({ status }) => status === "awaiting_approval")).toHaveLength(7);
    expect(windowed.tools.requests).toHaveLength(5);
  });
});
