import { randomUUID } from "node:crypto";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { callsInTurn, httpTool, iterativeAgent, shareDeployment } from "../support/deployment.ts";
import { latch } from "../support/latch.ts";
import { eventually } from "../support/store.ts";

const keyOf = (name: string) => `${name}-0123456789abcdef0123456789abcdef`;
const KEYS = [
  { name: "n8n", roles: ["invoker", "approver"] },
  { name: "gateway", roles: ["approver"] },
  { name: "caller", roles: ["invoker"] },
  { name: "stranger", roles: ["approver"], tenant: "other" },
].map((key) => ({ ...key, secret: keyOf(key.name) }));

const recipient = { type: "object", properties: { to: { type: "string" } }, required: ["to"] };
const tools = {
  lookup: httpTool("lookup", { effect: "read" }),
  upsert: httpTool("upsert", { effect: "idempotent" }),
  write: httpTool("write"),
  send: httpTool("send", { approval: "always", parameters: recipient }),
  file: httpTool("file", { approval: "always", fixed_args: { project: "'p1'", token: "'${FILES_TOKEN}'" } }),
  pay: httpTool("pay", { approval: { when: "args.amount > 100" } }),
  remove: httpTool("remove", { approval: { count: "size(args.ids)", over: 5 } }),
  refund: httpTool("refund", { approval: { count: "args.amount", over: 10 } }),
  grant: httpTool("grant", { approval: { count: "args.amount", over: 10, window_ms: 3_600_000 } }),
};
const ALL = Object.keys(tools);
const FILES_TOKEN = "files-token-0123456789";

const NOTES_GRAPH = `
import { Annotation, interrupt, StateGraph } from "@langchain/langgraph";
const State = Annotation.Root({ input: Annotation(), notes: Annotation({ reducer: (a, b) => a.concat(b), default: () => [] }) });
export const toOutput = (state) => state.notes;
export default () => new StateGraph(State)
  .addNode("draft", (state) => ({ notes: state.input === "ask" ? [interrupt("first?"), interrupt("second?")] : ["draft"] }))
  .addNode("publish", () => ({ notes: ["published"] }))
  .addEdge("__start__", "draft").addEdge("draft", "publish");
`;

const service = shareDeployment({
  registry: {
    tools,
    agents: {
      agent: iterativeAgent(ALL, { escalation_path: "qa-leads" }),
      hasty: iterativeAgent(ALL, { approval_ttl_ms: 1 }),
      typed: iterativeAgent([], { output_schema: recipient }),
      notes: iterativeAgent([], { graph: "./notes.mjs" }),
    },
  },
  files: { "notes.mjs": NOTES_GRAPH },
  // With one slot, every test also shows that the runs left waiting before it hold none.
  env: { API_KEYS: JSON.stringify(KEYS), MAX_CONCURRENT_RUNS: "1", FILES_TOKEN },
});

type Call = [name: string, args?: unknown];
const as = (name: string) => service.api.withKey(keyOf(name));
const decide: typeof service.api.decide = (...given) => as("gateway").decide(...given);
const invoke = async (fields: object = {}) => (await as("n8n").invoke({ active_tool_set: ALL, ...fields })).body;
const sent = (tool: string) => service.tools.at(`/${tool}`).map(({ body }) => body);
const pathOf = (approval: { approval_id: string }) => `/v1/approvals/${approval.approval_id}`;

async function runTo(calls: Call[], fields: object = {}) {
  service.model.script(callsInTurn(calls));
  const run = await invoke(fields);
  return { run, approval: run.approvals[0] };
}

