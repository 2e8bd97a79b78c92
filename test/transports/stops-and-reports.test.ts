import { describe, expect, test } from "vitest";
import { countOfTotal } from "../../console/ui/format.js";
import { Client } from "../../src/client/index.ts";
import { command } from "../support/command.ts";
import { callsInTurn, deploy, httpTool, iterativeAgent, shareDeployment } from "../support/deployment.ts";

const ROLES = ["invoker", "approver", "auditor", "admin"];
const secretOf = (name: string) => `test-secret-of-${name}`;
const keys = [
  ...ROLES.map((role) => ({ name: role, roles: [role] })),
  { name: "stranger", roles: ROLES, tenant: "other" },
];
const registry = {
  models: {
    default: [{ base_url: "${MODEL_URL}", model: "m", locality: "local", price: { input: 1000, output: 1000 } }],
  },
  tools: {
    send: httpTool("send"),
    look: httpTool("look", { effect: "read" }),
    pay: httpTool("pay", { approval: "always" }),
  },
  agents: { agent: iterativeAgent(["send", "look", "pay"]), payer: iterativeAgent(["pay"]) },
  budgets: { payer: { agents: ["payer"], max_tokens: 1_000_000, window_ms: 3_600_000 } },
};
const service = shareDeployment({
  registry,
  env: { API_KEYS: JSON.stringify(keys.map((key) => ({ ...key, secret: secretOf(key.name) }))) },
});
const as = (name: string) => service.api.withKey(secretOf(name));
const audit = async (path: string) => (await as("auditor").get(path)).body;
const cli = (name: string, ...argv: string[]) =>
  command(argv, { cwd: service.folder, env: { SYNEDRIX_URL: service.api.url, SYNEDRIX_API_KEY: secretOf(name) } });

async function run(tools: string[], fields: object = {}) {
  service.model.script(callsInTurn(...tools.map((tool): [string, unknown][] => [[tool, { amount: 5 }]])));
  return (await as("invoker").invoke({ active_tool_set: tools, ...fields })).body;
}

/** A time that is after all that has happened, and before all that is to come. */
async function now(): Promise<string> {
  const time = Date.now() + 1;
  await expect.poll(() => Date.now(), { interval: 1 }).toBeGreaterThan(time);
  return new Date(time).toISOString();
}

describe("stops", () => {
  test("an admin makes and lifts one, any role of the tenant lists it, and the record keeps who did both", async () => {
    const request = { tool: "send", agent_id: "", reason: "An incident." };
    expect((await as("invoker").send("POST", "/v1/stops", request)).status).toBe(403);
    const { status, body: stop } = await as("admin").send("POST", "/v1/stops", request);
    expect([status, stop]).toMatchObject([201, { tool: "send", agent_id: null, created_by: "admin", lifted_at: null }]);
    for (const role of ROLES) expect((await as(role).get("/v1/stops")).body.items).toEqual([stop]);
    expect((await as("stranger").get("/v1/stops")).body.items).toEqual([]);
    const lift = (name: string, id = stop.stop_id) => as(name).send("DELETE", `/v1/stops/${id}`);
    const refused = [await lift("auditor"), await lift("stranger"), await lift("admin", "nonsense")];
    expect(refused.map((reply) => reply.status)).toEqual([403, 404, 404]);
    const { body: lifted } = await lift("admin");
    expect(lifted).toEqual({ ...stop, lifted_by: "admin", lifted_at: expect.any(String) });
    expect((await lift("admin")).body).toEqual(lifted);
    expect((await audit("/v1/stops")).items).toEqual([]);
    expect((await audit("/v1/stops?include_lifted=true")).items).toEqual([lifted]);
  });

  test.each([
    [{ tool: "sendd", reason: "x" }, 422, 'did you mean "send"'],
    [{ agent_id: "nobody", reason: "x" }, 422, "no agent"],
    [{ tools: "send", reason: "x" }, 400, "tools"],
    [{ tool: ["send"], reason: "x" }, 400, "tool"],
    [{ tool: "send", reason: " " }, 400, "reason"],
  ])("%j is refused, and stops nothing", async (request, status, cause) => {
    const reply = await as("admin").send("POST", "/v1/stops", request);
    expect([reply.status, reply.body.detail]).toEqual([status, expect.stringContaining(cause)]);
    expect((await audit("/v1/stops")).items).toEqual([]);
  });

  test("the command line stops and resumes, and stops a whole tenant only when told to", async () => {
    expect(await cli("admin", "stop", "--reason", "x")).toMatchObject({ code: 2 });
    expect(await cli("admin", "stop", "--tool", "send")).toMatchObject({ code: 2 });
    const { json: stop } = await cli("admin", "stop", "--all", "--reason", "A drill.", "--json");
    expect((await cli("auditor", "stop", "--list")).out).toMatch(/the whole tenant, since .* by admin: A drill\./);
    expect((await cli("admin", "resume", stop.stop_id, "--json")).json.lifted_by).toBe("admin");
  });
});

