import { randomUUID } from "node:crypto";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { beforeEach, describe, expect, onTestFinished, test } from "vitest";
import { httpTool, iterativeAgent, shareDeployment } from "../support/deployment.ts";
import { type Call, doing, eventsOf, obedient, statusesOf } from "../support/obedient.ts";

const DAY_MS = 86_400_000;
const perCustomer = { count: "args.amount", window_ms: DAY_MS, per: "args.customer" };
const askIfUnsure = { when: "has(args.unsure)", ask: "anyone" };
const tools = {
  refund: httpTool("refund", {
    approval: { when: "args.amount == 7" },
    rules: [
      { when: "args.amount <= 0", deny: "A refund must be positive." },
      { when: "args.amount > 50", ask: "anyone", reason: "Refunds over 50 need a lead." },
      { when: "args.amount > 1000", deny: "That is for finance." },
    ],
  }),
  slice: httpTool("slice", { rules: [{ count: "args.amount", over: 100, ask: "anyone" }] }),
  capped: httpTool("capped", { rules: [{ count: "args.amount", over: 100, deny: "Over the cap." }, askIfUnsure] }),
  daily: httpTool("daily", {
    rules: [
      { ...perCustomer, over: 100, deny: "Enough for today." },
      { when: "has(args.bad)", deny: "Bad." },
      askIfUnsure,
    ],
  }),
  abroad: httpTool("abroad", { rules: [{ when: "args.abroad", count: "1", over: 1, per: "args.to", deny: "Once." }] }),
  own: httpTool("own", {
    fixed_args: { owner: "subject_id" },
    rules: [{ when: "args.owner != metadata.user || tenant != 'default'", deny: "Not yours." }],
  }),
  brief: httpTool("brief", { rules: [{ count: "1", over: 1, window_ms: DAY_MS, deny: "One a day." }] }),
  carried: httpTool("carried", { approval: { count: "args.amount", over: 100, window_ms: DAY_MS } }),
};
const registry = { tools, agents: { agent: iterativeAgent(Object.keys(tools), { limits: { max_steps: 50 } }) } };
const service = shareDeployment({ registry });
beforeEach(() => service.model.script(obedient));

async function run(turns: Call[][], fields = {}, api = service.api) {
  return (await api.invoke({ active_tool_set: Object.keys(tools), input: doing(...turns), ...fields })).body;
}
const call = (tool: string, args: object, fields = {}) => run([[[tool, args]]], fields);
const sent = (tool: string) => service.tools.at(`/${tool}`).map(({ body }) => body.amount);
const edit = (paused: { approvals: [{ approval_id: string }] }, args: object) =>
  service.api.decide(paused.approvals[0], { decision: "edit", arguments: args });

describe("deny and ask", () => {
  test("a denial wins over an ask, reaches the model, the action and the log, and asks nobody", async () => {
    const ended = await call("refund", { amount: 2000 });
    expect(ended).toMatchObject({
      status: "succeeded",
      output: expect.stringContaining("That is for finance."),
      actions: [{ status: "rejected", reason: "That is for finance." }],
    });
    expect(await eventsOf(service.api, ended, "agent.tool.denied")).toMatchObject([
      { tool: "refund", arguments: { amount: 2000 }, reason: "That is for finance." },
    ]);
    expect(await eventsOf(service.api, ended, "approval.requested")).toEqual([]);
    expect(sent("refund")).toEqual([]);
  });

  test("denials count towards max_denials", async () => {
    const turns = [-1, -2, -3, 5].map((amount): Call[] => [["refund", { amount }]]);
    expect((await run(turns, { limits: { max_denials: 1 } })).failure).toMatchObject({ limit: "max_denials" });
    expect(sent("refund")).toEqual([]);
  });

  test("an ask gives its reason in plain words, and `approval` is one more rule", async () => {
    expect(statusesOf(await call("refund", { amount: 50 }))).toEqual(["succeeded"]);
    const [large, seven] = [await call("refund", { amount: 51 }), await call("refund", { amount: 7 })];
    expect(large.approvals).toMatchObject([{ reason: "Refunds over 50 need a lead.", reasons: [{ code: "rule" }] }]);
    expect(seven.approvals[0].reason).toBe("args.amount == 7 holds");
    expect(seven.approvals[0].reasons[0].message).not.toMatch(/args\.|==/);
    expect(sent("refund")).toEqual([50]);
    await service.api.decide(large.approvals[0]);
    expect(sent("refund")).toEqual([50, 51]);
  });

  test("a rule that cannot be evaluated fires", async () => {
    for (const args of [{}, { amount: "5" }, { amount: null }])
      expect((await call("refund", args)).actions).toMatchObject([
        { status: "rejected", reason: expect.stringContaining("could not be evaluated") },
      ]);
    expect((await call("slice", { amount: -500 })).approvals[0].reasons).toMatchObject([
      { code: "rule_not_evaluated" },
    ]);
    expect(statusesOf(await call("daily", { amount: 1 }))).toEqual(["rejected"]);
    expect(service.tools.requests).toEqual([]);
  });

  test("a rule sees the invocation, and the fixed arguments in place of the model's", async () => {
    const as = (user: string) => call("own", { owner: user }, { subject_id: "ann", metadata: { user } });
    expect([statusesOf(await as("ann")), statusesOf(await as("bob"))]).toEqual([["succeeded"], ["rejected"]]);
  });
});

