import { gzipSync } from "node:zlib";
import { afterAll, describe, expect, test } from "vitest";
import { ASYNC } from "../support/api.ts";
import { callsInTurn, httpTool, iterativeAgent, shareDeployment } from "../support/deployment.ts";
import { writeForEver } from "../support/loopback.ts";
import { startOtlpReceiver } from "../support/otlp-receiver.ts";
import { eventually } from "../support/store.ts";
import type { ToolReply } from "../support/tool-server.ts";

const SECRET = "tok_Zx81Qw73Er64Ty55Ui46";
const CARD = "4111222233334444";
const TOOLS = ["browse", "look", "slow", "short", "send", "pay"];
const KEY = { name: "all", secret: "secret-of-the-first-key", roles: ["invoker", "auditor"] };
const APPROVER = { name: "approver", secret: "secret-of-the-approver", roles: ["approver"] };
const LIMITED = { name: "limited", secret: "secret-of-the-limited-key", roles: ["invoker"], rate_limit_per_minute: 1 };

const collector = await startOtlpReceiver();
afterAll(() => collector.close());
const boss = (worker: string, more = {}) => ({
  ...iterativeAgent(TOOLS, more),
  execution_pattern: "hierarchical",
  prompt: "boss",
  workers: [worker],
});
const service = shareDeployment({
  registry: {
    tools: {
      browse: httpTool("browse", { effect: "read", untrusted: true }),
      look: httpTool("look", { effect: "read", headers: { authorization: "Bearer ${TOOL_TOKEN}" } }),
      slow: httpTool("slow", { effect: "read", timeout_ms: 100 }),
      short: httpTool("short", { effect: "read", max_result_bytes: 1000 }),
      send: httpTool("send"),
      pay: httpTool("pay", { approval: "always" }),
    },
    agents: {
      agent: iterativeAgent(TOOLS),
      trusting: iterativeAgent(TOOLS, { trust_results: true }),
      discreet: iterativeAgent(TOOLS, { redact: ["\\b4\\d{15}\\b", "^pin-\\d+$"] }),
      boss: boss("trusting"),
    },
  },
  env: ({ TOOL_URL }) => ({
    TOOL_TOKEN: SECRET,
    API_KEYS: JSON.stringify([KEY, APPROVER, LIMITED]),
    LOG_LEVEL: "trace",
    EVENTS_URL: `${TOOL_URL}/hook`,
    HITL_GATEWAY_URL: `${TOOL_URL}/hook`,
    CALLBACK_ALLOWED_ORIGINS: TOOL_URL,
    OTEL_EXPORTER_OTLP_ENDPOINT: collector.url,
    OTEL_EXPORTER_OTLP_PROTOCOL: "http/json",
  }),
});
const api = () => service.api.withKey(KEY.secret);
const run = async (fields: object = {}) => (await api().invoke({ active_tool_set: TOOLS, ...fields })).body;

describe("an untrusted result", () => {
  const held = {
    status: "awaiting_approval",
    approvals: [{ tool: "send", reason: expect.stringContaining("untrusted") }],
  };

  test.each([200, 404])("with status %d puts later actions behind approval, and not reads", async (status) => {
    service.model.script(callsInTurn([["send"]], [["browse"]], [["look"]], [["send"]]));
    service.tools.handle(({ path }) => ({ status: path === "/browse" ? status : 200 }));
    expect(await run()).toMatchObject(held);
    expect([service.tools.at("/look").length, service.tools.at("/send").length]).toEqual([1, 1]);
  });

  test("does not where the agent sets trust_results", async () => {
    service.model.script(callsInTurn([["browse"]], [["send"]]));
    expect(await run({ agent_id: "trusting" })).toMatchObject({
      status: "succeeded",
      actions: [{ status: "succeeded" }],
    });
  });

  test("stays with the thread's later turns and with a fork", async () => {
    service.model.script((request) => callsInTurn([[request.input]])(request));
    const first = await run({ thread_id: "t", input: "browse" });
    await run({ thread_id: "t", input: "look" });
    expect(await run({ thread_id: "t", input: "send" })).toMatchObject(held);
    expect(await run({ thread_id: "other", input: "send" })).toMatchObject({ status: "succeeded" });

    service.model.script(() => ({ calls: [{ name: "send" }] }));
    const [, { checkpoint_id }] = (await api().read(first, "/checkpoints")).items;
    expect(await run({ from: { invocation_id: first.invocation_id, checkpoint_id } })).toMatchObject(held);
  });

  test.each([
    ["up from a worker", [["delegate_to_trusting", { task: "browse" }], ["send"]]],
    ["down to a worker, even a trusting one", [["browse"], ["delegate_to_trusting", { task: "send" }]]],
  ] as [string, [string, object?][]][])("is carried %s", async (_name, calls) => {
    const ofBoss = callsInTurn(...calls.map((call) => [call]));
    service.model.script((request) => (request.system === "boss" ? ofBoss : callsInTurn([[request.input]]))(request));
    expect(await run({ agent_id: "boss", execution_pattern: "hierarchical" })).toMatchObject(held);
    expect(service.tools.at("/send")).toEqual([]);
  });
});