describe("queries across runs", () => {
  test("an action follows its approval and its run's end, and goes with erasure, while usage stays", async () => {
    const from = await now();
    const edited = await run(["look", "send", "pay"], { subject_id: "ada" });
    const list = async (filter = "") => (await audit(`/v1/actions?from=${from}&${filter}`)).items;
    expect(await list()).toMatchObject([
      { tool: "pay", status: "pending", call_id: edited.approvals[0].call_id, approved_by: [] },
      { tool: "send", status: "succeeded", invocation_id: edited.invocation_id, subject_id: "ada" },
    ]);
    await as("approver").decide(edited.approvals[0], { decision: "edit", arguments: { amount: 4 } });
    const middle = await now();
    const cancelled = await run(["pay"], { agent_id: "payer" });
    expect((await as("admin").cancel(cancelled)).body.status).toBe("cancelled");

    const paid = { tool: "pay", status: "succeeded", arguments: { amount: 4 }, approved_by: ["approver"] };
    const dropped = { agent_id: "payer", status: "failed" };
    expect(await list("tool=pay")).toMatchObject([dropped, paid]);
    for (const filter of ["status=failed", "agent_id=payer"]) expect(await list(filter)).toMatchObject([dropped]);
    for (const filter of ["subject_id=ada", `to=${middle}`]) expect(await list(filter)).toMatchObject([paid, {}]);
    expect((await as("stranger").get("/v1/actions")).body.items).toEqual([]);
    const { items, next_cursor } = await audit(`/v1/actions?from=${from}&limit=2`);
    expect([...items, ...(await list(`cursor=${next_cursor}`))]).toEqual(await list());

    const { tool_calls: _, ...sums } = (await as("auditor").read(edited)).usage;
    await as("admin").send("DELETE", "/v1/subjects/ada");
    expect(await list()).toMatchObject([dropped]);
    expect(sums).toMatchObject({ model_calls: 4, cost_usd: expect.any(Number) });
    expect((await audit(`/v1/usage?from=${from}&to=${middle}`)).items).toEqual([{ agent_id: "agent", ...sums }]);
    expect((await audit(`/v1/usage?from=${from}&group_by=model`)).items).toMatchObject([
      { model: "default", model_calls: 5 },
    ]);
    expect((await audit(`/v1/usage?from=${from}&group_by=day`)).items[0].day).toBe(from.slice(0, 10));
    const { input_tokens, output_tokens, cost_usd } = cancelled.usage;
    expect((await audit("/v1/budgets")).items).toMatchObject([
      { name: "payer", max_cost_usd: null, spent: { tokens: input_tokens + output_tokens, cost_usd } },
    ]);
    expect((await cli("auditor", "usage", "--from", from)).out).toMatch(/agent +4 .*\npayer +1 /);
    expect((await cli("auditor", "actions", "--from", from)).out).toMatch(/failed +pay in .*\{"amount":5\}/);
  });

  test("approvals and runs are listed by time, approvals also by agent and tool, oldest first and with a total", async () => {
    const from = await now();
    const first = await run(["pay"]);
    const to = await now();
    const second = await run(["pay"], { agent_id: "payer" });
    const ids = async (path: string) => (await audit(path)).items.map((item: typeof first) => item.invocation_id);
    expect(await ids(`/v1/approvals?from=${from}&order=oldest&tool=pay`)).toEqual([
      first.invocation_id,
      second.invocation_id,
    ]);
    expect(await ids(`/v1/approvals?from=${from}&agent_id=payer`)).toEqual([second.invocation_id]);
    expect(await ids("/v1/approvals?tool=send")).toEqual([]);
    for (const list of ["approvals", "invocations"])
      expect(await ids(`/v1/${list}?from=${from.replace("Z", "+00:00")}&to=${to}`)).toEqual([first.invocation_id]);
    const client = new Client({ url: service.api.url, apiKey: secretOf("auditor") });
    expect(await client.countApprovals({ from })).toBe(2);
    expect((await audit("/v1/invocations?from=2027-02-31")).detail).toContain("from: must be a date");
  });

  test("a total stops at 10,000, which the console shows as that many or more", async () => {
    const { approvals } = await run(["pay"]);
    await service.database.query(
      `insert into synedrix.approvals (id, run_id, tenant, status, created_at, tool)
       select gen_random_uuid(), run_id, tenant, 'rejected', '2020-01-01', 'many'
       from synedrix.approvals, generate_series(1, 10001) where id = $1`,
      [approvals[0].approval_id],
    );
    const { total } = await audit("/v1/approvals?tool=many&limit=1");
    await service.database.query("delete from synedrix.approvals where tool = 'many'");
    expect(total).toBe(10_000);
    expect([total - 1, total].map(countOfTotal)).toEqual(["9,999", "10,000+"]);
  });

  test("every list names a parameter that it does not know", async () => {
    const { invocation_id: id } = await run([]);
    const ofRun = ["checkpoints", "tool-calls", "model-calls", "deliveries", "events"].map(
      (list) => `invocations/${id}/${list}`,
    );
    for (const list of ["invocations", "approvals", "agents", "stops", "usage", "actions", "budgets", ...ofRun]) {
      const headers = { authorization: `Bearer ${secretOf("auditor")}` };
      const reply = await fetch(`${service.api.url}/v1/${list}?colour=red&limit=1`, { headers });
      expect(await reply.json(), list).toMatchObject({ warnings: [expect.stringContaining('"colour"')] });
    }
  });

  test.each(["usage", "actions", "budgets"])("%s is not for an invoker or an approver", async (list) => {
    for (const role of ["invoker", "approver"]) expect((await as(role).get(`/v1/${list}`)).status).toBe(403);
  });
});

test("a graph file that changes under a paused run is named at start-up and on its approval", async () => {
  const graph = `import { StateGraph, MessagesAnnotation, interrupt } from "@langchain/langgraph";
    export default () => new StateGraph(MessagesAnnotation).addNode("ask", () => void interrupt("Which?")).addEdge("__start__", "ask");`;
  const deployment = await deploy({
    registry: { agents: { agent: iterativeAgent([], { graph: "./agent.mjs" }) } },
    files: { "agent.mjs": graph },
  });
  const before = await deployment.start();
  const [{ approval_id }] = (await before.invoke()).body.approvals;
  expect((await before.get(`/v1/approvals/${approval_id}`)).body.warnings).toBeUndefined();
  await before.stop();
  deployment.writeFile("agent.mjs", `${graph}\n// It has changed.`);
  const after = await deployment.start();
  const changed = expect.stringContaining("the graph file of agent has changed");
  expect(after.lines).toContainEqual(changed);
  expect((await after.get(`/v1/approvals/${approval_id}`)).body.warnings).toEqual([changed]);
  expect((await after.get("/v1/approvals")).body.items[0].warnings).toEqual([changed]);
});
