import { randomUUID } from "node:crypto";
import { request } from "undici";
import { describe, expect, test } from "vitest";
import { parse } from "yaml";
import { ASYNC, invocation } from "../support/api.ts";
import { callsInTurn, httpTool, iterativeAgent, shareDeployment } from "../support/deployment.ts";
import { holdModel } from "../support/held-model.ts";

const ROLES = ["invoker", "approver", "auditor", "admin"];
const RECORDS = [
  "",
  "/events",
  "/checkpoints",
  "/tool-calls",
  "/model-calls",
  "/deliveries",
  "/audit",
  "/audit/export",
];
const secretOf = (name: string) => `test-secret-of-${name}`;
const registry = {
  tools: { pay: httpTool("pay", { approval: "always" }) },
  agents: { agent: iterativeAgent(["pay"]) },
};

describe("with keys", () => {
  const keys = [
    ...ROLES.map((role) => ({ name: role, roles: [role] })),
    { name: "stranger", roles: ROLES, tenant: "other" },
    { name: "rationed", roles: ["invoker"], rate_limit_per_minute: 2 },
  ];
  const service = shareDeployment({
    registry,
    env: {
      API_KEYS: JSON.stringify(keys.map((key) => ({ ...key, secret: secretOf(key.name) }))),
      MAX_CONCURRENT_RUNS: "1",
      MAX_QUEUED_RUNS: "1",
    },
  });
  const as = (name: string) => service.api.withKey(secretOf(name));

  async function pausedRun() {
    service.model.script(callsInTurn([["pay"]]));
    return (await as("invoker").invoke({ active_tool_set: ["pay"] })).body;
  }

  test.each(["", "Bearer", "Bearer wrong-secret-wrong", `Basic ${secretOf("invoker")}`, secretOf("invoker")])(
    "Authorization: %j is a 401 that does not repeat it",
    async (authorization) => {
      const { status, headers, body } = await service.api.invoke({}, { authorization });
      expect([status, body.code, headers.get("www-authenticate")]).toEqual([401, "unauthenticated", "Bearer"]);
      expect(JSON.stringify(body)).not.toContain("secret-");
      expect(service.model.requests).toEqual([]);
    },
  );

  test("only the health checks, public keys and callbacks need no key", async () => {
    const { paths } = parse((await as("admin").get("/openapi.yaml")).body);
    const open: string[] = [];
    for (const [path, operations] of Object.entries<object>(paths)) {
      for (const method of Object.keys(operations)) {
        const { status } = await service.api.send(method.toUpperCase(), path.replace(/\{\w+\}/g, "x"));
        if (status !== 401) open.push(path);
      }
    }
    // A callback's address is its own credential.
    expect(open).toEqual(["/v1/callbacks/{token}", "/healthz", "/readyz", "/.well-known/jwks.json"]);
  });

  test.each([
    ["POST", "/v1/invocations", ["invoker"]],
    ["GET", "/v1/invocations", ["invoker", "auditor"]],
    ["GET", "/v1/invocations/x", ["invoker", "approver", "auditor"]],
    ["POST", "/v1/invocations/x/cancel", ["invoker", "admin"]],
    ["GET", "/v1/approvals", ["approver", "auditor"]],
    ["GET", "/v1/approvals/x", ["invoker", "approver", "auditor"]],
    ["POST", "/v1/approvals/x/decision", ["approver"]],
    ["DELETE", "/v1/invocations/x", ["admin"]],
    ["DELETE", "/v1/threads/x", ["admin"]],
    ["DELETE", "/v1/subjects/x", ["admin"]],
    ["GET", "/v1/agents", ROLES],
    ["GET", "/metrics", ROLES],
  ])("%s %s is for %j", async (method, path, allowed) => {
    const replies = await Promise.all(ROLES.map((role) => as(role).send(method, path)));
    expect(ROLES.filter((_role, index) => replies[index]?.status !== 403)).toEqual(allowed);
  });

  test("an approver reads only the runs that have asked for approval", async () => {
    const { body: plain } = await as("invoker").invoke();
    const paused = await pausedRun();
    for (const rest of RECORDS) {
      expect((await as("approver").read(plain, rest)).code).toBe("forbidden");
      expect(await as("approver").read(paused, rest)).toEqual(await as("auditor").read(paused, rest));
    }
  });

  test("another tenant's run, approval and thread do not exist", async () => {
    const thread_id = randomUUID();
    await as("invoker").invoke({ thread_id, input: "ours" });
    const ours = await pausedRun();
    const stranger = as("stranger");
    expect((await stranger.get("/v1/whoami")).body).toEqual({ key: "stranger", tenant: "other", roles: ROLES });
    for (const rest of RECORDS) expect((await stranger.read(ours, rest)).code).toBe("not_found");
    const [{ checkpoint_id }] = (await as("invoker").read(ours, "/checkpoints")).items;
    const refused = [
      await stranger.cancel(ours),
      await stranger.decide(ours.approvals[0]),
      await stranger.get(`/v1/approvals/${ours.approvals[0].approval_id}`),
      await stranger.send("DELETE", `/v1/invocations/${ours.invocation_id}`),
      await stranger.invoke({ from: { invocation_id: ours.invocation_id, checkpoint_id } }),
    ];
    expect(refused.map(({ status }) => status)).toEqual([404, 404, 404, 404, 404]);
    for (const list of ["/v1/invocations", "/v1/approvals"]) expect((await stranger.get(list)).body.items).toEqual([]);

    service.model.script(({ messages }) => `${messages.length} messages`);
    const theirs = await stranger.invoke({ invocation_id: ours.invocation_id, thread_id, input: "theirs" });
    expect(theirs.body.output).toBe("2 messages");
    expect(await as("invoker").read(ours)).toEqual(ours);
  });

  test("the rate limit counts reads and new invocations, and no repeat or cancellation", async () => {
    const api = as("rationed");
    const first = invocation();
    for (let sent = 0; sent < 3; sent++) expect((await api.invoke(first)).status).toBe(200);
    expect((await api.get("/v1/agents")).status).toBe(200);

    for (const { status, headers, body } of [await api.invoke(), await api.get("/v1/agents")]) {
      expect([status, body.code]).toEqual([429, "rate_limited"]);
      expect(Number(headers.get("retry-after"))).toBeGreaterThan(0);
    }
    expect((await api.invoke(first)).status).toBe(200);
    expect((await api.cancel(first)).status).toBe(200);
    expect((await as("invoker").invoke()).status).toBe(200);
  });

  test("a full queue turns away new runs but no repeat, and shows in the gauges", async () => {
    const api = as("invoker");
    const model = holdModel(service.model);
    const [running, queued, late] = [invocation(), invocation(), invocation()];
    await api.invoke(running, ASYNC);
    await model.asked;
    expect((await api.invoke(queued, ASYNC)).body.status).toBe("queued");
    const full = await api.invoke(late, ASYNC);
    expect([full.status, full.body.code, full.headers.get("retry-after")]).toEqual([429, "queue_full", "5"]);
    expect((await api.invoke(queued, ASYNC)).status).toBe(202);
    expect((await api.get("/metrics")).body).toMatch(/^synedrix_runs_active 1$.*^synedrix_runs_queued 1$/ms);

    model.answer("ok");
    expect((await api.rested(queued)).status).toBe("succeeded");
    expect((await api.read(late)).code).toBe("not_found");
  });

  test("no key reaches the log", () => {
    expect(service.api.lines.join("")).toContain("invocation.ended");
    expect(service.api.lines.join("")).not.toContain("test-secret-of-");
  });
});

describe("with no keys", () => {
  const service = shareDeployment({ registry });

  // `fetch` does not let a caller set Host.
  test.each<[Record<string, string>, number]>([
    [{ host: "localhost:8765" }, 200],
    [{ host: "[::1]:8765", origin: "http://[::1]:8765" }, 200],
    [{ host: "rebound.example:8765" }, 403],
    [{ host: "127.0.0.1.example" }, 403],
    [{ origin: "https://page.example" }, 403],
    [{ origin: "http://127.0.0.1:1" }, 403],
    [{ origin: "null" }, 403],
  ])("an invocation with the headers %j is a %i", async (headers, status) => {
    const body = JSON.stringify(invocation());
    const reply = await request(`${service.api.url}/v1/invocations`, { method: "POST", headers, body });
    await reply.body.dump();
    expect(reply.statusCode).toBe(status);
    expect(service.model.requests).toHaveLength(status === 200 ? 1 : 0);
  });
});
