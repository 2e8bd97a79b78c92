import { describe, expect, onTestFinished, test, vi } from "vitest";
import { approveAll, graphFile } from "../support/graph-files.ts";
import { OK, shareGraphs, subgraph } from "../support/own-graphs.ts";

const { service, start, finish, paths, echo, expectEachCallOnce } = shareGraphs({
  mapReduce: `${graphFile(`return row(["plan", () => ({})])
    .addNode("each", async ({ item }) => ({ log: item + (await use("pay", { item })) }))
    .addNode("route", ({ log }) => new Command({ update: { log: "routed" }, goto: log.length > 1 ? "many" : "few" }), { ends: ["many", "few"] })
    .addNode("many", () => ({ log: "many" })).addNode("few", () => ({ log: "few" }))
    .addConditionalEdges("plan", ({ input }) => input.map((item) => new Send("each", { item })))
    .addEdge("each", "route");`)}
    export const toInput = (input) => ({ input: input.split(",") });`,
  toParent: graphFile(`
    const leave = async () => new Command({ graph: Command.PARENT, goto: "after", update: { log: await use("pay", { n: 1 }) } });
    return new StateGraph(State).addNode("inner", row(["leave", leave]).compile(), { ends: ["after"] })
      .addNode("after", async () => ({ log: await use("pay", { n: 2 }) })).addEdge(START, "inner");`),
  subgraph: subgraph(""),
  forgetful: subgraph("{ checkpointer: false }"),
  mindful: subgraph("{ checkpointer: true }"),
  calledTwice: graphFile(`
    const inner = row(["act", async ({ input }) => ({ log: [await ask(input), await use("pay", { input })] })]).compile();
    return row(["n", async () => ({ log: [...(await inner.invoke({ input: "x" })).log, ...(await inner.invoke({ input: "y" })).log] })]);`),
  forgetfulFanOut: graphFile(`
    const each = row(["act", async ({ input }) => ({ log: [await ask(input), await use("pay", { at: Date.now() })] })]).compile();
    const inner = new StateGraph(State).addNode("each", async (state) => ({ log: (await each.invoke(state)).log }))
      .addConditionalEdges(START, () => ["x", "y"].map((input) => new Send("each", { input })));
    return row(["inner", inner.compile({ checkpointer: false })]);`),
  nestedEntrypoint: graphFile(`
    const act = task("act", (name) => use(name));
    const inner = entrypoint("inner", async () => [await ask("inner"), await act("send"), await act("pay")]);
    return row(["n", async () => ({ log: await inner.invoke({}) })]);`),
  impatient: graphFile(`return new StateGraph(State)
    .addNode("n", async () => ({ log: await use("pay") }), { timeout: 300, errorHandler: async () => ({ log: await use("send") }) })
    .addNode("other", async () => { await new Promise((done) => setTimeout(done, 600)); return {}; })
    .addEdge(START, "n").addEdge(START, "other");`),
  cached: graphFile(
    `return row(["n", async () => ({ log: await ask("dear") }), { cachePolicy: { keyFunc: () => "k" } }], ["m", () => ({ log: interrupt("a") })]).compile({ cache });`,
    'import { InMemoryCache } from "@langchain/langgraph-checkpoint"; const cache = new InMemoryCache();',
  ),
  twoChains: graphFile(`return row(["n", async () => {
    const chain = async (name) => ask(name + (await ask(name)));
    return { log: [...(await Promise.all([chain("x"), chain("y")])), await use("pay")] };
  }]);`),
  stamped: graphFile(`return row(["n", async () => ({ log: [
    (await ask("at " + new Date().toISOString())).slice(0, 3), await use("send", { at: Date.now() }), await use("pay", { at: "at " + Date.now() / 1000 }),
  ] })]);`),
  stampedAtOnce: graphFile(`return row(["n", async () => {
    await Promise.all([1, 2].map((n) => use("send", { n, at: performance.now() })));
    return { log: await use("pay") };
  }]);`),
  caught: graphFile(`return row(["n", async () => {
    for (let tries = 0; tries < 5; tries += 1) {
      try { return { log: await use("pay") }; } catch { await use("send"); }
    }
  }]);`),
  dropped: graphFile(`return row(["n", async (_, { signal }) => {
    signal.addEventListener("abort", () => globalThis.tell("aborted"));
    try { return { log: await use("pay") }; } finally { globalThis.tell("finally"); }
  }]);`),
  raced: graphFile(`return row(
    ["n", async () => ({ log: await Promise.race([use("pay"), Promise.resolve("gave up")]) })],
    ["after", async () => ({ log: await use("send") })]);`),
  unawaited: graphFile(`return row(["n", () => { use("pay"); return { log: "left" }; }]);`),
  questionLoop: graphFile(`return row(["n", ({ log }) => ({ log: interrupt("q" + log.length) })])
    .addConditionalEdges("n", ({ log }) => (log.length < 2 ? "n" : END));`),
  questionTasks: graphFile(`
    const question = task("question", (text) => interrupt(text));
    return entrypoint("main", async () => [...(await Promise.all([question("a"), question("b")])), interrupt("c"), await use("pay")]);`),
  moduleTool: graphFile(`return row(["n", async () => ({ log: await use("shout", { text: "hi" }) })]);`),
});

