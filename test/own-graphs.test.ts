import { entrypoint } from "@langchain/langgraph";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { callsInTurn, httpTool, shareDeployment } from "./support/deployment.ts";
import { approveAll, graphAgents, graphFile } from "./support/graph-files.ts";

const TOOLS = ["lookup", "send", "pay", "shout"];
const RETRY = "{ maxAttempts: 3, initialInterval: 1, jitter: false, logWarning: false }";
const OK = '{"ok":true}';

const createAgent = (options: string) => `
  import { createAgent, createMiddleware, humanInTheLoopMiddleware, tool, toolRetryMiddleware } from "langchain";
  import { z } from "zod";
  const own = tool(() => "ran", { name: "own", description: "own", schema: z.object({}) });
  export default ({ model, tools, prompt }) => createAgent({ model, tools, systemPrompt: prompt, ${options} });`;

/** Sends, then pays, inside a subgraph compiled with these options. */
const subgraph = (options: string) =>
  graphFile(`
    const inner = row(
      ["first", async () => ({ log: [await ask("inner"), await use("send")] })],
      ["second", async () => ({ log: await use("pay") })],
    ).compile(${options});
    return row(["inner", inner], ["last", () => ({ log: "last" })]);`);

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

const { agents, files } = graphAgents(TOOLS, {
  createAgent: createAgent(""),
  toolNode: `
    import { MessagesAnnotation, START, StateGraph } from "@langchain/langgraph";
    import { ToolNode, toolsCondition } from "@langchain/langgraph/prebuilt";
    export default ({ model, tools }) => new StateGraph(MessagesAnnotation)
      .addNode("agent", async ({ messages }) => ({ messages: [await model.bindTools(tools).invoke(messages)] }))
      .addNode("tools", new ToolNode(tools))
      .addEdge(START, "agent").addConditionalEdges("agent", toolsCondition).addEdge("tools", "agent").compile();`,
  entrypoint: `
    import { addMessages, entrypoint, task } from "@langchain/langgraph";
    export default ({ model, tools }) => {
      const callModel = task("callModel", (messages) => model.bindTools(tools).invoke(messages));
      const callTool = task("callTool", async (call) => {
        try { return await tools.find(({ name }) => name === call.name).invoke(call); }
        catch { return { role: "tool", tool_call_id: call.id, content: "failed" }; }
      });
      return entrypoint("agent", async ({ messages }) => {
        for (;;) {
          const reply = await callModel(messages);
          if (!reply.tool_calls?.length) return reply;
          messages = addMessages(messages, [reply, ...(await Promise.all(reply.tool_calls.map((call) => callTool(call))))]);
        }
      });
    };`,
  middleware: createAgent(`middleware: [
    toolRetryMiddleware({ initialDelayMs: 1 }),
    createMiddleware({
      name: "house",
      beforeModel: () => undefined,
      wrapModelCall: (request, next) => next({ ...request, systemPrompt: "at " + performance.now() }),
      wrapToolCall: async (request, next) => { try { return await next(request); } catch { return next(request); } },
    }),
  ]`),
  humanInTheLoop: createAgent("middleware: [humanInTheLoopMiddleware({ interruptOn: { send: true } })]"),
  responseFormat: createAgent("responseFormat: z.object({ total: z.number() })"),
  foreignInAgent: createAgent("tools: [...tools, own]"),
  foreignBound: graphFile(`return row(["n", async () => {
    try { await model.bindTools([{ name: "own", schema: {} }]).invoke("x"); } catch {}
    return { log: await use("send") };
  }]);`),
  structured: graphFile(
    `return row(["n", async () => {
      const log = [await model.withStructuredOutput(z.object({ total: z.number() })).invoke("sum")];
      for await (const chunk of await model.stream("say")) log.push(chunk.text);
      return { log };
    }]);`,
    'import { z } from "zod";',
  ),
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
  retried: graphFile(`return row(["n", async (_, { executionInfo }) => {
    const log = [await use("send", { at: performance.now() }), await use("pay")];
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
  retriedUnseen: graphFile(`
    const send = task("send", () => use("send"));
    const unseen = row(["flaky", async () => {
      await send();
      throw new Error("flaky");
    }, { retryPolicy: ${RETRY} }]).compile();
    return row(["n", () => unseen.invoke({})]);`),
  forgetfulFanOut: graphFile(`
    const each = row(["act", async ({ input }) => ({ log: [await ask(input), await use("pay", { at: performance.now() })] })]).compile();
    const inner = new StateGraph(State).addNode("each", async (state) => ({ log: (await each.invoke(state)).log }))
      .addConditionalEdges(START, () => ["x", "y"].map((input) => new Send("each", { input })));
    return row(["inner", inner.compile({ checkpointer: false })]);`),
  forgetfulQuestion: graphFile(
    `return row(["inner", row(["n", () => ({ log: interrupt("a") })]).compile({ checkpointer: false })]);`,
  ),
  nestedEntrypoint: graphFile(`
    const act = task("act", (name) => use(name));
    const inner = entrypoint("inner", async () => [await ask("inner"), await act("send"), await act("pay")]);
    return row(["n", async () => ({ log: await inner.invoke({}) })]);`),
  handled: graphFile(`return new StateGraph(State)
    .addNode("n", async () => { await use("send"); throw new Error("broke"); }, {
      errorHandler: async (_, { error }) => ({ log: [error.message, await use("pay")] }),
    }).addEdge(START, "n");`),
  slow: graphFile(`return new StateGraph(State)
    .addNode("n", async () => ({ log: await ask("hang") }), { timeout: 300, errorHandler: (_, { error }) => ({ log: error.name }) })
    .addEdge(START, "n");`),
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
    (await ask("at " + performance.now())).slice(0, 3), await use("send", { at: performance.now() }), await use("pay", { at: performance.now() }),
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
  cyclic: graphFile(`return row(["n", () => { const loop = {}; loop.loop = loop; return { input: loop }; }]);`),
  cyclicQuestion: graphFile(`return row(["n", () => { const loop = {}; loop.loop = loop; interrupt(loop); }]);`),
  stopsAfter: graphFile(`return row(["a", () => ({})], ["b", () => ({})]).compile({ interruptAfter: ["a"] });`),
  raced: graphFile(`return row(
    ["n", async () => ({ log: await Promise.race([use("pay"), Promise.resolve("gave up")]) })],
    ["after", async () => ({ log: await use("send") })]);`),
  unawaited: graphFile(`return row(["n", () => { use("pay"); return { log: "left" }; }]);`),
  questions: graphFile(`return new StateGraph(State)
    .addNode("left", async () => ({ log: [await use("send"), interrupt("a"), interrupt("b")] }))
    .addNode("right", row(["deep", () => ({ log: interrupt("c") })]).compile())
    .addEdge(START, "left").addEdge(START, "right");`),
  questionLoop: graphFile(`return row(["n", ({ log }) => ({ log: interrupt("q" + log.length) })])
    .addConditionalEdges("n", ({ log }) => (log.length < 2 ? "n" : END));`),
  questionTasks: graphFile(`
    const question = task("question", (text) => interrupt(text));
    return entrypoint("main", async () => [...(await Promise.all([question("a"), question("b")])), interrupt("c"), await use("pay")]);`),
  breakpoint: graphFile(
    `return row(["a", () => ({ log: "a" })], ["b", async ({ input }) => ({ log: [input, await use("pay")] })]).compile({ interruptBefore: ["b"] });`,
  ),
  moduleTool: graphFile(`return row(["n", async () => ({ log: await use("shout", { text: "hi" }) })]);`),
  endless: graphFile(`return row(["n", () => ({})]).addEdge("n", "n");`),
  endlessTasks: graphFile(
    `const step = task("step", () => 1); return entrypoint("main", async () => { for (;;) await step(); });`,
  ),
  throws: graphFile(`return row(["n", () => { throw new Error("in a node"); }]);`),
  throwsText: graphFile(`return row(["n", () => { throw "mere text"; }]);`),
  throwsEarly: graphFile(`throw new Error("in the factory");`),
  throwsBeside: graphFile(`return new StateGraph(State)
    .addNode("a", async () => ({ log: await use("pay") }))
    .addNode("b", async () => { await ask("x"); throw new Error("beside a pause"); })
    .addEdge(START, "a").addEdge(START, "b");`),
  noGraph: graphFile("return {};"),
});

const registry = {
  tools: {
    lookup: httpTool("lookup", { effect: "read" }),
    send: httpTool("send"),
    pay: httpTool("pay", { approval: "always" }),
    shout: { kind: "module", path: "./shout.ts", approval: "always", locality: "local" },
  },
  agents,
};
const service = shareDeployment({
  registry,
  files: {
    ...files,
    "shout.ts": `
      import { tool } from "@langchain/core/tools";
      import { z } from "zod";
      export default tool(({ text }) => text.toUpperCase(), { name: "shout", description: "Shouts.", schema: z.object({ text: z.string() }) });`,
  },
});

const start = async (agent_id: string, more: object = {}) =>
  (await service.api.invoke({ agent_id, active_tool_set: TOOLS, ...more })).body;
const finish = async (agent_id: string, more?: object) => approveAll(service.api, await start(agent_id, more));
const paths = () => service.tools.requests.map(({ path }) => path.slice(1));
const echo = () => service.model.script(({ input }) => `<${input}`);

describe("tool-calling agents, from a folder with no node_modules", () => {
  test.each(["createAgent", "toolNode", "entrypoint", "middleware"])("%s is governed", async (id) => {
    service.model.script(callsInTurn([["send"], ["pay", { n: 1 }], ["pay", { n: 2 }], ["invented"]]));
    const paused = await start(id, { active_tool_set: ["send", "pay"] });
    expect(paused.approvals).toHaveLength(2);
    expect(paused.events[0]).toMatchObject({ type: "agent.tool.unauthorized", data: { tool: "invented" } });
    expect(service.model.requests[0]?.body.tools).toHaveLength(2);
    expect(paths()).toEqual(["send"]);

    await service.api.decide(paused.approvals[1], { decision: "edit", arguments: { n: 7 } });
    const { body } = await service.api.decide(paused.approvals[0], { decision: "reject", comment: "not that" });
    expect(body.output).toContain("not that");
    expect(service.tools.requests.map(({ body }) => body)).toEqual([{}, { n: 7 }]);
    expect(service.model.requests).toHaveLength(2);
  });

  test("LangChain's own human-in-the-loop middleware asks as an `input` approval", async () => {
    service.model.script(callsInTurn([["send", { n: 1 }]]));
    const { approvals } = await start("humanInTheLoop");
    expect(approvals).toMatchObject([{ kind: "input", value: { actionRequests: [{ name: "send" }] } }]);
    const decisions = [{ type: "edit", editedAction: { name: "send", args: { n: 2 } } }];
    const { body } = await service.api.decide(approvals[0], { decision: "resolve", value: { decisions } });
    expect(body.status).toBe("succeeded");
    expect(service.tools.requests).toMatchObject([{ body: { n: 2 } }]);
  });

  test("responseFormat gives the output, after the tools and a second try", async () => {
    service.model.script(({ messages: { length } }) =>
      length === 2 ? { calls: [{ name: "pay" }] } : JSON.stringify({ total: length === 4 ? "many" : 3 }),
    );
    expect(await finish("responseFormat")).toMatchObject({ output: { total: 3 }, usage: { model_calls: 3 } });
  });

  test("withStructuredOutput and stream pass the gate", async () => {
    service.model.script(({ input }) => (input === "sum" ? '```json\n{"total":3}\n```' : "words"));
    expect(await start("structured")).toMatchObject({ output: [{ total: 3 }, "words"], usage: { model_calls: 2 } });
  });
});

test("a retry that cannot be made to go on from where it was asks before it sends an action again", async () => {
  const paused = await start("retriedUnseen");
  expect(paused.approvals).toMatchObject([{ tool: "send", reason: expect.stringContaining("running again") }]);
  expect(paths()).toEqual(["send"]);
});

describe("across pauses, each model call and action is made once", () => {
  test.each([
    ["toParent", [OK, OK], 0, ["pay", "pay"]],
    ["subgraph", ["<inner", OK, OK, "last"], 1, ["send", "pay"]],
    ["forgetful", ["<inner", OK, OK, "last"], 1, ["send", "pay"]],
    ["mindful", ["<inner", OK, OK, "last"], 1, ["send", "pay"]],
    ["calledTwice", ["<x", OK, "<y", OK], 2, ["pay", "pay"]],
    ["retried", [OK, OK], 0, ["send", "pay"]],
    ["retriedTask", [OK, OK], 0, ["send", "pay"]],
    ["retriedSubgraph", [OK, OK], 0, ["send", "send", "pay"]],
    ["retriedForgetful", [OK, OK], 0, ["send", "send", "pay"]],
    ["retriedCaller", [OK, OK], 0, ["send", "pay"]],
    ["forgetfulFanOut", ["<x", OK, "<y", OK], 2, ["pay", "pay"]],
    ["nestedEntrypoint", ["<inner", OK, OK], 1, ["send", "pay"]],
    ["handled", ["broke", OK], 0, ["send", "pay"]],
    ["twoChains", ["<x<x", "<y<y", OK], 4, ["pay"]],
    ["stamped", ["<at", OK, OK], 1, ["send", "pay"]],
    ["caught", [OK], 0, ["pay"]],
    ["unawaited", ["left"], 0, ["pay"]],
    ["questionLoop", ["Q0", "Q1"], 0, []],
    ["questionTasks", ["A", "B", "C", OK], 0, ["pay"]],
    ["moduleTool", ["HI"], 0, []],
  ])("%s", async (id, output, modelCalls, actions) => {
    echo();
    const paused = await start(id);
    expect([paused.status, paused.failure]).toEqual(["awaiting_approval", null]);
    expect(paths()).not.toContain("pay");
    expect(await approveAll(service.api, paused)).toMatchObject({ failure: null, output });
    expect([service.model.requests.length, paths()]).toEqual([modelCalls, actions]);
  });

  test("toInput, Send, a reducer and Command", async () => {
    const paused = await start("mapReduce", { input: "x,y" });
    expect(paused.approvals).toHaveLength(2);
    expect((await approveAll(service.api, paused)).output).toEqual([`x${OK}`, `y${OK}`, "routed", "many"]);
  });

  test("overlapping actions that never look the same twice are not repeated unasked", async () => {
    const { body } = await service.api.decide((await start("stampedAtOnce")).approvals[0]);
    expect(body.approvals).toMatchObject([{ tool: "send" }, { tool: "send" }]);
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

test("a node's time-out cuts its model call off and reaches its error handler", async () => {
  service.model.script(({ closed }) => closed.then(() => "late"));
  expect((await start("slow")).output).toEqual(["NodeTimeoutError"]);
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

describe("approval of nodes", () => {
  test("interruptBefore asks, takes an edit that fits, and is asked once", async () => {
    const { approvals } = await start("breakpoint");
    expect(approvals).toMatchObject([{ kind: "node", node: "b" }]);
    expect((await service.api.decide(approvals[0], { decision: "edit", value: { nope: 1 } })).status).toBe(422);
    const { body } = await service.api.decide(approvals[0], { decision: "edit", value: { input: "new", log: "edit" } });
    expect(body.approvals).toMatchObject([{ tool: "pay" }]);
    expect((await approveAll(service.api, body)).output).toEqual(["a", "edit", "new", OK]);
  });

  test("a rejected node does not run", async () => {
    const { body } = await service.api.decide((await start("breakpoint")).approvals[0], { decision: "reject" });
    expect(body).toMatchObject({ failure: { code: "node_rejected" }, actions: [] });
  });

  test.each(["subgraph", "forgetful", "mindful"])("a node inside %s is asked about once", async (id) => {
    const ended = await finish(id, { approval_requirements: [{ node: "second" }] });
    const asked = ended.events.filter(({ type }: { type: string }) => type === "approval.requested");
    expect(asked).toMatchObject([{ data: { node: "second" } }, { data: { tool: "pay" } }]);
    expect([ended.status, paths()]).toEqual(["succeeded", ["send", "pay"]]);
  });

  test("an edit inside a subgraph updates the subgraph's state", async () => {
    const { approvals } = await start("subgraph", { approval_requirements: [{ node: "second" }] });
    const { body } = await service.api.decide(approvals[0], { decision: "edit", value: { log: "edit" } });
    expect((await approveAll(service.api, body)).output).toEqual(["ok", OK, "edit", OK, "last"]);
  });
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

test("a rejected question cancels the run", async () => {
  const { body } = await service.api.decide((await start("questions")).approvals[0], { decision: "reject" });
  expect(body).toMatchObject({ status: "cancelled", approvals: [] });
});

test("a file that does not load stops start-up, and waiting graphs go on after a restart", async () => {
  echo();
  const [questions, nested] = [await start("questions"), await start("subgraph")];
  expect(questions.approvals.map(({ value }: { value: string }) => value).sort()).toEqual(["a", "c"]);
  await service.api.decide(questions.approvals[1], {
    decision: "resolve",
    value: questions.approvals[1].value.toUpperCase(),
  });
  await service.api.stop();

  service.writeRegistry({ ...registry, agents: { throws: agents.throws } });
  service.writeFile("throws.ts", 'import "./missing.ts"; export default () => {};');
  await expect(service.start()).rejects.toThrow(/throws\.ts does not load.*missing/s);
  service.writeFile("throws.ts", "export const graph = 1;");
  await expect(service.start()).rejects.toThrow(/throws\.ts must export by default a function/);

  service.writeRegistry({ ...registry, agents: { questions: agents.questions, subgraph: agents.subgraph } });
  // Its sockets now carry a node's async context, as does one that the pool opens on a node's behalf.
  const api = await entrypoint("elsewhere", () => service.start()).invoke({});
  expect((await approveAll(api, await api.read(questions))).output).toEqual([OK, "A", "B", "C"]);
  expect((await approveAll(api, nested)).output).toEqual(["<inner", OK, OK, "last"]);
  expect([service.model.requests.length, paths()]).toEqual([1, ["send", "send", "pay"]]);
});
