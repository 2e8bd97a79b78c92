import { afterAll, beforeEach, expect, test } from "vitest";
import { command } from "../support/command.ts";
import { httpTool, iterativeAgent, shareDeployment } from "../support/deployment.ts";
import { graphFile } from "../support/graph-files.ts";
import { type Call, doing, invokeUntilWaiting, obedient } from "../support/obedient.ts";
import { allow, deny, startPolicyServer } from "../support/policy-server.ts";

/** For a machine that is very busy. */
const TIMEOUT_MS = 400_000;
const HOUR_MS = 3_600_000;

const perCustomer = { count: "args.amount", per: "args.customer", window_ms: HOUR_MS };
const refund = (over: number) =>
  httpTool("refund", {
    rules: [
      { ...perCustomer, over, deny: "Enough." },
      { ...perCustomer, over: 1000, window_ms: 24 * HOUR_MS, ask: "anyone" },
    ],
  });
const purge = (over: number) =>
  httpTool("purge", { preview: "count", rules: [{ count: "preview.rows", over, window_ms: HOUR_MS, ask: "anyone" }] });
const tools = {
  refund: refund(100),
  purge: purge(5),
  count: httpTool("count", { effect: "read" }),
  send: httpTool("send"),
  pay: httpTool("pay", { approval: "always" }),
  wire: httpTool("wire", { rules: [{ when: "true", ask: "finance" }] }),
  unset: httpTool("unset", { url: "" }),
};
const names = Object.keys(tools);
const agents = {
  agent: iterativeAgent(names),
  frugal: iterativeAgent(),
  varying: iterativeAgent(names, { graph: "./varying.ts" }),
  planner: iterativeAgent(names, { graph: "./planner.ts", graph_tools: ["write_todos"] }),
};
const registry = {
  tools,
  agents,
  approvers: { finance: { group: "finance", quorum: 2 } },
  budgets: { small: { agents: ["frugal"], max_tokens: 20, window_ms: HOUR_MS } },
};
const files = {
  // The arguments of `send` differ on the node's second try, as a random id would, but alike in every run.
  "varying.ts": graphFile(
    `return row(["work", async () => ({ log: [await use("send", { n: tries++ % 2 }), interrupt("Done?")] })]);`,
    "let tries = 0;",
  ),
  "planner.ts": graphFile(
    `const todos = tool(() => "noted", { name: "write_todos", description: "Plans.", schema: { type: "object" } });
     return createReactAgent({ llm: model, tools: [...tools, todos] });`,
    `import { tool } from "@langchain/core/tools"; import { createReactAgent } from "@langchain/langgraph/prebuilt";`,
  ).replace(/export const toOutput.*/, ""),
};
const policy = await startPolicyServer();
afterAll(policy.close);
const service = shareDeployment({ registry, files, env: policy.env });
beforeEach(() => service.model.script(obedient));

const fieldsFor = (invocation_id: string, ...turns: Call[][]) => ({
  invocation_id,
  input: doing(...turns),
  active_tool_set: names,
});

async function record(fields: Record<string, unknown>, ...decisions: (() => object)[]) {
  let { body } = await service.api.invoke(fields);
  for (const decision of decisions) ({ body } = await service.api.decide(body.approvals[0], decision()));
  return body;
}

/** Runs a command with the service's own settings, and checks that it reaches none of the service's servers. */
async function offline(...argv: string[]) {
  const requests = () =>
    [service.model.requests, service.tools.requests, policy.evaluations].map(({ length }) => length);
  const before = requests();
  const result = await command(argv, { cwd: service.folder, env: { ...service.env, SYNEDRIX_URL: service.api.url } });
  expect([result.err, requests()]).toEqual(["", before]);
  return result;
}

async function replay(changedTools: object, ...ids: string[]) {
  service.writeRegistry({ ...registry, tools: { ...tools, ...changedTools } });
  const { json } = await offline("replay", "--json", ...ids);
  service.writeRegistry(registry);
  type Verdict = { invocation_id: string; reason: string | null; differences: { kind: string }[] };
  const summaryOf = (run: Verdict) => run.reason ?? (run.differences.map(({ kind }) => kind).join() || "same");
  const runs = Object.fromEntries(json.runs.map((run: Verdict) => [run.invocation_id, summaryOf(run)]));
  return { runs, text: JSON.stringify(json.runs) };
}

const REFUNDS = { a60: ["a", 60], b60: ["b", 60], a50: ["a", 50], a30: ["a", 30], a10: ["a", 10], a1: ["a", 1] };

async function recordOutcomesOfRules() {
  const approve = () => ({ decision: "approve" });
  let rows = 4;
  service.tools.handle(({ path }) => (path === "/count" ? { body: { rows } } : undefined));
  for (const [id, [customer, amount]] of Object.entries(REFUNDS))
    await record(fieldsFor(id, [["refund", { customer, amount }]]));
  await record(fieldsFor("few", [["purge"]]));
  const grow = () => {
    rows += 1;
    return approve();
  };
  expect((await record(fieldsFor("grown", [["purge"]], [["count"]]), grow, approve)).status).toBe("succeeded");

  const vote = (reviewer: string) => () => ({ decision: "approve", reviewer, reviewer_groups: ["finance"] });
  await record({ ...fieldsFor("quorum", [["wire"]]), requested_by: "ann" }, vote("bo"), vote("cy"));

  policy.answer(({ resource: { properties } }) => {
    if (properties.arguments.to === "nobody" || properties.approved_by.includes("eve")) return deny({ reason: "No." });
    return allow(properties.arguments.to === "all" ? { ask: "anyone" } : {});
  });
  await record(fieldsFor("forbidden", [["send", { to: "nobody" }]]));
  await record(fieldsFor("asked", [["send", { to: "all" }]]), approve);
  await record(fieldsFor("denied-late", [["pay"]]), () => ({ decision: "approve", reviewer: "eve" }));
}

