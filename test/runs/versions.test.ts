import { describe, expect, onTestFinished, test } from "vitest";
import { ASYNC } from "../support/api.ts";
import { startCommitProxy } from "../support/commit-proxy.ts";
import { callsInTurn, deploy, httpTool, iterativeAgent, shareDeployment } from "../support/deployment.ts";
import { silence } from "../support/latch.ts";
import { hasPostgres } from "../support/postgres.ts";
import { eventually } from "../support/store.ts";

const active_tool_set = ["pay", "send", "extra"];
const gated = { approval: "always", effect: "idempotent", fixed_args: { account: "'a'" } };

function registryWith({ pay = {}, send = {}, agent = {} } = {}) {
  return {
    tools: { pay: httpTool("pay", { ...gated, ...pay }), send: httpTool("send", send), extra: httpTool("extra") },
    agents: { agent: iterativeAgent(["pay", "send"], agent) },
  };
}

describe("a run that waits across an edit of the registry", () => {
  const service = shareDeployment({ registry: registryWith() });

  async function approveAfter(edit: Parameters<typeof registryWith>[0], next: string) {
    service.writeRegistry(registryWith());
    await service.api.reload();
    service.model.script(callsInTurn([["pay"]], [[next, { second: true }]]));
    const { body: run } = await service.api.invoke({ active_tool_set });
    service.writeRegistry(registryWith(edit));
    await service.api.reload();
    const { body } = await service.api.decide(run.approvals[0]);
    expect(body.source.version).toBe(run.source.version);
    return { ...body, sent: service.tools.requests.map(({ path }) => path) };
  }

  test("keeps its prompt, and gains no tool", async () => {
    const run = await approveAfter({ agent: { prompt: "New.", decision_scope: { tools: active_tool_set } } }, "extra");
    expect(run).toMatchObject({ status: "succeeded", sent: ["/pay"] });
    expect(service.model.requests.at(-1)?.system).toBe("You are a test.");
    await service.api.invoke({ input: "again" });
    expect(service.model.requests.at(-1)?.system).toBe("New.");
  });

  test("loses a tool that has left the scope, even for the approved call", async () => {
    const run = await approveAfter({ agent: { decision_scope: { tools: ["send"] } } }, "send");
    expect(run).toMatchObject({ sent: ["/send"], actions: [{ status: "rejected" }, { status: "succeeded" }] });
  });

  test.each([
    ["meets a gate that is new", { send: { approval: "always" } }, "send"],
    ["still meets a gate that was lifted", { pay: { approval: "never" } }, "pay"],
  ])("%s", async (_, edit, tool) => {
    expect(await approveAfter(edit, tool)).toMatchObject({ sent: ["/pay"], approvals: [{ tool }] });
  });

  test("asks again if the fixed arguments are no longer those approved", async () => {
    const run = await approveAfter({ pay: { fixed_args: { account: "'b'" } } }, "send");
    expect(run).toMatchObject({ sent: [], approvals: [{ fixed_arguments: { account: "b" } }] });
  });
});

test("an approved call that was cut off is not sent again with other fixed arguments", async () => {
  const service = await deploy({ registry: registryWith() });
  const old = await service.start({ SHUTDOWN_TIMEOUT_MS: "0" });
  service.model.script(callsInTurn([["pay"]]));
  service.tools.handle(({ body }) => (body.account === "a" ? silence() : undefined));
  const { body: run } = await old.invoke({ active_tool_set });
  await old.decide(run.approvals[0], { decision: "approve" }, ASYNC);
  await service.tools.waitFor(() => true);
  await old.stop();
  service.writeRegistry(registryWith({ pay: { fixed_args: { account: "'b'" } } }));
  const { approvals } = await (await service.start()).rested(run);
  expect(approvals).toMatchObject([{ kind: "unknown_outcome", fixed_arguments: { account: "b" } }]);
  expect(service.tools.requests).toHaveLength(1);
});

const graphOf = (version: string) => `
import { Annotation, interrupt, StateGraph } from "@langchain/langgraph";
export const toOutput = (state) => state.output;
export default () => new StateGraph(Annotation.Root({ input: Annotation(), output: Annotation() }))
  .addNode("ask", () => ({ output: interrupt("?") + " on ${version}" })).addEdge("__start__", "ask");
`;

describe.skipIf(!hasPostgres)("in a rolling upgrade", () => {
  const agentsOn = (graph: string) => ({
    agent: iterativeAgent([], { graph }),
    declared: iterativeAgent([], { graph, graph_version: "same" }),
  });
  const files = { "v1.mjs": graphOf("v1"), "v2.mjs": graphOf("v2") };
  const YES = { decision: "resolve", value: "yes" };

  test("a run goes to a replica that has its graph file, while there is one", async () => {
    const service = await deploy({ registry: { agents: agentsOn("./v1.mjs") }, files });
    const old = await service.start();
    const pause = async (agent_id: string) => (await old.invoke({ agent_id })).body.approvals[0];
    const [early, late, declared] = [await pause("agent"), await pause("agent"), await pause("declared")];
    service.writeRegistry({ agents: agentsOn("./v2.mjs") });
    const upgraded = await service.start();

    expect((await upgraded.decide(early, YES)).body.output).toBe("yes on v1");
    await old.stop();
    expect((await upgraded.decide(declared, YES)).body.output).toBe("yes on v2");
    expect((await upgraded.decide(late, YES)).body.failure).toMatchObject({ code: "agent_version_changed" });
  });

  test("an outage of the database does not pass for the end of the last such replica", async () => {
    const service = await deploy({ registry: { agents: agentsOn("./v1.mjs") }, files });
    const [toOld, toUpgraded] = await Promise.all([1, 2].map(() => startCommitProxy(service.database.url ?? "")));
    for (const proxy of [toOld, toUpgraded]) onTestFinished(proxy.close);
    const old = await service.start({ DATABASE_URL: toOld.url, REPLICA_TIMEOUT_MS: "2000" });
    const { body: run } = await old.invoke();
    service.writeRegistry({ agents: agentsOn("./v2.mjs") });
    const upgraded = await service.start({ DATABASE_URL: toUpgraded.url, REPLICA_TIMEOUT_MS: "6000" });

    for (const proxy of [toOld, toUpgraded]) proxy.setReachable(false);
    const allAreSilent = "select from synedrix.replicas having max(seen_at) < now() - interval '3500 ms'";
    await eventually(async () => expect(await service.database.query(allAreSilent)).toHaveLength(1));
    toUpgraded.setReachable(true);
    await eventually(async () => expect((await upgraded.get("/readyz")).status).toBe(200));
    expect((await upgraded.decide(run.approvals[0], YES, { prefer: "wait=1" })).body.status).toBe("queued");
    toOld.setReachable(true);
    expect((await upgraded.rested(run)).output).toBe("yes on v1");
  });
});
