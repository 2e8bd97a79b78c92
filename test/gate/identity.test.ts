import { describe, expect, test } from "vitest";
import { httpTool, shareDeployment } from "../support/deployment.ts";
import { graphAgents, graphFile } from "../support/graph-files.ts";
import { latch } from "../support/latch.ts";

// One graph file holds every case, because each file takes time to load. The invocation's `case` names the node's body.
const CASES = graphFile(
  `
  const keyed = (call_key, args, name = "refund") =>
    tools.find((tool) => tool.name === name).invoke(args, { metadata: { call_key } });
  const refund = (order, more) => use("refund", { order, ...more });
  const forDue = async (work) => {
    const results = [];
    for (const order of JSON.parse(await use("due"))) results.push(await work(order));
    return results;
  };
  const graphOf = (work, options) => row(["inner", async (...given) => ({ log: await work(...given) })]).compile(options);
  const last = async (state) => (await state).log.at(-1);
  const byInput = graphOf(({ input }) => refund(input));
  const byContext = graphOf((_, { context }) => refund(context.order));
  const remembering = graphOf(({ input }) => refund(input), { checkpointer: true });
  const byConfigurable = graphOf((_, { configurable }) => refund(configurable.order));
  const step = task("step", (work) => work());
  const refundTask = task("refund", (order) => refund(order));
  const byModel = async (text) => {
    const { tool_calls } = await model.bindTools(tools).invoke(text);
    return Promise.all(tool_calls.map(async (call) => (await tools.find(({ name }) => name === call.name).invoke(call)).text));
  };
  const cases = {
    loop: () => forDue(refund),
    parallel: async () => Promise.all(JSON.parse(await use("due")).map((order) => refund(order))),
    task: () => forDue(refundTask),
    subgraph: () => forDue((order) => last(byInput.invoke({ input: order }))),
    "subgraph with checkpointer: true": () => forDue((order) => last(remembering.invoke({ input: order }))),
    "subgraph that is told by its context": () => forDue((order) => last(byContext.invoke({ input: "go" }, { context: { order } }))),
    "subgraph that is told by its config": () =>
      forDue((order) => last(byConfigurable.invoke({ input: "go" }, { configurable: { order } }))),
    "task that is given a function": () => forDue((order) => step(() => refund(order))),
    "inline task": () => forDue((order) => task("refund", () => refund(order))()),
    "inline task with an input": () => forDue((order) => task("refund", (_reason) => refund(order))("late")),
    "inline subgraph with an input": () => forDue((order) => last(graphOf(() => refund(order)).invoke({ input: "go" }))),
    "inline read": () => forDue((order) => task("look", () => use("lookup", { order }))()),
    keys: () => forDue((order) => keyed("refund-" + order, { order, id: randomUUID() })),
    keyedPay: () => keyed("k", { order: "A", id: randomUUID() }, "pay"),
    keyTwice: async () => [await keyed("k", { order: "A" }), await keyed("k", { order: "B" })],
    keyTwiceInTasks: async () => {
      const inTask = task("keyed", (order) => keyed("k", { order }));
      return [await inTask("A"), await inTask("B")];
    },
    keyForTwoTools: async () => [await keyed("k", { order: "A" }), await keyed("k", { order: "B" }, "lookup")],
    twoKeys: async () => [await keyed("a", { order: "A" }), await keyed("b", { order: "A" })],
    badKey: ({ key }) => keyed(key, { order: "A" }),
    twice: async () => [await refund("A"), await refund("A")],
    stamped: async ({ form }, tries) => {
      await setTimeout(form === "seconds" && tries === 2 ? 1000 : 2);
      return refund("A", { at: STAMPS[form]() });
    },
    stampFromResult: async () => refund("A", { at: JSON.parse(await use("due")) }),
    stampedPrompt: async () => use("pay", { order: await ask("It is " + new Date().toISOString()) }),
    random: () => refund("A", { id: randomUUID() }),
    randomPay: () => use("pay", { order: "A", id: randomUUID() }),
    randomRead: () => use("lookup", { order: "A", id: randomUUID() }),
    randomLoop: () => forDue((order) => refund(order, { id: randomUUID() })),
    changingPay: (_, tries) => use("pay", { order: tries === 1 ? "A" : "B" }),
    fixed: async () => [await use("credit", { order: "A", customer: "c" }), await use("pay", { order: "B" })],
    overtaken: (_, tries) =>
      Promise.all([
        use("previewed", { order: "A", id: randomUUID() }),
        use("due").then(() => { if (tries === 1) throw new Error("once"); }),
      ]),
    reviewed: async (_, tries) => {
      const draft = await ask("Draft " + tries);
      interrupt(draft);
      return refund(draft);
    },
    fresh: (_, tries) => byModel("Try " + Math.min(tries, 2)),
  };
  const work = async ({ input }, { configurable }) => {
    const tries = (triesOf.get(configurable.thread_id) ?? 0) + 1;
    triesOf.set(configurable.thread_id, tries);
    const log = await cases[input.case](input, tries);
    if (input.failsOnce && tries === 1) throw new Error("once");
    return { log };
  };
  const retryPolicy = { maxAttempts: 2, initialInterval: 1, jitter: false, logWarning: false, retryOn: ({ message }) => message === "once" };
  return row(["work", work, { retryPolicy }]);`,
  `
  import { randomUUID } from "node:crypto";
  import { setTimeout } from "node:timers/promises";
  const triesOf = new Map();
  const STAMPS = {
    iso: () => new Date().toISOString(),
    milliseconds: () => Date.now(),
    seconds: () => Math.floor(Date.now() / 1000),
    text: () => "Refunded at " + new Date().toISOString() + ", as asked",
    id: () => "refund-" + Date.now(),
    future: () => new Date(Date.now() + 3600000).toISOString(),
    past: () => Date.now() - 3600000,
    longer: () => "7" + Date.now(),
  };`,
);

