import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { callsInTurn, deploy, httpTool, iterativeAgent, shareDeployment } from "../support/deployment.ts";
import { hasPostgres } from "../support/postgres.ts";

const secretOf = (name: string) => `${name}-0123456789abcdef0123456789abcdef`;
const key = (name: string, more: object = {}) => ({ name, secret: secretOf(name), roles: ["approver"], ...more });
const FINANCE = ["fay", "finn", "fred", "flo"];

const ASKING = `import { createAgent, humanInTheLoopMiddleware } from "langchain";
export default ({ model, tools }) =>
  createAgent({ model, tools, middleware: [humanInTheLoopMiddleware({ interruptOn: { send: true } })] });`;

const blueprint = (escalateMs = 3_600_000) => ({
  registry: {
    tools: {
      refund: httpTool("refund", {
        rules: [
          { when: "args.amount > 50 && args.amount <= 1000", ask: "leads" },
          { when: "args.amount > 1000", ask: "finance" },
          { when: "args.amount == 2000", ask: "leads" },
          { when: "args.amount == 2000", ask: "anyone" },
        ],
      }),
      wire: httpTool("wire", { rules: ["managers", "anyone"].map((ask) => ({ when: "true", ask })) }),
      send: httpTool("send"),
      pay: httpTool("pay", { approval: "always" }),
    },
    approvers: {
      leads: { group: "support-leads", escalate: { after_ms: escalateMs, to: "managers" } },
      finance: { group: "finance", quorum: 2 },
      managers: { group: "managers" },
    },
    agents: {
      agent: iterativeAgent(["refund", "pay", "wire"]),
      asking: iterativeAgent(["send"], { graph: "./asking.mjs", escalation_path: "finance" }),
      routed: iterativeAgent(["pay"], { escalation_path: "finance" }),
    },
  },
  files: { "asking.mjs": ASKING },
  env: ({ TOOL_URL }) => ({
    HITL_GATEWAY_URL: `${TOOL_URL}/gateway`,
    API_KEYS: JSON.stringify([
      key("n8n", { roles: ["invoker", "auditor"] }),
      key("gateway", { gateway: true }),
      ...FINANCE.map((name) => key(name, { groups: ["Finance"] })),
      key("lee", { groups: ["support-leads"] }),
      key("both", { groups: ["finance", "support-leads"] }),
      key("max", { groups: ["managers"] }),
      key("otto"),
    ]),
  }),
});

const refundOf = async (deployment, api, amount: number, more = {}) => {
  deployment.model.script(callsInTurn([["refund", { amount }]]));
  return (await api.withKey(secretOf("n8n")).invoke({ active_tool_set: ["refund"], ...more })).body;
};
const edit = (amount: number, more = {}) => ({ decision: "edit", arguments: { amount }, ...more });