describe("a tool call", () => {
  test("shows the reviewer its arguments, the reason and the conversation, and records who decided", async () => {
    service.model.script(callsInTurn([["lookup"]], [["send", { to: "a" }]]));
    const run = await invoke({ input: "Tell a." });
    const [approval] = run.approvals;
    const { body } = await as("gateway").get(pathOf(approval));
    expect(body).toMatchObject({
      invocation_id: run.invocation_id,
      correlation_id: "corr-1",
      causation_id: "evt-1",
      kind: "tool_call",
      tool: "send",
      arguments: { to: "a" },
      reason: "this tool always needs approval",
      escalation_path: "qa-leads",
      status: "pending",
      expires_at: null,
    });
    expect(body.context.messages).toEqual(service.model.requests[1].messages);
    expect((await as("gateway").get("/v1/approvals?status=pending")).body.items).toContainEqual(approval);

    const ended = await decide(approval, { decision: "approve", reviewer: "r-7", digest: approval.digest });
    expect(ended.body).toMatchObject({ status: "succeeded", trace_id: run.trace_id });
    expect(service.tools.requests.map(({ path }) => path)).toEqual(["/lookup", "/send"]);
    expect(service.model.requests).toHaveLength(3);
    const closed = { status: "approved", decided_by: "gateway", reviewer: "r-7" };
    expect((await as("gateway").get(pathOf(approval))).body).toMatchObject(closed);
    const { items } = (await as("gateway").get("/v1/approvals?status=pending")).body;
    expect(items).not.toContainEqual(expect.objectContaining({ approval_id: approval.approval_id }));
  });

  test("is decided apart from those beside it, in any order, and the run goes on after the last", async () => {
    const { run } = await runTo([["send", { to: "a" }], ["send", { to: "b" }], ["write"]]);
    const [a, b] = run.approvals;
    expect(run.actions.map(({ status }) => status)).toEqual(["pending", "pending", "succeeded"]);
    expect(await decide(b)).toMatchObject({ status: 202, body: { status: "awaiting_approval", approvals: [a] } });
    expect(sent("send")).toEqual([]);

    const { body } = await decide(a, { decision: "reject", comment: "not a" });
    expect(body.actions.map(({ status }) => status)).toEqual(["rejected", "succeeded", "succeeded"]);
    expect([sent("send"), sent("write")]).toEqual([[{ to: "b" }], [{}]]);
    expect(service.model.requests[1].toolResults).toEqual([
      expect.stringContaining("not a"),
      '{"ok":true}',
      '{"ok":true}',
    ]);
  });

  test("needs a new approval each time, even with the same arguments", async () => {
    service.model.script(callsInTurn([["send", { to: "a" }]], [["send", { to: "a" }]]));
    const [first] = (await invoke()).approvals;
    const [second] = (await decide(first)).body.approvals;
    expect(second.digest).not.toBe(first.digest);
    expect((await decide(first)).body).toMatchObject({ status: "awaiting_approval", approvals: [second] });
    expect((await decide(second, { decision: "approve", digest: first.digest })).body.code).toBe("digest_mismatch");
    expect(sent("send")).toHaveLength(1);
  });

  test("runs with a valid edit only, which the model then sees as its own", async () => {
    const { approval } = await runTo([["send", { to: "a" }]]);
    expect((await decide(approval, { decision: "edit", tool: "write", arguments: { to: "b" } })).status).toBe(400);
    expect((await decide(approval, { decision: "edit", value: { to: "b" } })).status).toBe(422);
    expect(await decide(approval, { decision: "edit", arguments: { to: 5 } })).toMatchObject({
      status: 422,
      body: { errors: [{ path: "arguments.to" }] },
    });
    const edit = { decision: "edit", arguments: { to: "b" } };
    expect((await decide(approval, edit)).body.status).toBe("succeeded");
    expect((await decide(approval, edit)).status).toBe(200);
    expect((await decide(approval, { ...edit, arguments: { to: "c" } })).body.code).toBe("already_decided");
    expect(sent("send")).toEqual([{ to: "b" }]);
    expect(service.model.requests[1].messages[2].tool_calls?.[0].function.arguments).toBe('{"to":"b"}');
  });

  test("shows its fixed arguments, less any secret, and lets no edit set them", async () => {
    const { run, approval } = await runTo([["file"]]);
    expect(approval.fixed_arguments.project).toBe("p1");
    expect(JSON.stringify(run)).not.toContain(FILES_TOKEN);
    expect((await decide(approval, { decision: "edit", arguments: { project: "p2" } })).status).toBe(422);
    await decide(approval);
    expect(sent("file")).toEqual([{ project: "p1", token: FILES_TOKEN }]);
  });

  test("is announced only once the calls beside it have finished", async () => {
    const slow = latch();
    service.tools.handle(() => slow.opened);
    const invocation_id = randomUUID();
    const paused = runTo([["send", { to: "a" }], ["write"]], { invocation_id });
    await service.tools.waitFor(({ path }) => path === "/write");
    expect(await as("n8n").read(invocation_id)).toMatchObject({ status: "running", approvals: [], events: [] });
    slow.open();
    expect((await paused).run.actions).toMatchObject([{ status: "pending" }, { status: "succeeded" }]);
  });

  test("does not use up the run's time while it waits", async () => {
    const { approval } = await runTo([["send", { to: "a" }]], { limits: { timeout_ms: 60_000 } });
    const { now } = Date;
    const threeDaysOn = vi.spyOn(Date, "now").mockImplementation(() => now() + 3 * 86_400_000);
    onTestFinished(() => threeDaysOn.mockRestore());
    expect((await decide(approval)).body.status).toBe("succeeded");
  });
});