const tools = {
  due: httpTool("due", { effect: "read" }),
  lookup: httpTool("lookup", { effect: "read" }),
  refund: httpTool("refund"),
  pay: httpTool("pay", { approval: "always" }),
  credit: httpTool("credit", { fixed_args: { customer: "'c'" } }),
  previewed: httpTool("previewed", { preview: "lookup" }),
};
const active_tool_set = Object.keys(tools);
const { agents, files } = graphAgents(active_tool_set, { agent: CASES });
const service = shareDeployment({ registry: { tools, agents }, files });

const RESOLVE = { decision: "resolve" };
const receipt = (order: string) => JSON.stringify({ receipt: order });
const sent = (tool = "refund") => service.tools.at(`/${tool}`).map(({ body }) => body.order);
type Envelope = Awaited<ReturnType<typeof service.api.rested>>;
const decide = async (run: Envelope, decision?: object) => (await service.api.decide(run.approvals[0], decision)).body;

/** Each read of `due` gives the next of these lists, and then the last again. Every other tool gives a receipt. */
function due(...lists: unknown[]) {
  service.tools.handle(({ path, body }) => ({
    body: path === "/due" ? (lists[service.tools.at("/due").length - 1] ?? lists.at(-1)) : { receipt: body.order },
  }));
}

async function start(name: string, input: object = {}, more: object = {}): Promise<Envelope> {
  return (await service.api.invoke({ active_tool_set, input: { case: name, ...input }, ...more })).body;
}

const retried = (name: string, input: object = {}) => start(name, { failsOnce: true, ...input });

describe("a retried node whose list of orders has grown from B to A and B", () => {
  test.each([
    "loop",
    "task",
    "subgraph",
    "subgraph that is told by its context",
    "subgraph that is told by its config",
    "task that is given a function",
    "inline task",
    "inline task with an input",
    "inline subgraph with an input",
  ])("asks about A, and refunds each once: %s", async (name) => {
    due(["B"], ["A", "B"]);
    const paused = await retried(name);
    expect([paused.status, paused.output, sent()]).toEqual(["awaiting_approval", null, ["B"]]);
    expect(paused.approvals).toMatchObject([
      { kind: "possible_repeat", arguments: { order: "A" }, earlier: [{ arguments: { order: "B" } }] },
    ]);
    expect(await decide(paused)).toMatchObject({ status: "succeeded", output: [receipt("A"), receipt("B")] });
    expect(sent()).toEqual(["B", "A"]);
  });

  test.each(["parallel", "keys"])("needs no question where B is seen to be claimed: %s", async (name) => {
    due(["B"], ["A", "B"]);
    expect(await retried(name)).toMatchObject({ status: "succeeded", output: [receipt("A"), receipt("B")] });
    expect(sent()).toEqual(["B", "A"]);
  });

  test("fails where a subgraph with checkpointer: true would carry B's state into A", async () => {
    due(["B"], ["A", "B"]);
    const { failure } = await retried("subgraph with checkpointer: true");
    expect(failure).toMatchObject({ code: "graph_error", message: expect.stringContaining("checkpointer: true") });
    expect(sent()).toEqual(["B"]);
  });

  test("gives each read in an inline task its own result", async () => {
    due(["B"], ["A", "B"]);
    expect(await retried("inline read")).toMatchObject({ output: [receipt("A"), receipt("B")] });
  });
});