describe("on one replica", () => {
  const service = shareDeployment(blueprint());
  const as = (name: string) => service.api.withKey(secretOf(name));
  const ask = async (amount: number, more = {}) => (await refundOf(service, service.api, amount, more)).approvals[0];
  const paid = () => service.tools.at("/refund").map(({ body }) => body.amount);
  const statuses = async (approval, ...names: string[]) => {
    const seen = [];
    for (const name of names) seen.push((await as(name).decide(approval)).status);
    return seen;
  };

  test("a quorum takes different people who fit, and never the requester", async () => {
    const approval = await ask(4000, { requested_by: "FRED", subject_id: "s", metadata: { ticket: 7 } });
    expect(approval).toMatchObject({ requested_by: "FRED", subject_id: "s", metadata: { ticket: 7 }, votes: [] });
    expect(approval.needs).toEqual([{ approvers: "finance", group: "finance", quorum: 2 }]);
    expect(await statuses(approval, "fred", "otto", "fay", "fay")).toEqual([403, 403, 202, 202]);
    expect(paid()).toEqual([]);
    expect(await statuses(approval, "finn", "fay", "otto")).toEqual([200, 200, 409]);
    expect(paid()).toEqual([4000]);
    const { items } = (await as("n8n").get("/v1/actions?subject_id=s")).body;
    expect(items).toMatchObject([{ status: "succeeded", approved_by: ["fay", "finn"] }]);
    const voted = await service.tools.waitFor(({ body }) => body.type === "approval.voted");
    expect(voted.body.data).toMatchObject({ status: "pending", votes: [{ person: "fay", decision: "approve" }] });
  });

  test("one person counts for one need, and is moved to where they are needed", async () => {
    const approval = await ask(2000);
    expect(approval.needs.map(({ approvers }) => approvers)).toEqual(["finance", "leads", "anyone"]);
    expect(await statuses(approval, "both", "fay", "finn")).toEqual([202, 202, 200]);
  });

  test("one rejection by someone who fits closes it", async () => {
    const approval = await ask(4000);
    await as("fay").decide(approval);
    expect((await as("otto").decide(approval, { decision: "reject" })).status).toBe(403);
    const { body } = await as("finn").decide(approval, { decision: "reject" });
    expect([body.actions[0].status, paid()]).toEqual(["rejected", []]);
  });

  test("an edit takes on the needs of its arguments, and later votes must name it", async () => {
    const approval = await ask(60);
    const [edited] = (await as("lee").decide(approval, edit(4999, { digest: approval.digest }))).body.approvals;
    expect(edited).toMatchObject({
      arguments: { amount: 4999 },
      edited_from: { amount: 60 },
      votes: [{ person: "lee" }],
    });
    expect(edited.needs.map(({ approvers }) => approvers)).toEqual(["leads", "finance"]);
    for (const digest of [undefined, approval.digest]) {
      expect((await as("fay").decide(approval, { decision: "approve", digest })).body.code).toBe("digest_mismatch");
    }
    const vote = { decision: "approve", digest: edited.digest };
    await as("fay").decide(approval, vote);
    const again = await as("lee").decide(approval, edit(4999, { digest: approval.digest }));
    expect([again.status, again.body.approvals[0].votes.length, paid()]).toEqual([202, 2, []]);
    expect((await as("finn").decide(approval, vote)).body.status).toBe("succeeded");
    expect(paid()).toEqual([4999]);
  });

  test("an edit drops the votes before it, and keeps the needs", async () => {
    const approval = await ask(4000);
    await as("fay").decide(approval);
    const [edited] = (await as("finn").decide(approval, edit(10))).body.approvals;
    expect([edited.votes.map(({ person }) => person), paid()]).toEqual([["finn"], []]);
  });

  test("an edit that another has replaced is not answered as if it had been sent", async () => {
    service.model.script(callsInTurn([["wire", { amount: 1 }]]));
    const [approval] = (await as("n8n").invoke({ active_tool_set: ["wire"] })).body.approvals;
    const [{ digest }] = (await as("otto").decide(approval, edit(2))).body.approvals;
    await as("max").decide(approval, edit(3, { digest }));
    expect((await as("max").decide(approval, edit(2, { digest }))).body.code).toBe("already_decided");
    expect(service.tools.at("/wire").map(({ body }) => body)).toEqual([{ amount: 3 }]);
  });

  test("an edit of a call that LangChain's middleware asks about takes a quorum, and can be repeated", async () => {
    service.model.script(callsInTurn([["send", { amount: 1 }]]));
    const [approval] = (await as("n8n").invoke({ agent_id: "asking", active_tool_set: ["send"] })).body.approvals;
    const decision = edit(2, { digest: approval.digest });
    const [{ digest }] = (await as("fay").decide(approval, decision)).body.approvals;
    expect((await as("fay").decide(approval, decision)).status).toBe(202);
    await as("finn").decide(approval, { decision: "approve", digest });
    expect(service.tools.at("/send").map(({ body }) => body)).toEqual([{ amount: 2 }]);
  });

  test("with a plain key and a plain gate, one decision closes it and its reviewer is a label", async () => {
    service.model.script(callsInTurn([["pay"]]));
    const [approval] = (await as("n8n").invoke({ active_tool_set: ["pay"] })).body.approvals;
    const { status, body } = await as("otto").decide(approval, { decision: "approve", reviewer: "n8n" });
    expect([status, body.events.map(({ type }) => type)]).toEqual([200, ["approval.requested", "approval.closed"]]);
    expect(body.events[1].data).toMatchObject({ status: "approved", decided_by: "otto", reviewer: "n8n" });
    expect([await statuses(approval, "fay"), service.tools.at("/pay").length]).toEqual([[200], 1]);
  });

  test("only a gateway speaks for others, and it must say for whom", async () => {
    const approval = await ask(4000, { requested_by: "ann@example.com" });
    const vote = (name: string, reviewer?: string) =>
      as(name).decide(approval, { decision: "approve", reviewer, reviewer_groups: "finance, other" });
    expect((await vote("otto", "bo")).status).toBe(403);
    expect((await vote("gateway")).body).toMatchObject({ status: 422, errors: [{ path: "reviewer" }] });
    const seen = [];
    for (const reviewer of ["Ann@Example.com", "n8n", "bo", "BO", "cy"])
      seen.push((await vote("gateway", reviewer)).status);
    expect(seen).toEqual([403, 403, 202, 202, 200]);
  });

  test("sending again after an unknown outcome has the needs that the call had", async () => {
    service.tools.handle(({ path }) => (path === "/refund" ? { status: 500 } : undefined));
    const approval = await ask(60);
    const [again] = (await as("lee").decide(approval)).body.approvals;
    expect(again).toMatchObject({ kind: "unknown_outcome", needs: [{ approvers: "leads" }] });
    expect([await statuses(again, "otto"), paid()]).toEqual([[403], [60]]);
  });

  test("sending an edited call again has the needs that the edit added", async () => {
    service.tools.handle(({ path }) => (path === "/refund" ? { status: 500 } : undefined));
    const approval = await ask(60);
    const [{ digest }] = (await as("lee").decide(approval, edit(4999))).body.approvals;
    await as("fay").decide(approval, { decision: "approve", digest });
    const [again] = (await as("finn").decide(approval, { decision: "approve", digest })).body.approvals;
    expect(again).toMatchObject({
      arguments: { amount: 4999 },
      needs: [{ approvers: "leads" }, { approvers: "finance" }],
    });
  });

  test.each([
    ["agent", "anyone"],
    ["routed", "finance"],
  ])("an approval of %s that no rule gave needs to is for %s", async (agent_id, approvers) => {
    service.model.script(callsInTurn([["pay"]]));
    const { body } = await as("n8n").invoke({ agent_id, active_tool_set: ["pay"] });
    expect(body.approvals).toMatchObject([{ needs: [{ approvers }] }]);
  });

  test("a fork keeps its requester, whoever else it names", async () => {
    const original = await refundOf(service, service.api, 4000, { requested_by: "fay" });
    const [{ checkpoint_id }] = (await as("n8n").read(original, "/checkpoints")).items;
    const from = { invocation_id: original.invocation_id, checkpoint_id };
    const approval = await ask(4000, { from, requested_by: "finn" });
    expect([approval.requested_by, await statuses(approval, "fay", "finn", "flo")]).toEqual(["fay", [403, 403, 202]]);
  });

  test("mine lists and counts what waits for the caller", async () => {
    const from = new Date().toISOString();
    const [large, own, small] = [await ask(4000), await ask(4000, { requested_by: "fay" }), await ask(60)];
    const mine = async (name: string) => {
      const { items, total } = (await as(name).get(`/v1/approvals?status=pending&mine=true&order=oldest&from=${from}`))
        .body;
      expect(total).toBe(items.length);
      return items.map(({ approval_id }) => approval_id);
    };
    await as("finn").decide(large);
    expect(await Promise.all(["fay", "finn", "lee", "otto"].map(mine))).toEqual([
      [large.approval_id],
      [own.approval_id],
      [small.approval_id],
      [],
    ]);
    if (!hasPostgres) return;
    const [row] = await service.database.query("select string_agg(a::text, ' ') as text from synedrix.approvals a");
    expect(row.text).not.toMatch(/\b(fay|finn)\b/i);
  });
});

