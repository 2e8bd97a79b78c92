import { afterAll, describe, expect, test } from "vitest";
import { ASYNC } from "../support/api.ts";
import { callsInTurn, deploy, httpTool, iterativeAgent, shareDeployment } from "../support/deployment.ts";
import { graphAgents, graphFile } from "../support/graph-files.ts";
import { holdModel } from "../support/held-model.ts";
import { startMcpServer, textResult } from "../support/mcp-server.ts";
import { hasPostgres } from "../support/postgres.ts";

const DECLINING = `
  import { ToolMessage } from "@langchain/core/messages";
  import { tool } from "@langchain/core/tools";
  const declined = () => new ToolMessage({ tool_call_id: "x", content: "declined", status: "error" });
  export default tool(declined, { name: "declining", description: "Declines.", schema: { type: "object" } });`;

const NESTED = graphFile(`
  const inner = row(["guarded", async () => ({ log: await use("send") })]).compile();
  const logger = { handleChainStart() {} };
  const ways = {
    callbacks: (state) => inner.invoke(state, { callbacks: [logger] }),
    "no callbacks": (state) => inner.withConfig({ callbacks: [] }).invoke(state),
    "a config": (state) => inner.invoke(state, { configurable: { own: true } }),
    batch: async (state) => (await inner.batch([state], { callbacks: [logger] }))[0],
  };
  return row(["outer", (state) => ways[state.input](state), { subgraphs: [inner] }]);`);

const active_tool_set = ["send", "pay", "mcp", "declining", "orders", "tagged"];
const graphs = graphAgents(active_tool_set, { nested: NESTED });
let mcp: Awaited<ReturnType<typeof startMcpServer>>;

function registryWith(scope: string[]) {
  return {
    tools: {
      send: httpTool("send"),
      pay: httpTool("pay", { approval: "always" }),
      mcp: { kind: "mcp", url: mcp.url },
      declining: { kind: "module", path: "./declining.ts" },
      orders: httpTool("orders", { effect: "read", method: "GET", fixed_args: { customer: "subject_id" } }),
      tagged: httpTool("tagged", { fixed_args: { customer: "metadata.customer" } }),
    },
    agents: { agent: iterativeAgent(scope), ...graphs.agents },
  };
}

const service = shareDeployment(async () => {
  mcp = await startMcpServer("modern", [{ name: "mcp", run: () => ({ ...textResult("half done"), isError: true }) }]);
  return { registry: registryWith(active_tool_set), files: { ...graphs.files, "declining.ts": DECLINING } };
});
afterAll(() => mcp.close());

const start = async (more: object = {}) => (await service.api.invoke({ active_tool_set, ...more })).body;
const paths = () => service.tools.requests.map(({ path }) => path);
const UNSETTLED = [{ kind: "tool_call", reasons: [{ code: "unsettled" }] }];

describe("the same call again", () => {
  test.each(["send", "mcp", "declining"])("asks after %s has failed, and may have acted", async (tool) => {
    service.tools.handle(() => ({ status: 302, headers: { location: "/done" } }));
    service.model.script(callsInTurn([[tool, { to: "a" }]], [[tool, { to: "a" }]]));
    expect(await start()).toMatchObject({
      approvals: UNSETTLED,
      actions: [{ status: "failed" }, { status: "pending" }],
    });
  });

  test.each([
    ["the tool refused the first", 400, "a"],
    ["its arguments differ", 302, "b"],
  ])("does not ask if %s", async (_, status, to) => {
    service.tools.handle(() => ({ status, headers: { location: "/done" } }));
    service.model.script(callsInTurn([["send", { to: "a" }]], [["send", { to }]]));
    expect([(await start()).status, paths()]).toEqual(["succeeded", ["/send", "/send"]]);
  });

  test.each(["rejected", "cancelled"])("asks in a thread's later turns, once its question was %s", async (how) => {
    const turn = { thread_id: how };
    const sends = callsInTurn([["send", { to: "a" }]]);
    service.tools.handle(() => ({ status: 502 }));
    service.model.script(sends);
    const first = await start(turn);
    const { body } = await (how === "cancelled"
      ? service.api.cancel(first)
      : service.api.decide(first.approvals[0], { decision: "reject" }));
    expect(body.actions).toMatchObject([{ status: "unknown" }]);

    service.tools.handle(() => undefined);
    service.model.script(() => "A turn with no call.");
    await start(turn);
    service.model.script(sends);
    const third = await start(turn);
    expect([third.approvals, paths().length]).toMatchObject([UNSETTLED, 1]);
    await service.api.decide(third.approvals[0]);
    expect([(await start(turn)).status, paths().length]).toEqual(["succeeded", 3]);
  });
});