describe("a call_key", () => {
  test("sends the recorded arguments, which are those approved", async () => {
    const paused = await start("keyedPay");
    expect(await decide(paused)).toMatchObject({ status: "succeeded" });
    expect(service.tools.at("/pay").map(({ body }) => body)).toEqual([paused.approvals[0].arguments]);
  });

  test("that is new is a new call, though its arguments are an earlier call's", async () => {
    expect(await retried("twoKeys")).toMatchObject({ status: "succeeded" });
    expect(sent()).toEqual(["A", "A"]);
  });

  test.each(["keyTwice", "keyTwiceInTasks"])("used twice in one try is graph_error: %s", async (name) => {
    const { failure } = await start(name);
    expect(failure).toMatchObject({ code: "graph_error", message: expect.stringContaining('call_key "k" twice') });
    expect(sent()).toEqual(["A"]);
  });

  test("belongs to its tool", async () => {
    due();
    expect(await retried("keyForTwoTools")).toMatchObject({ output: [receipt("A"), receipt("B")] });
  });

  test.each([[""], [null], [{}]])("of %j sends nothing", async (key) => {
    const { failure } = await start("badKey", { key });
    expect([failure?.message, sent()]).toEqual([expect.stringContaining("call_key must be text"), []]);
  });
});

describe("a call with no key", () => {
  test("that a try makes twice is two calls, in the next try too", async () => {
    expect(await retried("twice")).toMatchObject({ status: "succeeded" });
    expect(sent()).toEqual(["A", "A"]);
  });

  test.each(["iso", "milliseconds", "seconds", "text", "id"])("is the same but for the clock: %s", async (form) => {
    expect(await retried("stamped", { form })).toMatchObject({ status: "succeeded" });
    expect(sent()).toEqual(["A"]);
  });

  test.each(["future", "past", "longer"])("is asked about if its time is no reading: %s", async (form) => {
    expect(await retried("stamped", { form })).toMatchObject({ approvals: [{ kind: "possible_repeat" }] });
    expect(sent()).toEqual(["A"]);
  });

  test("is asked about if its time, though recent, came from a result", async () => {
    service.tools.handle(() => ({ body: [new Date().toISOString()] }));
    expect(await retried("stampFromResult")).toMatchObject({ approvals: [{ kind: "possible_repeat" }] });
  });

  test("to a model is not made again for the clock in its prompt", async () => {
    expect(await decide(await start("stampedPrompt"))).toMatchObject({ status: "succeeded" });
    expect([service.model.requests.length, sent("pay")]).toEqual([1, ["ok"]]);
  });

  test("is the same though the graph also writes its fixed argument", async () => {
    expect(await decide(await start("fixed"))).toMatchObject({ status: "succeeded", approvals: [] });
    expect([sent("credit"), sent("pay")]).toEqual([["A"], ["B"]]);
  });

  test("that is a read is never asked about", async () => {
    expect(await retried("randomRead")).toMatchObject({ status: "succeeded" });
  });

  test("is not sent twice if the retry overtakes the first try's preview", async () => {
    const [firstPreview, secondTry] = [latch(), latch()];
    service.tools.handle(async ({ path }) => {
      if (path === "/lookup") firstPreview.open();
      if (service.tools.at("/due").length === 2) secondTry.open();
      return path === "/due" ? firstPreview.opened : secondTry.opened;
    });
    await start("overtaken");
    expect(sent("previewed")).toEqual(["A"]);
  });
});

