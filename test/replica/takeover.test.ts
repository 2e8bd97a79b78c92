import { describe, expect, onTestFinished, test } from "vitest";
import { ASYNC } from "../support/api.ts";
import { startCommitProxy } from "../support/commit-proxy.ts";
import { callsInTurn, deploy, httpTool, iterativeAgent } from "../support/deployment.ts";
import { latch, silence } from "../support/latch.ts";
import { startOtlpReceiver } from "../support/otlp-receiver.ts";
import { hasPostgres } from "../support/postgres.ts";
import { eventually } from "../support/store.ts";

/** `quick` does work of its own, which the gate cannot replay: only its stored writes keep it from running again. */
const BRANCHES_GRAPH = `
import { Annotation, StateGraph } from "@langchain/langgraph";
const State = Annotation.Root({ input: Annotation(), notes: Annotation({ reducer: (a, b) => a.concat(b), default: () => [] }) });
export const toOutput = (state) => state.notes.toSorted();
export default ({ model, prompt: url }) => new StateGraph(State)
  .addNode("quick", async () => ({ notes: [String((await fetch(url, { method: "POST" })).status)] }))
  .addNode("slow", async () => ({ notes: [(await model.invoke("branches")).text] }))
  .addEdge("__start__", "quick").addEdge("__start__", "slow");
`;

const blueprint = {
  registry: {
    tools: {
      lookup: httpTool("lookup", { effect: "read" }),
      send: httpTool("send", { timeout_ms: 300_000 }),
      pay: httpTool("pay", { approval: "always" }),
    },
    agents: {
      agent: iterativeAgent(["lookup", "send", "pay"]),
      branches: iterativeAgent([], { graph: "./branches.mjs", prompt: "${TOOL_URL}/quick" }),
    },
  },
  files: { "branches.mjs": BRANCHES_GRAPH },
};
const SOON_DEAD = { REPLICA_TIMEOUT_MS: "1000" };
const named = (name: string, tool: string, more: object = {}) => ({
  invocation_id: name,
  input: name,
  active_tool_set: [tool],
  ...more,
});

describe.skipIf(!hasPostgres)("a replica", { timeout: 120_000 }, () => {
  test("that is frozen, replaced and then woken records nothing and starts no tool", async () => {
    const service = await deploy(blueprint);
    const proxy = await startCommitProxy(service.database.url ?? "");
    onTestFinished(proxy.close);
    const victim = await service.spawn({ ...SOON_DEAD, DATABASE_URL: proxy.url });
    const [frozen, lateAnswers] = [latch(), latch()];
    service.model.script(async ({ input }) => {
      if (input.startsWith("asking")) await lateAnswers.opened;
      return { calls: [{ name: input === "asking async" ? "lookup" : "send", arguments: { input } }] };
    });
    service.tools.handle(() => lateAnswers.opened);
    await victim.invoke(named("asking", "send"), ASYNC);
    await victim.invoke(named("asking async", "lookup", { durability: "async" }), ASYNC);
    await victim.invoke(named("sending", "send"), ASYNC);
    await eventually(() => expect([service.model.requests.length, service.tools.requests.length]).toEqual([3, 1]));
    // The hardest moment: its intent is stored, and on waking it learns that the commit went through.
    proxy.intercept((commits) => {
      if (!commits.some(({ types }) => types.includes("tool.started"))) return undefined;
      proxy.intercept(() => undefined);
      return { lose: "after", onLost: () => victim.child.kill("SIGSTOP") && frozen.open() };
    });
    victim.invoke(named("about to send", "send"), ASYNC).catch(() => {});
    await frozen.opened;

    service.model.script(() => "the survivor's");
    const survivor = await service.start();
    const runs = ["asking", "asking async", "sending", "about to send"];
    const envelopes = await Promise.all(runs.map(survivor.rested));
    const inDoubt = { approvals: [{ kind: "unknown_outcome" }] };
    expect(envelopes).toMatchObject([{ output: "the survivor's" }, { output: "the survivor's" }, inDoubt, inDoubt]);
    const journal = () => service.database.query("select run_id, revision, head from synedrix.journal order by 1, 2");
    const before = await journal();

    lateAnswers.open();
    victim.child.kill("SIGCONT");
    await eventually(() => expect(victim.lines.filter((line) => line.includes("has moved"))).toHaveLength(4));
    expect(await journal()).toEqual(before);
    expect(service.tools.requests.map(({ body }) => body)).toEqual([{ input: "sending" }]);
    expect((await victim.invoke()).body.status).toBe("succeeded");
  });

  test("that is killed loses only what each run's durability allows, and its runs can be cancelled", async () => {
    const service = await deploy(blueprint);
    const victim = await service.spawn(SOON_DEAD);
    const lookUp = ({ input }: { input: string }) => ({ calls: [{ name: "lookup", arguments: { input } }] });
    service.model.script((request) =>
      request.turn === 0 && request.input !== "branches" ? lookUp(request) : silence(),
    );
    const modes = ["sync", "async", "exit"];
    for (const durability of modes) await victim.invoke(named(durability, "lookup", { durability }), ASYNC);
    await victim.invoke(named("unwanted", "lookup", { thread_id: "t" }), ASYNC);
    await victim.invoke({ invocation_id: "branches", agent_id: "branches" }, ASYNC);
    const logOf = async (run: string) => (await victim.read(run, "/events")).items.map(({ type }) => type);
    await eventually(async () => {
      expect(service.model.requests).toHaveLength(9);
      expect(await logOf("branches")).toContain("node.finished");
      expect(await logOf("async")).toContain("tool.finished");
    });
    await victim.kill();

    service.model.script((request) => {
      if (request.input === "unwanted") return silence();
      return request.turn === 0 && request.input !== "branches" ? lookUp(request) : "ok";
    });
    const survivor = await service.start();
    expect((await survivor.cancel("unwanted")).body.status).toBe("cancelled");
    expect((await survivor.invoke({ thread_id: "t" })).body.status).toBe("succeeded");
    for (const durability of modes)
      expect(await survivor.rested(durability)).toMatchObject({ output: "ok", durability });
    const lookups = (mode: string) => service.tools.at("/lookup").filter(({ body }) => body.input === mode).length;
    expect(modes.map(lookups)).toEqual([1, 1, 2]);
    expect((await survivor.rested("branches")).output).toEqual(["200", "ok"]);
    expect(service.tools.at("/quick")).toHaveLength(1);
  });
});

