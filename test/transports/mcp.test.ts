import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { describe, expect, onTestFinished, test } from "vitest";
import type { Envelope } from "../../src/contract/envelope.ts";
import { invocation } from "../support/api.ts";
import { bearer, GATED_AGENT, holdModel, KEYS } from "../support/callers.ts";
import { callsInTurn, iterativeAgent, shareDeployment } from "../support/deployment.ts";

const service = shareDeployment(GATED_AGENT);
const ERAS = ["2025-11-25", "2026-07-28"];
const traceparent = (traceId: string) => `00-${traceId}-00f067aa0ba902b7-01`;

function argumentsOf(fields: Record<string, unknown> = {}) {
  const { agent_id: _, ...rest } = invocation(fields);
  return rest;
}

async function connect(era: string, key = KEYS.invoker, headers: Record<string, string> = {}) {
  const client = new Client(
    { name: "test", version: "1" },
    era === ERAS[1] ? { versionNegotiation: { mode: "auto" } } : {},
  );
  const requestInit = { headers: { ...bearer(key), ...headers } };
  await client.connect(new StreamableHTTPClientTransport(new URL("/mcp", service.api.url), { requestInit }));
  onTestFinished(() => client.close());
  async function call(fields: Record<string, unknown>, _meta?: Record<string, string>) {
    const {
      isError = false,
      structuredContent,
      content,
    } = await client.callTool({ name: "agent", arguments: fields, _meta });
    const texts = content.map((block) => (block.type === "text" ? block.text : ""));
    return { isError, envelope: structuredContent as Envelope, texts };
  }
  return { client, call };
}

function post(body: unknown, headers: Record<string, string> = {}, signal?: AbortSignal) {
  const usual = { "content-type": "application/json", accept: "application/json, text/event-stream" };
  return fetch(`${service.api.url}/mcp`, {
    method: "POST",
    headers: { ...usual, ...bearer(KEYS.invoker), ...headers },
    body: typeof body === "string" ? body : JSON.stringify(body),
    signal,
  });
}

describe.each(ERAS)("the official client, speaking %s", (era) => {
  test("completes a run that pauses for approval", async () => {
    service.model.script(callsInTurn([["pay", { amount: 5 }]]));
    const { client, call } = await connect(era);
    expect(client.getNegotiatedProtocolVersion()).toBe(era);
    // Having listed it, the client checks each result against the tool's output schema.
    const [tool] = (await client.listTools()).tools;
    expect(tool).toMatchObject({ name: "agent", description: "Pays bills.", outputSchema: { type: "object" } });
    expect(tool.inputSchema.required).toEqual(Object.keys(argumentsOf()));

    const fields = argumentsOf({ active_tool_set: ["pay"] });
    const paused = await call(fields);
    expect(paused).toMatchObject({ isError: false, envelope: { status: "awaiting_approval" } });
    expect((await call(fields)).envelope).toEqual(paused.envelope);
    expect(service.tools.requests).toEqual([]);

    const decided = await service.api.withKey(KEYS.approver).decide(paused.envelope.approvals[0]);
    const ended = await call(fields);
    expect(ended.envelope).toMatchObject({ status: "succeeded", actions: [{ tool: "pay", status: "succeeded" }] });
    expect(ended.envelope).toEqual(decided.body);
    expect(ended.texts.map((text) => JSON.parse(text))).toEqual([decided.body]);
    expect(service.tools.requests).toMatchObject([{ body: { amount: 5 } }]);
  });

  test("joins a run that HTTP started, in whatever form the request is written", async () => {
    const input = JSON.parse('{"__proto__": {"a": "\\u0000\\ud800"}}');
    const fields = argumentsOf({
      active_tool_set: ["send", "pay"],
      causation_id: null,
      limits: { max_steps: 3 },
      input,
    });
    const { body } = await service.api.withKey(KEYS.invoker).invoke(fields);
    const { call } = await connect(era);
    const lenient = { active_tool_set: "pay, send", causation_id: "", deployment_mode: 1, limits: '{"max_steps":"3"}' };
    expect((await call({ ...fields, ...lenient, thread_id: "" })).envelope).toEqual(body);
    expect((await call({ ...fields, input: "Another." })).texts[0]).toMatch(/^invocation_conflict: /);
    expect(service.model.requests).toHaveLength(1);
  });

  test("gets a refusal as an error that names the cause", async () => {
    const { client, call } = await connect(era);
    const refused = await call(argumentsOf({ deployment_mode: "lunar" }));
    expect(refused).toMatchObject({ isError: true, envelope: undefined });
    expect(refused.texts[0]).toMatch(/^invalid_request: deployment_mode/);
    expect(JSON.parse(refused.texts[1])).toMatchObject({ status: 400, errors: [{ path: "deployment_mode" }] });
    expect((await call({ ...argumentsOf(), agent_id: "other" })).texts[0]).toMatch(/^invalid_request: agent_id/);
    await expect(client.callTool({ name: "nobody" })).rejects.toMatchObject({ code: -32602 });
    await expect(client.listTools({ cursor: "2" })).rejects.toMatchObject({ code: -32602 });
    expect(service.model.requests).toEqual([]);
  });

  test("continues the trace in _meta, or else the one in the header", async () => {
    const [inHeader, inMeta] = ["a".repeat(32), "b".repeat(32)];
    const { call } = await connect(era, KEYS.invoker, { traceparent: traceparent(inHeader) });
    expect((await call(argumentsOf())).envelope.trace_id).toBe(inHeader);
    expect((await call(argumentsOf(), { traceparent: traceparent(inMeta) })).envelope.trace_id).toBe(inMeta);
  });
});