describe("a result", () => {
  const resultOf = async (tool: string, reply: ToolReply, agent_id = "agent") => {
    service.model.script(callsInTurn([[tool]]));
    service.tools.handle(({ path }) => (path === `/${tool}` ? reply : undefined));
    await run({ agent_id });
    await Promise.all(service.tools.at(`/${tool}`).map(({ closed }) => closed));
    return service.model.requests.at(-1)?.toolResults[0] ?? "";
  };

  test.each<[string, ToolReply]>([
    ["huge", { body: "x".repeat(5_000_000) }],
    ["huge once inflated", { body: gzipSync("x".repeat(5_000_000)), headers: { "content-encoding": "gzip" } }],
    ["endless", { raw: (response) => writeForEver(response, "x".repeat(1000)) }],
  ])("that is %s is cut visibly, and its socket closed", async (_name, reply) => {
    expect(await resultOf("look", reply)).toMatch(/^x{65000,65536}\n\[cut at 65536 bytes\]$/);
  });

  test("that never finishes is a failure at the tool's timeout_ms", async () => {
    expect(await resultOf("slow", { raw: (response) => response.write("x") })).toContain(
      "did not answer within 100 ms",
    );
  });

  test.each([
    ["a secret", SECRET, "agent"],
    ["a redact pattern", CARD, "discreet"],
  ])("that is cut in the middle of %s does not keep its start", async (_name, text, agent) => {
    const result = await resultOf("short", { body: `${" ".repeat(1001 - text.length)}${text} and more` }, agent);
    expect(result).toMatch(/^ {700,}\n\[cut at 1000 bytes\]$/);
  });

  test("that is cut is still masked value by value, though it is no longer JSON", async () => {
    const result = await resultOf("short", { body: { pin: "pin-1234", more: 'a "b" '.repeat(500) } }, "discreet");
    expect(result).toMatch(/^{"pin":"\[redacted\]","more":"a /);
  });
});

test("secrets and redact patterns are masked in results, outputs, events, deliveries, logs, spans and tokens", async () => {
  const both = `marker ${SECRET} ${CARD}`;
  const masked = "marker [redacted] [redacted]";
  const { promise: isWatched, resolve: watched } = signal();
  async function* letterByLetter() {
    for (const letter of `${both}${" and so on".repeat(40)}`) yield letter;
  }
  service.tools.handle(({ path }) => (path === "/look" ? { body: { echo: both } } : undefined));
  service.model.script(async ({ turn }) => {
    await isWatched;
    const calls = ["look", "pay", "nothing"].map((name) => ({ name, arguments: { note: both } }));
    return turn === 0 ? { calls } : { chunks: letterByLetter() };
  });
  const callback_url = `${service.tools.url}/hook?signature=hidden-query`;
  const { body: accepted } = await api().invoke(
    { agent_id: "discreet", active_tool_set: TOOLS, input: both, callback_url },
    ASYNC,
  );
  const stream = await fetch(
    `${service.api.url}/v1/invocations/${accepted.invocation_id}/events?stream=values,updates,tokens`,
    {
      headers: { accept: "text/event-stream", authorization: `Bearer ${KEY.secret}` },
    },
  );
  const streamed = stream.text();
  watched();
  const [approval] = (await api().rested(accepted)).approvals;
  const approver = service.api.withKey(APPROVER.secret);
  const { body: envelope } = await approver.decide(approval, { decision: "approve", comment: both });
  await service.tools.waitFor(({ body }) => body?.audit_head === envelope.audit_head);
  await collector.waitFor(({ traceId, parentSpanId }) => traceId === envelope.trace_id && !parentSpanId);
  await eventually(async () =>
    expect(JSON.stringify(await api().read(envelope, "/deliveries"))).not.toContain("pending"),
  );

  const tokens = [...(await streamed).matchAll(/^event: tokens\ndata: (.*)$/gm)].map(
    ([, data]) => JSON.parse(data).text,
  );
  const places = {
    result: service.model.requests[1].toolResults[0],
    output: envelope.output,
    envelope,
    events: await api().read(envelope, "/events"),
    audit: await api().read(envelope, "/audit/export"),
    deliveries: service.tools.at("/hook").map(({ raw }) => raw),
    spans: collector.spans,
    stream: await streamed,
    tokens: tokens.join(""),
  };
  const leak = new RegExp(`${SECRET}|${CARD}|hidden-query`);
  for (const [place, content] of Object.entries(places)) {
    expect.soft(JSON.stringify(content).includes(masked), `${place} holds the masked text`).toBe(true);
    expect.soft(leak.exec(JSON.stringify(content))?.[0], place).toBeUndefined();
  }
  expect(service.api.lines.join("")).toContain(envelope.invocation_id);
  expect(service.api.lines.join("")).not.toMatch(leak);
  // A reviewer decides on exactly what the tool will get.
  expect([approval.arguments, service.tools.at("/pay")[0].body]).toEqual([{ note: both }, { note: both }]);
});

test("a key over its rate limit gets 429, but not for a repeat, and other keys go on", async () => {
  const limited = service.api.withKey(LIMITED.secret);
  expect((await limited.invoke({ invocation_id: "first" })).status).toBe(200);
  const refused = await limited.invoke({ invocation_id: "second" });
  expect(refused).toMatchObject({ status: 429, body: { code: "rate_limited" } });
  expect(Number(refused.headers.get("retry-after"))).toBeGreaterThan(0);
  expect((await limited.invoke({ invocation_id: "first" })).status).toBe(200);
  expect((await api().invoke({ invocation_id: "second" })).status).toBe(200);
});

function signal() {
  let resolve = () => {};
  const promise = new Promise<void>((settle) => {
    resolve = settle;
  });
  return { promise, resolve };
}
