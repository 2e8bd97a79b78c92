import { describe, expect, test } from "vitest";
import { graphFile } from "../support/graph-files.ts";
import { createAgent, OK, shareGraphs } from "../support/own-graphs.ts";

const RETRY = "{ maxAttempts: 3, initialInterval: 1, jitter: false, logWarning: false }";

/** A subgraph that fails twice after it has sent, in a node that is retried. */
const retriedAround = (compiled: string) =>
  graphFile(`
    let tries = 0;
    const inner = row(["first", async () => ({ log: await use("send", { n: 1 }) })], ["second", async () => {
      await use("send", { n: 2 });
      if (++tries < 3) throw new Error("flaky");
      return { log: await use("pay") };
    }]);
    return row(["n", ${compiled}, { retryPolicy: ${RETRY} }]);`);

/** A retried node that sends from a task and always fails, in a subgraph that its node does not name. */
const retriedUnseen = (send: string) =>
  graphFile(`
    const send = task("send", () => ${send});
    const unseen = row(["flaky", async () => {
      await send();
      throw new Error("flaky");
    }, { retryPolicy: ${RETRY} }]).compile();
    return row(["n", () => unseen.invoke({})]);`);

const { service, registry, start, paths, expectEachCallOnce } = shareGraphs({
  retried: graphFile(`return row(["n", async (_, { executionInfo }) => {
    const log = [await use("send", { at: Date.now() }), await use("pay")];
    if (executionInfo.nodeAttempt < 3) throw new Error("flaky");
    return { log };
  }, { retryPolicy: ${RETRY} }]);`),
  retriedTask: graphFile(`
    let tries = 0;
    const flaky = task({ name: "flaky", retry: ${RETRY} }, async () => {
      const sent = await use("send");
      if (++tries < 3) throw new Error("flaky");
      return sent;
    });
    return entrypoint("main", async () => [await flaky(), await use("pay")]);`),
  retriedSubgraph: retriedAround("inner.compile()"),
  retriedForgetful: retriedAround("inner.compile({ checkpointer: false })"),
  retriedCaller: graphFile(`
    const send = task("send", () => use("send"));
    let tries = 0;
    return row(["n", async () => {
      const sent = await send();
      if (++tries < 3) throw new Error("flaky");
      return { log: [sent, await use("pay")] };
    }, { retryPolicy: ${RETRY} }]);`),
  retriedUnseen: retriedUnseen('use("send")'),
  retriedUnseenStamped: retriedUnseen('use("send", { at: performance.now() })'),
  retriedOuterTask: graphFile(`
    const send = task("send", () => use("send", { at: performance.now() }));
    const flaky = task({ name: "flaky", retry: ${RETRY} }, async () => {
      await send();
      throw new Error("flaky");
    });
    return entrypoint("main", () => flaky());`),
  handled: graphFile(`return new StateGraph(State)
    .addNode("n", async () => { await use("send"); throw new Error("broke"); }, {
      errorHandler: async (_, { error }) => ({ log: [error.message, await use("pay")] }),
    }).addEdge(START, "n");`),
  slow: graphFile(`return new StateGraph(State)
    .addNode("n", async () => ({ log: await ask("hang") }), { timeout: 300, errorHandler: (_, { error }) => ({ log: error.name }) })
    .addEdge(START, "n");`),
  throws: graphFile(`return row(["n", () => { throw new Error("in a node"); }]);`),
  throwsText: graphFile(`return row(["n", () => { throw "mere text"; }]);`),
  throwsEarly: graphFile(`throw new Error("in the factory");`),
  throwsBeside: graphFile(`return new StateGraph(State)
    .addNode("a", async () => ({ log: await use("pay") }))
    .addNode("b", async () => { await ask("x"); throw new Error("beside a pause"); })
    .addEdge(START, "a").addEdge(START, "b");`),
  forgetfulQuestion: graphFile(
    `return row(["inner", row(["n", () => ({ log: interrupt("a") })]).compile({ checkpointer: false })]);`,
  ),
  cyclic: graphFile(`return row(["n", () => { const loop = {}; loop.loop = loop; return { input: loop }; }]);`),
  cyclicQuestion: graphFile(`return row(["n", () => { const loop = {}; loop.loop = loop; interrupt(loop); }]);`),
  stopsAfter: graphFile(`return row(["a", () => ({})], ["b", () => ({})]).compile({ interruptAfter: ["a"] });`),
  noGraph: graphFile("return {};"),
  foreignInAgent: createAgent("tools: [...tools, own]"),
  foreignBound: graphFile(`return row(["n", async () => {
    try { await model.bindTools([{ name: "own", schema: {} }]).invoke("x"); } catch {}
    return { log: await use("send") };
  }]);`),
  endless: graphFile(`return row(["n", () => ({})]).addEdge("n", "n");`),
  endlessTasks: graphFile(
    `const step = task("step", () => 1); return entrypoint("main", async () => { for (;;) await step(); });`,
  ),
});