test("a failed run is an error whose first text says what was done, and it keeps its envelope", async () => {
  service.model.script(callsInTurn([["send"]]));
  const { call } = await connect(ERAS[0]);
  const fields = argumentsOf({ invocation_id: "a/b", active_tool_set: ["send"], limits: { max_steps: 1 } });
  const { isError, envelope, texts } = await call(fields);
  expect({ isError, envelope }).toMatchObject({ isError: true, envelope: { status: "failed" } });
  expect(texts[0]).toMatch(
    /^limit_exceeded: .* Actions: send succeeded \(1\)\. Envelope: GET \/v1\/invocations\/a%2Fb$/,
  );
  expect(JSON.parse(texts[1])).toEqual(envelope);
});

test("a run that outlasts the wait is a normal result, and a cancelled one is an error", async () => {
  const held = holdModel(service);
  const { call } = await connect(ERAS[0], KEYS.invoker, { prefer: "wait=0" });
  const fields = argumentsOf();
  expect(await call(fields)).toMatchObject({ isError: false, envelope: { status: "running" } });
  await held.asked;
  await service.api.withKey(KEYS.invoker).cancel(fields);
  held.release();
  const { texts, ...cancelled } = await call(fields);
  expect(cancelled).toMatchObject({ isError: true, envelope: { status: "cancelled" } });
  expect(texts[0]).toMatch(/^cancelled: /);
});

test("a hang-up does not stop the run", async () => {
  const held = holdModel(service);
  const fields = argumentsOf();
  const hangUp = new AbortController();
  const message = { jsonrpc: "2.0", id: 1, method: "tools/call", params: { name: "agent", arguments: fields } };
  const answer = post(message, {}, hangUp.signal).then((response) => response.text());
  await held.asked;
  hangUp.abort();
  await expect(answer).rejects.toThrow(/abort/);
  const api = service.api.withKey(KEYS.invoker);
  expect((await api.read(fields)).status).toBe("running");
  held.release();
  expect(await api.rested(fields)).toMatchObject({ status: "succeeded", output: "late" });
});