describe("a rule", () => {
  test.each<[string, Call, RegExp | undefined]>([
    ["lets a call through at its bound", ["pay", { amount: 100 }], undefined],
    ["asks past its bound", ["pay", { amount: 100.5 }], /args.amount > 100 holds/],
    ["asks when a field is missing", ["pay", {}], /could not be evaluated/],
    ["asks when a field has another type", ["pay", { amount: "5" }], /could not be evaluated/],
    ["asks when a count is no number", ["refund", { amount: "5" }], /could not be evaluated/],
    ["asks when a count is negative", ["refund", { amount: -50 }], /negative/],
  ])("%s", async (_, call, reason) => {
    const { run } = await runTo([call]);
    expect(run.approvals).toMatchObject(reason ? [{ reason: expect.stringMatching(reason) }] : []);
    expect(service.tools.requests).toHaveLength(reason ? 0 : 1);
  });

  test("counts parallel calls together, and an approval does not reset the count", async () => {
    const remove = (...ids: number[]): Call => ["remove", { ids }];
    service.model.script(callsInTurn([remove(1, 2), remove(3, 4), remove(5, 6)], [remove(7)]));
    const { approvals } = await invoke();
    expect(approvals).toMatchObject([{ arguments: { ids: [5, 6] }, reason: "size(args.ids) totals 6, over 5" }]);
    expect(sent("remove")).toHaveLength(2);
    expect((await decide(approvals[0])).body.approvals).toMatchObject([{ reason: "size(args.ids) totals 7, over 5" }]);
  });

  test("gives no credit for an approved negative count", async () => {
    service.model.script(callsInTurn([["refund", { amount: -50 }]], [["refund", { amount: 11 }]]));
    const { body } = await decide((await invoke()).approvals[0]);
    expect(body.approvals).toMatchObject([{ reason: "args.amount totals 11, over 10" }]);
  });

  test("counts over a window, across runs and parallel calls", async () => {
    expect((await runTo([["grant", { amount: 4 }]])).run.status).toBe("succeeded");
    const { run } = await runTo([1, 2, 3].map((n) => ["grant", { amount: 4, n }]));
    expect(run.approvals).toHaveLength(2);
    expect(sent("grant")).toHaveLength(2);
  });

  test("can be added by the invocation, even to a read", async () => {
    const { approval } = await runTo([["lookup"]], { approval_requirements: [{ tool: "lookup" }] });
    expect([approval.reason, sent("lookup")]).toEqual(["the invocation requires approval for this tool", []]);
    expect((await decide(approval)).body).toMatchObject({ status: "succeeded", actions: [] });
    expect((await invoke({ approval_requirements: [{ tool: "nothing" }] })).status).toBe(400);
  });
});