describe("across pauses, each model call and action is made once", () => {
  test.each([
    ["toParent", [OK, OK], 0, ["pay", "pay"]],
    ["subgraph", ["<inner", OK, OK, "last"], 1, ["send", "pay"]],
    ["forgetful", ["<inner", OK, OK, "last"], 1, ["send", "pay"]],
    ["mindful", ["<inner", OK, OK, "last"], 1, ["send", "pay"]],
    ["calledTwice", ["<x", OK, "<y", OK], 2, ["pay", "pay"]],
    ["forgetfulFanOut", ["<x", OK, "<y", OK], 2, ["pay", "pay"]],
    ["nestedEntrypoint", ["<inner", OK, OK], 1, ["send", "pay"]],
    ["twoChains", ["<x<x", "<y<y", OK], 4, ["pay"]],
    ["stamped", ["<at", OK, OK], 1, ["send", "pay"]],
    ["caught", [OK], 0, ["pay"]],
    ["unawaited", ["left"], 0, ["pay"]],
    ["questionLoop", ["Q0", "Q1"], 0, []],
    ["questionTasks", ["A", "B", "C", OK], 0, ["pay"]],
    ["moduleTool", ["HI"], 0, []],
  ])("%s", expectEachCallOnce);

  test("toInput, Send, a reducer and Command", async () => {
    const paused = await start("mapReduce", { input: "x,y" });
    expect(paused.approvals).toHaveLength(2);
    expect((await approveAll(service.api, paused)).output).toEqual([`x${OK}`, `y${OK}`, "routed", "many"]);
  });

  test("overlapping actions that never look the same twice are not repeated unasked", async () => {
    const { body } = await service.api.decide((await start("stampedAtOnce")).approvals[0]);
    expect(body.approvals).toMatchObject(Array(2).fill({ tool: "send", kind: "possible_repeat" }));
    expect(paths()).toEqual(["send", "send"]);
  });

  test("a race cannot take the graph past a call that waits", async () => {
    const paused = await start("raced");
    expect([paused.approvals.length, paths()]).toEqual([1, []]);
    expect((await approveAll(service.api, paused)).status).toBe("succeeded");
    expect(paths().sort()).toEqual(["pay", "send"]);
  });

  test("nor can a node's time-out", async () => {
    const paused = await start("impatient");
    expect([paused.approvals.length, paths()]).toEqual([1, []]);
  });
});

test("a pause aborts the node's signal, and does not run its `finally`", async () => {
  const tell = vi.fn();
  vi.stubGlobal("tell", tell);
  onTestFinished(() => void vi.unstubAllGlobals());
  expect((await start("dropped")).status).toBe("awaiting_approval");
  expect(tell.mock.calls).toEqual([["aborted"]]);
});

test("a cached node does not run again", async () => {
  echo();
  for (const _ of ["miss", "hit"]) expect((await finish("cached")).output).toEqual(["<dear", "A"]);
  expect(service.model.requests).toHaveLength(1);
});