describe("totals", () => {
  const slices = (tool: string, amounts: number[]) => amounts.map((amount): Call => [tool, { amount }]);

  test("slices add up, whether they come one by one or all at once", async () => {
    const calls = slices("slice", [49, 48, 47]);
    for (const turns of [calls.map((one) => [one]), [calls]])
      expect((await run(turns)).approvals).toMatchObject([
        { arguments: { amount: 47 }, reason: "amount totals 144 in this run, which is over 100" },
      ]);
    expect(sent("slice").sort()).toEqual([48, 48, 49, 49]);
  });

  test("a denied call adds to no total of its run", async () => {
    const calls = slices("capped", [60, 61, 40]);
    for (const turns of [calls.map((one) => [one]), [calls]])
      expect(statusesOf(await run(turns))).toEqual(["succeeded", "rejected", "succeeded"]);
  });

  test("only calls for which `when` holds are counted, for each value of `per`", async () => {
    const calls = [
      [false, "a"],
      [true, "a"],
      [true, "b"],
      [true, "a"],
      [false, "a"],
    ];
    const ended = await run([calls.map(([abroad, to], n): Call => ["abroad", { abroad, to, n }])]);
    expect(statusesOf(ended)).toEqual(["succeeded", "succeeded", "succeeded", "rejected", "succeeded"]);
  });

  test("a window spans runs, keeps customers apart, adds decimals exactly and leaves denied calls out", async () => {
    const calls = [
      { customer: "a", amount: 99.7 },
      { customer: "a", amount: 0.2, bad: true },
      { customer: "a", amount: 50 },
      { customer: "b", amount: 100 },
      { customer: "a", amount: 0.1 },
      { customer: "a", amount: 0.2 },
      { customer: "a", amount: 0.01 },
    ];
    for (const args of calls) await call("daily", args);
    expect(sent("daily")).toEqual([99.7, 100, 0.1, 0.2]);
  });

  test("a call that is let through is counted, though its total is over the bound by a rounding error", async () => {
    const customer = randomUUID();
    for (const amount of [1e-14, 100, 100]) await call("daily", { customer, amount });
    expect(sent("daily").filter((amount) => amount === 100).length).toBeLessThan(2);
  });

  test("a total outlives a change of threshold and a move from `approval` to `rules`, but not its window", async () => {
    await call("carried", { amount: 90 });
    expect([statusesOf(await call("brief", {})), statusesOf(await call("brief", {}))].flat()).toEqual([
      "succeeded",
      "rejected",
    ]);
    const changed = {
      carried: httpTool("carried", { rules: [{ count: "args.amount", over: 120, window_ms: DAY_MS, deny: "No." }] }),
      brief: httpTool("brief", { rules: [{ count: "1", over: 1, window_ms: 1, deny: "One at a time." }] }),
    };
    service.writeRegistry({ ...registry, tools: { ...tools, ...changed } });
    onTestFinished(() => {
      service.writeRegistry(registry);
      return service.api.reload();
    });
    await service.api.reload();
    for (const amount of [31, 30]) await call("carried", { amount });
    expect(sent("carried")).toEqual([90, 30]);
    expect(statusesOf(await call("brief", {}))).toEqual(["succeeded"]);
  });

  test("200 runs that race on two replicas fill each customer's window exactly", async () => {
    const other = await service.start();
    const customers = [randomUUID(), randomUUID()];
    const racing = Array.from({ length: 200 }, async (_, n) => {
      const api = n % 4 < 2 ? service.api : other;
      return api.rested(await run([[["daily", { customer: customers[n % 2], amount: 4 }]]], {}, api));
    });
    const statuses = (await Promise.all(racing)).flatMap(statusesOf);
    await other.stop();
    const paid = (customer: string) => service.tools.requests.filter(({ body }) => body.customer === customer).length;
    expect(customers.map(paid)).toEqual([25, 25]);
    expect(statuses.filter((status) => status === "rejected")).toHaveLength(150);
  }, 180_000);
});