test.runIf(hasPostgres)(
  "an unanswered approval escalates once, across a restart, and the gateway hears of it",
  async () => {
    const deployment = await deploy(blueprint(4000));
    const first = await deployment.start();
    const run = await refundOf(deployment, first, 60);
    const [approval] = run.approvals;
    expect(approval.escalations).toMatchObject([{ approvers: "leads", to: { group: "managers" }, escalated: false }]);
    await first.stop();
    const [second] = await Promise.all([deployment.start(), deployment.start()]);
    const heard = await deployment.tools.waitFor(({ body }) => body.type === "approval.escalated");
    expect(Date.parse(heard.body.timestamp)).toBeGreaterThanOrEqual(Date.parse(approval.requested_at) + 4000);
    const { body } = await second.withKey(secretOf("max")).decide(approval);
    expect([body.status, body.events.filter(({ type }) => type === "approval.escalated").length]).toEqual([
      "succeeded",
      1,
    ]);
  },
);

test.runIf(hasPostgres)(
  "votes and edits that race on two replicas grant only what a quorum of different people saw",
  async () => {
    const deployment = await deploy(blueprint());
    const replicas = await Promise.all([deployment.start(), deployment.start()]);
    const move = fc.record({
      name: fc.constantFrom(...FINANCE, "otto"),
      amount: fc.option(fc.constantFrom(1500, 3000, 5000), { freq: 2, nil: undefined }),
      carriesDigest: fc.constantFrom(true, true, true, false),
      after: fc.nat(19),
    });
    let granted = 0;
    const property = fc.asyncProperty(fc.array(move, { minLength: 20, maxLength: 20 }), async (moves) => {
      deployment.tools.requests.length = 0;
      const run = await refundOf(deployment, replicas[0], 4000, { requested_by: "flo" });
      const [{ approval_id }] = run.approvals;
      const backers = new Map();
      const played = [];
      const play = async ({ name, amount, carriesDigest, after }, index: number) => {
        // Some moves follow an earlier one, so that they can have seen its edit.
        await played[after];
        const api = replicas[index % 2].withKey(secretOf(name));
        const seen = (await api.get(`/v1/approvals/${approval_id}`)).body;
        const digest = carriesDigest ? seen.digest : undefined;
        const { status } = await api.decide(seen, amount ? edit(amount, { digest }) : { decision: "approve", digest });
        const backed = amount ?? seen.arguments.amount;
        if (status < 300 && seen.status === "pending")
          backers.set(backed, new Set([...(backers.get(backed) ?? []), name]));
      };
      for (const [index, one] of moves.entries()) played.push(play(one, index));
      await Promise.all(played);
      const reader = replicas[0].withKey(secretOf("n8n"));
      const { status } = await reader.rested(run);
      const sent = deployment.tools.at("/refund").map(({ body }) => body.amount);
      expect(sent).toHaveLength(status === "succeeded" ? 1 : 0);
      if (sent.length === 0) return;
      granted += 1;
      const voters = (await reader.get(`/v1/approvals/${approval_id}`)).body.votes.map(({ person }) => person);
      expect(new Set(voters).size).toBe(2);
      expect([...backers.get(sent[0])]).toEqual(expect.arrayContaining(voters));
      expect(voters.filter((name) => name === "flo" || name === "otto")).toEqual([]);
    });
    await fc.assert(property, { seed: 14, numRuns: 10, endOnFailure: true });
    expect(granted).toBeGreaterThan(2);
  },
  120_000,
);