describe("possible_repeat", () => {
  test("lists and quotes the earlier call, explains the answers, and takes no edit", async () => {
    const { approvals, actions } = await retried("random");
    const [{ body: first }] = service.tools.requests as [(typeof service.tools.requests)[0]];
    expect(approvals[0].earlier).toEqual([
      { call_id: actions[0].call_id, tool: "refund", arguments: first, status: "succeeded" },
    ]);
    for (const words of [first.id, "resolve", "approve"]) expect(approvals[0].reason).toContain(words);
    expect((await service.api.decide(approvals[0], { decision: "edit", arguments: {} })).status).toBe(422);
  });

  test("resolve gives the earlier result, so a random id costs one question", async () => {
    due();
    const run = await decide(await retried("random"), RESOLVE);
    expect(run).toMatchObject({ status: "succeeded", output: [receipt("A")], actions: [{ status: "succeeded" }] });
    expect(sent()).toEqual(["A"]);
  });

  test("resolve sends an approved call with the arguments that were approved", async () => {
    const paused = await start("randomPay");
    const asked = await decide(paused);
    expect([asked.approvals[0].kind, sent("pay")]).toEqual(["possible_repeat", []]);
    expect(await decide(asked, RESOLVE)).toMatchObject({ status: "succeeded" });
    expect(service.tools.at("/pay").map(({ body }) => body)).toEqual([paused.approvals[0].arguments]);
  });

  test("approve makes it a new call, which passes the usual rules", async () => {
    const asked = await decide(await start("changingPay"));
    expect(asked.approvals).toMatchObject([{ kind: "possible_repeat", arguments: { order: "B" } }]);
    const gated = await decide(asked);
    expect([gated.approvals[0].kind, sent("pay")]).toEqual(["tool_call", []]);
    expect(await decide(gated)).toMatchObject({ status: "succeeded" });
    expect(sent("pay")).toEqual(["B"]);
  });

  test("reject sends nothing, and the graph is told", async () => {
    due(["B"], ["A", "B"]);
    const run = await decide(await retried("loop"), { decision: "reject" });
    expect(run).toMatchObject({ status: "succeeded", output: [expect.stringContaining("rejected"), receipt("B")] });
    expect(sent()).toEqual(["B"]);
  });

  test("a run whose random id is rejected each time ends at max_denials, with nothing more sent", async () => {
    const asked = await start("random", { failsOnce: true }, { limits: { max_denials: 1 } });
    const run = await decide(await decide(asked, { decision: "reject" }), { decision: "reject" });
    expect([run.failure?.limit, sent()]).toEqual(["max_denials", ["A"]]);
  });

  test("with several earlier calls, resolve must name one, and covers only the paths that differed", async () => {
    due(["A", "B"], ["B", "A"]);
    const first = await retried("randomLoop");
    const [a, b] = first.approvals[0].earlier;
    expect([a.arguments.order, b.arguments.order]).toEqual(["A", "B"]);
    for (const value of [undefined, "yes", first.approvals[0].call_id]) {
      const { status, body } = await service.api.decide(first.approvals[0], { ...RESOLVE, value });
      expect([status, body.code]).toEqual([422, "decision_invalid"]);
    }
    const second = await decide(first, { ...RESOLVE, value: b.call_id });
    expect(second.approvals).toMatchObject([{ arguments: { order: "A" }, earlier: [{ call_id: a.call_id }] }]);
    expect(await decide(second, RESOLVE)).toMatchObject({ output: [receipt("B"), receipt("A")] });
    expect(sent()).toEqual(["A", "B"]);
  });
});

test("an answer to a question about one draft does not send another", async () => {
  service.model.script(({ input }) => input);
  const paused = await start("reviewed");
  expect(paused.approvals).toMatchObject([{ kind: "input", value: "Draft 1" }]);
  expect((await service.api.decide(paused.approvals[0], { ...RESOLVE, value: "yes" })).status).toBeLessThan(300);
  expect(sent()).not.toContain("Draft 2");
});

describe("a call in a fresh model reply", () => {
  const replies = (first: string, second: string) =>
    service.model.script(({ input }) => ({
      calls: [{ name: "refund", arguments: { order: input === "Try 1" ? first : second } }],
    }));

  test("is the earlier call if its content is", async () => {
    due();
    replies("A", "A");
    expect(await retried("fresh")).toMatchObject({ output: [receipt("A")] });
    expect([service.model.requests.length, sent()]).toEqual([2, ["A"]]);
  });

  test.each([
    ["resolve", receipt("A"), ["A"]],
    ["approve", receipt("a"), ["A", "a"]],
    ["reject", expect.stringContaining("rejected"), ["A"]],
  ])("is otherwise asked about, and takes %s", async (decision, told, orders) => {
    due();
    replies("A", "a");
    const paused = await retried("fresh");
    expect(paused.approvals).toMatchObject([{ kind: "possible_repeat", earlier: [{ arguments: { order: "A" } }] }]);
    expect(await decide(paused, { decision })).toMatchObject({ status: "succeeded", output: [told] });
    expect([service.model.requests.length, sent()]).toEqual([2, orders]);
  });
});