describe("a call that is cut off", () => {
  async function inDoubt(...turns: Call[][]) {
    service.tools.handle(() => (service.tools.requests.length === 1 ? { status: 502 } : undefined));
    service.model.script(callsInTurn([["write"]], ...turns));
    const run = await invoke();
    expect(run).toMatchObject({ approvals: [{ kind: "unknown_outcome" }], actions: [{ status: "unknown" }] });
    return run.approvals[0];
  }
  const keys = () => service.tools.requests.map(({ headers }) => headers["idempotency-key"]);

  test.each([
    [{ decision: "approve" }, "succeeded", 2, '{"ok":true}'],
    [{ decision: "reject" }, "unknown", 1, "its outcome is unknown"],
    [{ decision: "resolve", value: { id: 7 } }, "succeeded", 1, '{"id":7}'],
  ])("waits if it is unsafe, and after %j is %s", async (decision, status, sends, told) => {
    const approval = await inDoubt();
    expect((await decide(approval, { decision: "edit", arguments: { a: 1 } })).status).toBe(422);
    const { body } = await decide(approval, decision);
    expect(body).toMatchObject({ output: expect.stringContaining(told), actions: [{ status }] });
    expect(keys()).toEqual(Array(sends).fill(approval.call_id));
  });

  test("is sent again once for each approval", async () => {
    const first = await inDoubt();
    service.tools.handle(() => ({ raw: (response) => void response.destroy() }));
    const [second] = (await decide(first)).body.approvals;
    expect(second).toMatchObject({ kind: "unknown_outcome", call_id: first.call_id });
    expect((await decide(first)).body.approvals).toEqual([second]);
    expect(keys()).toHaveLength(2);
  });

  test("cannot be repeated by the model without a person", async () => {
    const { body } = await decide(await inDoubt([["write"]]), { decision: "reject" });
    expect(body.approvals).toMatchObject([{ kind: "tool_call", reason: expect.stringContaining("sent before") }]);
    expect(keys()).toHaveLength(1);
  });

  test.each([
    ["upsert", 503, 3, "unknown"],
    ["write", 404, 1, "failed"],
  ])("%s answering %i is sent %i times under one key, and is %s", async (tool, status, sends, outcome) => {
    service.tools.handle(() => ({ status }));
    const { run } = await runTo([[tool]]);
    expect(run).toMatchObject({ status: "succeeded", actions: [{ status: outcome }] });
    expect(keys()).toEqual(Array(sends).fill(run.actions[0].call_id));
  });
});

describe("the other kinds", () => {
  const node = { agent_id: "notes", approval_requirements: [{ node: "publish" }] };
  const output = { approval_requirements: [{ output: true }] };
  const failed = (code: string) => ({ status: "failed", output: null, failure: { code } });

  test.each([
    ["node", { decision: "approve" }, node, { output: ["draft", "published"] }],
    ["node", { decision: "edit", value: { notes: ["mine"] } }, node, { output: ["draft", "mine", "published"] }],
    ["node", { decision: "reject" }, node, failed("node_rejected")],
    ["output", { decision: "approve" }, output, { output: "ok" }],
    ["output", { decision: "edit", value: "better" }, output, { output: "better" }],
    ["output", { decision: "reject" }, output, failed("output_rejected")],
    ["input", { decision: "reject" }, { agent_id: "notes", input: "ask" }, { status: "cancelled" }],
  ])("%s, %j", async (kind, decision, fields, ending) => {
    const run = await invoke(fields);
    expect(run).toMatchObject({ status: "awaiting_approval", output: null, approvals: [{ kind }] });
    const unfit = kind === "input" ? { decision: "approve" } : { decision: "resolve", value: 1 };
    expect((await decide(run.approvals[0], unfit)).status).toBe(422);
    const ended = await decide(run.approvals[0], decision);
    expect(ended).toMatchObject({ status: 200, body: ending });
    expect((await decide(run.approvals[0], decision)).body).toEqual(ended.body);
    expect(service.model.requests).toHaveLength(kind === "output" ? 1 : 0);
  });

  test("each answer reaches the interrupt that asked for it, false and null too", async () => {
    const [first] = (await invoke({ agent_id: "notes", input: "ask" })).approvals;
    const [second] = (await decide(first, { decision: "resolve", value: false })).body.approvals;
    expect([first.value, second.value]).toEqual(["first?", "second?"]);
    expect((await decide(second, { decision: "resolve", value: null })).body.output).toEqual([
      false,
      null,
      "published",
    ]);
  });

  test("an edit must fit the graph's state, or the output's schema", async () => {
    const [ofNode] = (await invoke(node)).approvals;
    for (const value of [5, { nothing: 1 }])
      expect((await decide(ofNode, { decision: "edit", value })).status).toBe(422);
    service.model.script(() => '{"to":"a"}');
    const [ofOutput] = (await invoke({ ...output, agent_id: "typed" })).approvals;
    expect((await decide(ofOutput, { decision: "edit", value: { to: 5 } })).status).toBe(422);
    const asText = { decision: "edit", value: '{"to":"b"}' };
    expect((await decide(ofOutput, asText)).body.output).toEqual({ to: "b" });
    expect((await decide(ofOutput, asText)).status).toBe(200);
  });
});