test("on SIGTERM a replica takes no more work, finishes its calls, hands over and flushes its spans", async () => {
  const collector = await startOtlpReceiver();
  onTestFinished(collector.close);
  const env = { OTEL_EXPORTER_OTLP_ENDPOINT: collector.url, OTEL_EXPORTER_OTLP_PROTOCOL: "http/json" };
  // No time-out could move the run within this test.
  const service = await deploy({ ...blueprint, env: { ...env, REPLICA_TIMEOUT_MS: "600000" } });
  const leaving = await service.spawn();
  const result = latch();
  service.model.script(callsInTurn([["send"]], [["pay"]]));
  service.tools.handle(() => result.opened);
  const waitingCaller = leaving.invoke({ active_tool_set: ["send", "pay"] });
  await service.tools.waitFor(({ path }) => path === "/send");

  const exited = leaving.kill("SIGTERM");
  await eventually(async () => expect((await leaving.get("/readyz")).status).toBe(503));
  expect((await leaving.invoke()).status).toBe(503);
  result.open();
  const { body: run } = await waitingCaller;
  expect(run).toMatchObject({ status: "queued", actions: [{ status: "succeeded" }] });
  expect(await exited).toBe(0);
  expect(service.model.requests).toHaveLength(1);
  expect(collector.spans.map(({ name }) => name)).toContain("execute_tool send");

  const next = await service.start();
  const { body } = await next.decide((await next.rested(run)).approvals[0]);
  expect(body.status).toBe("succeeded");
  expect(service.tools.requests.map(({ path }) => path)).toEqual(["/send", "/pay"]);
  await next.stop();
  expect(collector.spans.map(({ name }) => name)).toContain("invoke_agent agent");
  for (const span of collector.spans) expect([span.traceId, span.status.code === 2]).toEqual([run.trace_id, false]);
}, 120_000);

test("a call that outlasts SHUTDOWN_TIMEOUT_MS is cut off, and a person is asked", async () => {
  const service = await deploy(blueprint);
  const leaving = await service.start({ SHUTDOWN_TIMEOUT_MS: "0" });
  service.model.script(callsInTurn([["send"]]));
  service.tools.handle(silence);
  const { body: run } = await leaving.invoke({ active_tool_set: ["send"] }, ASYNC);
  const request = await service.tools.waitFor(() => true);
  await Promise.all([leaving.stop(), request.closed]);
  expect((await (await service.start()).rested(run)).approvals).toMatchObject([{ kind: "unknown_outcome" }]);
  expect(service.tools.requests).toHaveLength(1);
});

const FLAKY_GRAPH = `
import { Annotation, StateGraph } from "@langchain/langgraph";
const State = Annotation.Root({ input: Annotation(), notes: Annotation({ reducer: (a, b) => a.concat(b), default: () => [] }) });
export const toOutput = (state) => state.notes.toSorted();
export default ({ model, tools: [send] }) => new StateGraph(State)
  .addNode("steady", async () => ({ notes: [String(await send.invoke({ from: "steady" }))] }))
  .addNode("flaky", async () => {
    await send.invoke({ from: "flaky" });
    return { notes: [(await model.invoke("go")).text] };
  }, { retryPolicy: { maxAttempts: 2, initialInterval: 1, jitter: false, logWarning: false, retryOn: () => true } })
  .addEdge("__start__", "steady").addEdge("__start__", "flaky");
`;

test("when one branch of a step fails and is tried again, neither it nor its sibling repeats a call", async () => {
  const service = await deploy({
    registry: {
      tools: { send: httpTool("send") },
      agents: { agent: iterativeAgent(["send"], { graph: "./flaky.mjs" }) },
    },
    files: { "flaky.mjs": FLAKY_GRAPH },
  });
  const api = await service.start();
  const bothSent = latch();
  service.tools.waitFor(() => true, 2).then(bothSent.open);
  service.model.script(() =>
    bothSent.opened.then(() => (service.model.requests.length === 1 ? { status: 400 } : "ok")),
  );
  const { body } = await api.invoke({ active_tool_set: ["send"] });
  expect(body).toMatchObject({ status: "succeeded", output: ["ok", '{"ok":true}'] });
  expect([service.tools.requests.length, service.model.requests.length]).toEqual([2, 2]);
});