describe("a fixed argument that the invocation does not give", () => {
  test.each([
    ["orders", {}],
    ["tagged", {}],
    ["tagged", { metadata: { customer: null } }],
  ])("never lets %s be sent with %j: fresh, queued or resumed", async (tool, fields) => {
    service.model.script(callsInTurn([[tool]], [["pay"]], [[tool, { again: true }]]));
    const { body: accepted } = await service.api.invoke({ active_tool_set, ...fields }, ASYNC);
    for (const paused of [await service.api.rested(accepted), await start(fields)]) {
      const { body } = await service.api.decide(paused.approvals[0]);
      expect(body.output.match(/does not give the fixed argument customer/g)).toHaveLength(2);
    }
    expect(paths()).toEqual(["/pay", "/pay"]);
  });
});

test.each(["callbacks", "no callbacks", "a config", "batch"])(
  "a subgraph's node waits for its approval, though the parent calls it with %s",
  async (input) => {
    const paused = await start({ agent_id: "nested", input, approval_requirements: [{ node: "guarded" }] });
    expect([paused.approvals, paths()]).toMatchObject([[{ kind: "node", node: "guarded" }], []]);
    expect([(await service.api.decide(paused.approvals[0])).body.status, paths()]).toEqual(["succeeded", ["/send"]]);
  },
);

test.each([[[0, 1]], [[4, 5]]])(
  "of six calls, the approved %j run, though the rest break max_denials",
  async (approved) => {
    service.model.script(callsInTurn([0, 1, 2, 3, 4, 5].map((number) => ["pay", { number }])));
    const paused = await start({ limits: { max_denials: 3 } });
    for (const approval of paused.approvals)
      await service.api.decide(approval, {
        decision: approved.includes(approval.arguments.number) ? "approve" : "reject",
      });
    const { failure, actions } = await service.api.rested(paused);
    expect(service.tools.requests.map(({ body }) => body.number).sort()).toEqual(approved);
    expect(failure).toMatchObject({ limit: "max_denials" });
    expect(actions.filter(({ status }: { status: string }) => status === "succeeded")).toHaveLength(2);
  },
);

test("calls that wait when their run is cancelled are not labelled rejected, approved or not", async () => {
  service.model.script(callsInTurn([1, 2].map((number) => ["pay", { number }])));
  const paused = await start();
  await service.api.decide(paused.approvals[0]);
  const unsent = { status: "failed", reason: expect.stringContaining("cancelled") };
  expect((await service.api.cancel(paused)).body.actions).toMatchObject([unsent, unsent]);
  expect((await service.api.get(`/v1/approvals/${paused.approvals[1].approval_id}`)).body.status).toBe("cancelled");
});

test("a tool that leaves the scope while the model is thinking is refused", async () => {
  const model = holdModel(service.model);
  const running = start();
  await model.asked;
  service.writeRegistry(registryWith(["pay"]));
  await service.api.reload();
  service.model.script(() => "done");
  model.answer({ calls: [{ name: "send", arguments: {} }] });
  const { events } = await running;
  service.writeRegistry(registryWith(active_tool_set));
  await service.api.reload();
  expect([events, paths()]).toMatchObject([[{ type: "agent.tool.unauthorized" }], []]);
});

test.skipIf(!hasPostgres)("a run goes to a replica that has its new tool, wherever it is approved", async () => {
  const upgrade = await deploy({ registry: { agents: { agent: iterativeAgent() } } });
  const old = await upgrade.start();
  upgrade.writeRegistry({
    tools: { pay: httpTool("pay", { approval: "always" }) },
    agents: { agent: iterativeAgent(["pay"]) },
  });
  upgrade.model.script(callsInTurn([["pay"]]));
  const { body: paused } = await (await upgrade.start()).invoke({ active_tool_set: ["pay"] });
  await old.decide(paused.approvals[0]);
  expect(await old.rested(paused)).toMatchObject({
    events: [{ type: "approval.requested" }, { type: "approval.closed" }],
    actions: [{ status: "succeeded" }],
  });
  expect(upgrade.tools.requests).toHaveLength(1);
});

test("start-up and the approval warn of a graph file that has changed while its run waits", async () => {
  const paused = await start({ agent_id: "nested", input: "callbacks", approval_requirements: [{ node: "outer" }] });
  await service.api.stop();
  service.writeFile("nested.ts", `${NESTED}\n// A comment.`);
  service.api = await service.start();
  const warning = expect.stringContaining("the graph file of nested has changed");
  expect(service.api.lines).toContainEqual(warning);
  expect((await service.api.get(`/v1/approvals/${paused.approvals[0].approval_id}`)).body.warnings).toEqual([warning]);
});