describe("a bad decision", () => {
  test("changes nothing and says why", async () => {
    const { run, approval } = await runTo([["send", { to: "a" }]]);
    const malformed = ["null", "{}", '""', "false", '"false"', "", "[]", '{"decision":', { decision: true }];
    for (const body of [...malformed, { decision: "approve", arguments: { to: "b" } }, { decision: "resolve" }]) {
      expect((await decide(approval, body)).body.code, JSON.stringify(body)).toBe("invalid_request");
    }
    for (const approval_id of [randomUUID(), randomUUID().replaceAll("-", ""), "__proto__"]) {
      expect((await decide({ approval_id })).status).toBe(404);
    }
    for (const method of ["GET", "HEAD"]) {
      const headers = { authorization: `Bearer ${keyOf("gateway")}` };
      const response = await fetch(`${service.api.url}${pathOf(approval)}/decision?decision=approve`, {
        method,
        headers,
      });
      expect(response.status).toBeOneOf([404, 405]);
    }
    expect((await service.api.decide(approval)).status).toBe(401);
    expect((await as("caller").decide(approval)).status).toBe(403);
    expect((await as("stranger").decide(approval)).status).toBe(404);
    expect((await as("n8n").decide(approval)).body).toMatchObject({
      status: 403,
      detail: expect.stringMatching(/started/),
    });
    expect((await decide(approval, { decision: "approve", digest: "sha256:0" })).body.code).toBe("digest_mismatch");
    expect(await as("n8n").read(run)).toEqual(run);

    const { body } = await decide(approval, { decision: "reject", reviewer: "r-7" });
    expect((await decide(approval)).body).toMatchObject({
      code: "already_decided",
      detail: expect.stringMatching(/r-7/),
    });
    expect(await as("n8n").read(run)).toEqual(body);
    expect(service.tools.requests).toEqual([]);
  });

  test("comes too late after expiry, which is a rejection", async () => {
    const { run, approval } = await runTo([["send", { to: "a" }]], { agent_id: "hasty" });
    expect((await decide(approval)).body.code).toBe("approval_closed");
    await eventually(async () => expect((await as("n8n").read(run)).output).toContain("nobody approved it in time"));
    expect((await as("gateway").get(pathOf(approval))).body.status).toBe("expired");
    expect(service.tools.requests).toEqual([]);

    const held = await invoke({ agent_id: "hasty", input: "x", approval_requirements: [{ node: "model" }] });
    await eventually(async () => expect((await as("n8n").read(held)).failure?.code).toBe("node_rejected"));
  });

  test("comes too late after cancellation", async () => {
    const { run, approval } = await runTo([["send", { to: "a" }]]);
    const { body } = await as("n8n").cancel(run);
    expect(body).toMatchObject({
      status: "cancelled",
      approvals: [],
      actions: [{ status: "failed", reason: "The run was cancelled before this call was sent." }],
    });
    expect((await decide(approval)).body.code).toBe("approval_closed");
    expect((await as("n8n").cancel(run)).body).toEqual(body);
  });
});

test("NUL, half an emoji and reserved names are kept as they are across a pause", async () => {
  const odd = "a\u0000b\ud83d";
  service.tools.handle(() => ({ body: { odd } }));
  service.model.script(({ turn }) => {
    const calls = [{ name: "send", arguments: `{"to":${JSON.stringify(odd)},"__proto__":{"polluted":1}}` }];
    return turn === 0 ? { content: odd, calls } : odd;
  });
  const run = await invoke({ input: odd, metadata: { odd, constructor: 1 }, thread_id: "__proto__" });
  const { body } = await decide(run.approvals[0], { decision: "approve", comment: odd });
  expect(body).toMatchObject({ status: "succeeded", metadata: { odd }, output: expect.stringContaining("a\u0000b") });
  expect(body.events.at(-1).data.comment).toBe(odd);
  expect(sent("send")[0].to).toBe(odd);
  expect(await as("n8n").read(run, "/audit")).toMatchObject({ valid: true });
  expect({}).not.toHaveProperty("polluted");
});