test("keys, roles, tenants and the rate limit are those of HTTP", async () => {
  const unknown = await post({ jsonrpc: "2.0", id: 1, method: "ping" }, bearer("wrong"));
  expect([unknown.status, unknown.headers.get("www-authenticate")]).toEqual([401, "Bearer"]);
  const callAs = async (key: string, fields: Record<string, unknown>) => (await connect(ERAS[1], key)).call(fields);
  expect((await callAs(KEYS.approver, argumentsOf())).texts[0]).toMatch(/^forbidden: .*invoker/);

  const fields = argumentsOf();
  const ours = await callAs(KEYS.limited, fields);
  const theirs = await callAs(KEYS.stranger, { ...fields, input: "Another." });
  expect(theirs.envelope.status).toBe("succeeded");
  expect((await callAs(KEYS.limited, fields)).envelope).toEqual(ours.envelope);
  expect((await callAs(KEYS.limited, argumentsOf())).texts[0]).toMatch(/^rate_limited: .* Try again in \d+ s\.$/);
  const { client } = await connect(ERAS[1], KEYS.limited);
  await expect(client.listTools()).rejects.toMatchObject({ code: -32000, data: { code: "rate_limited" } });
});

test("a foreign Origin is refused, even with a key", async () => {
  const ping = { jsonrpc: "2.0", id: 1, method: "ping" };
  expect((await post(ping, { origin: "https://elsewhere.example" })).status).toBe(403);
  expect((await post(ping, { origin: "null" })).status).toBe(403);
  const own = await post(ping, { origin: service.api.url });
  expect([own.status, own.headers.get("x-content-type-options")]).toEqual([200, "nosniff"]);
});

test.each([
  ["broken JSON", '{"jsonrpc":', -32700],
  ["no body", "", -32700],
  ["no JSON-RPC", { hello: 1 }, -32600],
  ["an unknown method", { jsonrpc: "2.0", id: 1, method: "tools/destroy" }, -32601],
  ["a call with no name", { jsonrpc: "2.0", id: 1, method: "tools/call", params: {} }, -32602],
  ["a huge batch", Array.from({ length: 1000 }, (_, id) => ({ jsonrpc: "2.0", id, method: "ping" })), -32600],
])("%s gets a JSON-RPC error", async (_, body, code) => {
  expect(await (await post(body)).text()).toContain(`"code":${code}`);
});

test("there is no session to listen to or to end", async () => {
  for (const method of ["GET", "DELETE"]) {
    expect((await fetch(`${service.api.url}/mcp`, { method, headers: bearer(KEYS.invoker) })).status).toBe(405);
  }
});

test("the GET that a client sends after its handshake does not count against the rate limit", async () => {
  const headers = bearer(KEYS.frugal);
  expect((await fetch(`${service.api.url}/mcp`, { headers })).status).toBe(405);
  expect(await (await connect(ERAS[0], KEYS.frugal)).call(argumentsOf())).toMatchObject({ isError: false });
});

test("the tools follow a reload, and show each agent's input schema", async () => {
  const { client } = await connect(ERAS[1]);
  expect((await client.listTools()).tools).toHaveLength(1);
  const plain = { type: "object", required: ["city"] };
  const linked = { type: "array", items: { $ref: "#" } };
  const added = {
    linked: iterativeAgent([], { input_schema: linked }),
    plain: iterativeAgent([], { input_schema: plain }),
  };
  service.writeRegistry({ ...GATED_AGENT.registry, agents: { ...GATED_AGENT.registry.agents, ...added } });
  await service.api.reload();
  expect((await client.listTools()).tools).toMatchObject([
    { name: "agent" },
    { name: "linked", inputSchema: { properties: { input: { description: expect.stringContaining('"$ref":"#"') } } } },
    { name: "plain", inputSchema: { properties: { input: plain } } },
  ]);

  const call = { name: "plain", arguments: argumentsOf({ input: { city: "Oslo" } }) };
  const { structuredContent } = await client.callTool(call);
  service.writeRegistry(GATED_AGENT.registry);
  await service.api.reload();
  expect((await client.listTools()).tools).toHaveLength(1);
  expect(await client.callTool(call)).toMatchObject({ structuredContent });
  await expect(client.callTool({ ...call, arguments: argumentsOf() })).rejects.toMatchObject({ code: -32602 });
});
