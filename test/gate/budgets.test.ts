import { beforeEach, expect, test } from "vitest";
import { ASYNC } from "../support/api.ts";
import { httpTool, iterativeAgent, shareDeployment } from "../support/deployment.ts";
import { latch } from "../support/latch.ts";
import { doing, eventsOf, obedient } from "../support/obedient.ts";

/** The stand-in model reports this many tokens for each reply, which cost 0.015 USD at the price below. */
const TOKENS = 15;
const SLOTS = 5;
const RACE_REPLIES = 60;
const window_ms = 3_600_000;
const binding = { base_url: "${MODEL_URL}", model: "m", locality: "local" };
const ids = ["tokens", "dollars", "free", "lapsing", "racer", "worker", "lazy"];
const registry = {
  models: { default: [{ ...binding, price: { input: 1000, output: 1000 } }], unpriced: [binding] },
  tools: { look: httpTool("look", { effect: "read" }) },
  agents: {
    ...Object.fromEntries(ids.map((id) => [id, iterativeAgent(["look"])])),
    unpriced: iterativeAgent([], { model: "unpriced" }),
    priced: iterativeAgent(),
    boss: { execution_pattern: "hierarchical", workers: ["worker"] },
  },
  budgets: {
    tokens: { agents: ["tokens"], max_tokens: 2 * TOKENS, window_ms },
    dollars: { agents: ["dollars"], max_cost_usd: 0.03, window_ms },
    lapsing: { agents: ["lapsing"], max_tokens: 1, window_ms: 1 },
    mixed: { agents: ["unpriced", "priced"], max_cost_usd: 0.015, window_ms },
    boss: { agents: ["boss"], max_tokens: 2 * TOKENS, window_ms },
    lazy: { agents: ["lazy"], max_tokens: TOKENS, window_ms },
    race: { agents: ["racer"], max_tokens: RACE_REPLIES * TOKENS, window_ms },
  },
};
const keys = ["default", "other"].map((tenant) => ({
  name: tenant,
  secret: `secret-of-the-tenant-${tenant}`,
  roles: ["invoker", "auditor"],
  tenant,
}));
const service = shareDeployment({
  registry,
  env: { API_KEYS: JSON.stringify(keys), MAX_CONCURRENT_RUNS: String(SLOTS) },
});
beforeEach(() => service.model.script(obedient));

const as = (tenant = "default", replica = service.api) => replica.withKey(`secret-of-the-tenant-${tenant}`);
const run = async (agent_id: string, fields = {}, api = as()) =>
  (await api.invoke({ agent_id, input: doing(), active_tool_set: ["look"], ...fields })).body;
const outcomeOf = ({ status, failure }: { status: string; failure: { code: string } | null }) =>
  failure?.code ?? status;

test.each([
  ["tokens", "max_tokens"],
  ["dollars", "max_cost_usd"],
])(
  "once the budget %s is spent, the next model call fails its run, for that tenant and agent alone",
  async (id, limit) => {
    expect(outcomeOf(await run(id))).toBe("succeeded");
    const failed = await run(id, { input: doing([["look"]]) });
    expect(failed.failure).toMatchObject({ code: "budget_exceeded", message: expect.stringContaining(`budget ${id}`) });
    expect(await eventsOf(as(), failed, "agent.limit.exceeded")).toMatchObject([{ limit, code: "budget_exceeded" }]);
    expect(outcomeOf(await run(id))).toBe("budget_exceeded");
    expect(service.model.requests).toHaveLength(2);
    expect([await run(id, {}, as("other")), await run("free")].map(outcomeOf)).toEqual(["succeeded", "succeeded"]);
  },
);

test("what was spent before the window does not count", async () => {
  expect([await run("lapsing"), await run("lapsing")].map(outcomeOf)).toEqual(["succeeded", "succeeded"]);
});

test("a supervisor's budget counts what it delegates, and does not bind its worker elsewhere", async () => {
  const input = doing([["delegate_to_worker", { task: doing() }]]);
  expect(outcomeOf(await run("boss", { execution_pattern: "hierarchical", input }))).toBe("budget_exceeded");
  expect(service.model.requests).toHaveLength(2);
  expect(outcomeOf(await run("worker"))).toBe("succeeded");
});

test("an unknown cost fails its own run, and hides no other run's spending", async () => {
  expect((await run("unpriced")).failure).toMatchObject({
    limit: "max_cost_usd",
    message: expect.stringContaining("price"),
  });
  expect([await run("priced"), await run("priced")].map(outcomeOf)).toEqual(["succeeded", "budget_exceeded"]);
});

test("a reply counts at once, though its run stores nothing until it ends", async () => {
  const { opened, open } = latch();
  service.tools.handle(() => opened);
  const fields = { agent_id: "lazy", durability: "exit", input: doing([["look"]]), active_tool_set: ["look"] };
  const { body: slow } = await as().invoke(fields, ASYNC);
  await service.tools.waitFor(() => true);
  const next = await run("lazy");
  open();
  await as().rested(slow);
  expect(outcomeOf(next)).toBe("budget_exceeded");
});

test("200 runs that race on two replicas pass a budget by no more than the calls in flight", async () => {
  const replicas = [service.api, await service.start()];
  const racing = Array.from({ length: 200 }, async (_, n) => {
    const api = as("default", replicas[n % 2]);
    return api.rested(await run("racer", {}, api));
  });
  const outcomes = (await Promise.all(racing)).map(outcomeOf);
  const replies = service.model.requests.length;
  expect(replies).toBeGreaterThanOrEqual(RACE_REPLIES);
  expect(replies).toBeLessThan(RACE_REPLIES + replicas.length * SLOTS);
  expect(outcomes.filter((outcome) => outcome === "succeeded")).toHaveLength(replies);
  expect(outcomes.filter((outcome) => outcome === "budget_exceeded")).toHaveLength(200 - replies);
  const { items } = (await as().get("/v1/budgets")).body;
  expect(items).toContainEqual(
    expect.objectContaining({ name: "race", spent: expect.objectContaining({ tokens: replies * TOKENS }) }),
  );
}, 180_000);