describe("across retries, error handlers and pauses, each action is made once", () => {
  test.each([
    ["retried", [OK, OK], 0, ["send", "pay"]],
    ["retriedTask", [OK, OK], 0, ["send", "pay"]],
    ["retriedSubgraph", [OK, OK], 0, ["send", "send", "pay"]],
    ["retriedForgetful", [OK, OK], 0, ["send", "send", "pay"]],
    ["retriedCaller", [OK, OK], 0, ["send", "pay"]],
    ["handled", ["broke", OK], 0, ["send", "pay"]],
  ])("%s", expectEachCallOnce);
});

test.each(["retriedUnseen", "retriedUnseenStamped", "retriedOuterTask"])(
  "a retry at any depth goes on from where it was, and sends nothing again: %s",
  async (id) => {
    expect(await start(id)).toMatchObject({ status: "failed", failure: { message: expect.stringContaining("flaky") } });
    expect(paths()).toEqual(["send"]);
  },
);

test("a node's time-out cuts its model call off and reaches its error handler", async () => {
  service.model.script(({ closed }) => closed.then(() => "late"));
  expect((await start("slow")).output).toEqual(["NodeTimeoutError"]);
});

describe("a faulty graph fails its own run", () => {
  test.each([
    ["throws", "graph_error", "in a node"],
    ["throwsText", "graph_error", "mere text"],
    ["throwsEarly", "graph_error", "in the factory"],
    ["throwsBeside", "graph_error", "beside a pause"],
    ["forgetfulQuestion", "graph_invalid", "checkpointer: false"],
    ["cyclic", "graph_error", "deep"],
    ["cyclicQuestion", "graph_error", "circular"],
    ["stopsAfter", "graph_invalid", "breakpoint"],
    ["noGraph", "graph_invalid", "must return a StateGraph"],
    ["foreignInAgent", "graph_invalid", "`module`"],
    ["foreignBound", "graph_invalid", "`module`"],
    ["endless", "limit_exceeded", "max_graph_steps"],
    ["endlessTasks", "limit_exceeded", "max_graph_steps"],
  ])("%s", async (id, code, words) => {
    const { failure, approvals } = await start(id, { limits: { max_graph_steps: 10 } });
    expect(failure).toMatchObject({ code, message: expect.stringContaining(words) });
    expect([approvals, paths()]).toEqual([[], []]);
  });
});

test("a file that does not load stops start-up", async () => {
  await service.api.stop();
  service.writeRegistry({ ...registry, agents: { throws: registry.agents.throws } });
  service.writeFile("throws.ts", 'import "./missing.ts"; export default () => {};');
  await expect(service.start()).rejects.toThrow(/throws\.ts does not load.*missing/s);
  service.writeFile("throws.ts", "export const graph = 1;");
  await expect(service.start()).rejects.toThrow(/throws\.ts must export by default a function/);
});