describe("a reviewer's edit", () => {
  test("is refused if a rule denies it, and then changes nothing", async () => {
    const paused = await call("refund", { amount: 60 });
    const refused = await edit(paused, { amount: 5000 });
    expect([refused.status, refused.body.code]).toEqual([422, "decision_invalid"]);
    expect(JSON.stringify(refused.body)).toContain("That is for finance.");
    expect(await service.api.read(paused)).toMatchObject({
      audit_head: paused.audit_head,
      approvals: paused.approvals,
    });
    expect((await edit(paused, { amount: 70 })).body.status).toBe("succeeded");
    expect(sent("refund")).toEqual([70]);
  });

  test("is held to the window, and counts once, at its new amount", async () => {
    const customer = randomUUID();
    const paused = await call("daily", { customer, amount: 10, unsure: true });
    await call("daily", { customer, amount: 50 });
    expect((await edit(paused, { customer, amount: 51 })).status).toBe(422);
    expect((await edit(paused, { customer, amount: 40 })).status).toBe(200);
    for (const amount of [11, 10]) await call("daily", { customer, amount });
    expect(sent("daily")).toEqual([50, 40, 10]);
  });

  test("is held to its run's total, with the calls that were made after it", async () => {
    const paused = await run([
      [
        ["capped", { amount: 10, unsure: true }],
        ["capped", { amount: 80 }],
      ],
    ]);
    expect((await edit(paused, { amount: 90 })).status).toBe(422);
    expect((await edit(paused, { amount: 20 })).status).toBe(200);
    expect(sent("capped")).toEqual([80, 20]);
  });
});

describe("start-up stops with the file, the line and the cause", () => {
  const parameters = { type: "object", properties: { amount: { type: "number" } } };
  const rule = (one: object) => ({ tools: { ...tools, odd: httpTool("odd", { parameters, rules: [one] }) } });
  const preview = (name: string) => ({ tools: { ...tools, odd: httpTool("odd", { preview: name }) } });
  const budget = (one: object) => ({ budgets: { odd: { window_ms: DAY_MS, ...one } } });

  test.each([
    [rule({ when: "arg.amount > 1", deny: "No." }), "arg.amount", /arg\b/],
    [rule({ when: "args.amont > 1", deny: "No." }), "args.amont", /"amont".*did you mean "amount"/],
    [rule({ when: "args.amount >", deny: "No." }), "args.amount >", /when/],
    [rule({ when: "preview.rows > 1", deny: "No." }), "preview.rows", /reads preview, but the tool has none/],
    [rule({ when: "true", ask: "leeds" }), "leeds", /"leeds"/],
    [rule({ when: "1 > 0", ask: "anyone", deny: "No." }), "1 > 0", /exactly one of deny/],
    [rule({ deny: "Never." }), "Never.", /needs when, count or both/],
    [rule({ count: "2", deny: "No." }), '"2"', /over.*is required with count/],
    [rule({ when: "true", per: "tenant", deny: "No." }), "per: tenant", /needs count/],
    [rule({ when: "true", denny: "No." }), "denny", /did you mean "deny"/],
    [preview("refnd"), "refnd", /did you mean "refund"/],
    [preview("slice"), "preview: slice", /must have effect: read/],
    [budget({ agents: ["agnet"], max_tokens: 1 }), "agnet", /did you mean "agent"/],
    [budget({}), /odd:|window_ms/, /needs max_cost_usd, max_tokens or both/],
  ])("for mistake %#", async (change, text, cause) => {
    service.writeRegistry({ ...registry, ...change });
    onTestFinished(() => service.writeRegistry(registry));
    const message = await service.start().then(() => "It started.", String);
    expect(message).toMatch(cause);
    const line = Number(/registry\.yaml:(\d+)/.exec(message)?.[1]);
    expect(readFileSync(join(service.folder, "registry.yaml"), "utf8").split("\n")[line - 1]).toMatch(text);
  });
});