async function recordWaitsAndGraphs() {
  const { api } = service;
  policy.answer(() => ({ status: 503 }));
  await invokeUntilWaiting(api, fieldsFor("outage", [["send"]]));
  policy.answer(() => allow());
  await api.rested("outage");
  const { body: stop } = await api.send("POST", "/v1/stops", { tool: "send", reason: "A test." });
  await invokeUntilWaiting(api, fieldsFor("stopped", [["send"]]));
  await api.cancel(await invokeUntilWaiting(api, fieldsFor("abandoned", [["send"]])));
  await api.send("DELETE", `/v1/stops/${stop.stop_id}`);
  await api.rested("stopped");

  const resolve = () => ({ decision: "resolve", value: "yes" });
  const repeated = await record({ ...fieldsFor("repeat"), agent_id: "varying" }, resolve, resolve);
  const planned = await record({ ...fieldsFor("planned", [["write_todos"]], [["send"]]), agent_id: "planner" });
  expect([repeated.status, planned.status]).toEqual(["succeeded", "succeeded"]);
  for (const id of ["spent-1", "spent-2", "spent-3"]) await record({ ...fieldsFor(id), agent_id: "frugal" });
}

test(
  "replay follows rules, windows, previews, verdicts and waits, and shows what a new rule would deny",
  async () => {
    await recordOutcomesOfRules();
    await recordWaitsAndGraphs();
    const same = [
      ...Object.keys(REFUNDS),
      "few",
      "grown",
      "forbidden",
      "asked",
      "quorum",
      "denied-late",
      "outage",
      "stopped",
    ];
    same.push("repeat", "planned", "spent-1", "spent-2");
    const unchanged = await replay({});
    expect(unchanged.runs, unchanged.text).toEqual({
      ...Object.fromEntries(same.map((id) => [id, "same"])),
      abandoned: expect.stringContaining("waited for a stop"),
      "spent-3": expect.stringContaining("budget"),
    });
    expect(unchanged.text).toContain("the policy server's verdicts");

    const send = httpTool("send", { rules: [{ when: "has(args.to) && args.to == 'all'", deny: "Not to all." }] });
    const changed = await replay(
      { refund: refund(71), purge: purge(9), send, wire: httpTool("wire", { approval: "always" }) },
      ...same.slice(0, 11),
    );
    expect(changed.runs, changed.text).toEqual({
      a60: "same",
      b60: "same",
      a50: "same",
      a30: "newly_denied,off_record",
      // With the 30 denied, the 10 fits, and so does the 1 that did not fit then.
      a10: "same",
      a1: "no_longer_denied,off_record",
      few: "same",
      grown: "no_longer_gated,no_longer_gated",
      forbidden: "same",
      asked: "newly_denied,off_record",
      quorum: "approvers_changed",
    });
    expect(changed.text).toContain("Not to all.");
  },
  TIMEOUT_MS,
);

const CASES = `x-base: &base { agent_id: agent, input: Go., active_tool_set: [purge, send, refund, wire] }
x-send: &send { agent: [{ calls: [{ tool: send }] }, Done.] }
cases:
  - <<: *base
    name: a preview that grows
    model_replies: { agent: [{ calls: [{ tool: purge }] }] }
    tool_replies: { count: [{ result: { rows: 203 } }, { result: { rows: 204 } }] }
    decisions: [approve]
    expect: { status: awaiting_approval, approvals: [{ preview: { rows: 203 } }, { preview: { rows: 204 } }] }
  - <<: *base
    name: a rule that denies
    model_replies: { agent: [{ calls: [{ tool: refund, arguments: { customer: a, amount: 101 } }] }, { sees: Enough., answer: No. }] }
    expect: { status: succeeded, refused: [], denied: [{ tool: refund, reason: Enough }] }
  - <<: *base
    name: a policy server that is down, asks and denies
    model_replies: *send
    policy_replies: { send: [unavailable, { ask: anyone }, { deny: Frozen. }] }
    decisions: [approve]
    expect: { status: succeeded, denied: [{ tool: send, reason: Frozen. }] }
  - { <<: *base, name: unexpected, model_replies: *send, policy_replies: { send: [{ deny: No. }, allow] }, expect: { status: succeeded, denied: [] } }
  - { <<: *base, name: no verdict, model_replies: *send, policy_replies: { send: [] }, expect: { status: succeeded } }
  - <<: *base
    name: an edit by a quorum
    model_replies: { agent: [{ calls: [{ tool: wire }] }, Done.] }
    decisions: [{ decision: edit, arguments: { n: 1 } }]
    tool_replies: { wire: [{ arguments: { n: 1 }, result: sent }] }
    expect: { status: succeeded, approvals: [{ needs: [finance] }] }
`;

test(
  "cases script previews and the policy server, and expect denials",
  async () => {
    service.writeFile("rules.test.yaml", CASES);
    const { out } = await offline("test");
    expect(out).toMatch(/:20: expect.denied\[0\] differs/);
    expect(out).toMatch(/:20: policy_replies.send\[1\] was never used/);
    expect(out).toMatch(/:21: policy_replies has no reply 1 for send/);
    expect(out).toContain("4 passed, 2 failed.");
  },
  TIMEOUT_MS,
);
