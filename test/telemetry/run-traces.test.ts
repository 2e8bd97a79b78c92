import { randomBytes } from "node:crypto";
import { afterAll, describe, expect, onTestFinished, test } from "vitest";
import { callsInTurn, deploy, httpTool, iterativeAgent, shareDeployment } from "../support/deployment.ts";
import { refusingUrl } from "../support/loopback.ts";
import { isLangfuseRoot, type OtlpReceiver, type ReceivedSpan, startOtlpReceiver } from "../support/otlp-receiver.ts";
import { startToolServer } from "../support/tool-server.ts";

const registry = {
  tools: { lookup: httpTool("lookup", { effect: "read" }), pay: httpTool("pay", { approval: "always" }) },
  agents: { agent: iterativeAgent(["lookup", "pay"]) },
};
const ROOT = "invoke_agent agent";
const ONE_LOOKUP = [
  ROOT,
  `${ROOT} > model`,
  `${ROOT} > model`,
  `${ROOT} > model > chat test-model`,
  `${ROOT} > model > chat test-model`,
  `${ROOT} > tools`,
  `${ROOT} > tools > execute_tool lookup`,
];

/** The root is the last span to be sent. */
async function spansOf(collector: OtlpReceiver, { trace_id }: { trace_id: string }): Promise<ReceivedSpan[]> {
  await collector.waitFor(({ traceId, name }) => traceId === trace_id && name === ROOT);
  return collector.spans.filter(({ traceId }) => traceId === trace_id);
}

/** Each span as the names from its topmost ancestor down. */
function outline(spans: ReceivedSpan[]): string[] {
  const pathOf = ({ name, parentSpanId }: ReceivedSpan): string => {
    const parent = spans.find(({ spanId }) => spanId === parentSpanId);
    return parent ? `${pathOf(parent)} > ${name}` : name;
  };
  return spans.map(pathOf).sort();
}

describe("with Langfuse set", () => {
  const keys = { publicKey: "pk-lf-test", secretKey: "sk-lf-test-secret" };
  let collector: OtlpReceiver;
  afterAll(() => collector.close());
  const service = shareDeployment(async () => {
    collector = await startOtlpReceiver({ langfuse: keys });
    const env = {
      LANGFUSE_BASE_URL: collector.url,
      LANGFUSE_PUBLIC_KEY: keys.publicKey,
      LANGFUSE_SECRET_KEY: keys.secretKey,
      OTEL_BSP_SCHEDULE_DELAY: "20",
    };
    const binding = { base_url: "${MODEL_URL}", model: "test-model", stream: true, parameters: { temperature: 0.2 } };
    return { registry: { ...registry, models: { default: [binding] } }, env };
  });

  test("spans show the parameters that the model was sent, and a long number as a number", async () => {
    const args = '{"id":1873450921756430337}';
    service.model.script(callsInTurn([["lookup", args]]));
    const spans = await spansOf(collector, (await service.api.invoke({ active_tool_set: ["lookup"] })).body);
    const attributesOf = (wanted: string) => spans.find(({ name }) => name === wanted)?.attributes;
    expect(attributesOf("chat test-model")).toMatchObject({
      "gen_ai.request.temperature": 0.2,
      "langfuse.observation.model.parameters": '{"temperature":0.2}',
    });
    expect(attributesOf("execute_tool lookup")).toMatchObject({ "gen_ai.tool.call.arguments": args });
  });

  test("the inherited ids are in graph state, and on every event, log line and span", async () => {
    service.model.script(callsInTurn([["lookup"], ["pay"]]));
    const ids = { correlation_id: "corr-7", causation_id: "evt-7" };
    service.api.lines.length = 0;
    const { body } = await service.api.invoke({ ...ids, invocation_id: "inv-7", active_tool_set: ["lookup"] });
    const spans = await spansOf(collector, body);
    const [{ checkpoint_id }] = (await service.api.read(body, "/checkpoints")).items;

    expect((await service.api.read(body, `/checkpoints/${checkpoint_id}`)).state).toMatchObject(ids);
    for (const event of (await service.api.read(body, "/events")).items) expect(event).toMatchObject(ids);
    const logged = { ...ids, invocation_id: "inv-7", trace_id: body.trace_id };
    expect(service.api.lines.map((line) => JSON.parse(line))).toMatchObject([
      { ...logged, msg: "agent.tool.unauthorized" },
      { ...logged, msg: "invocation.ended" },
    ]);
    expect(spans.filter(({ name }) => name === "agent.tool.unauthorized")).toHaveLength(1);
    expect(spans.map(({ name }) => name)).not.toContain("execute_tool pay");
    for (const { attributes } of spans) {
      expect(attributes).toMatchObject({
        "synedrix.invocation_id": "inv-7",
        "synedrix.correlation_id": "corr-7",
        "synedrix.causation_id": "evt-7",
      });
    }
  });

  test("20 runs at once each continue their own caller's trace", async () => {
    const callers = Array.from({ length: 20 }, () => [16, 8].map((bytes) => randomBytes(bytes).toString("hex")));
    // Answered together, so that the runs interleave.
    const waiting: (() => void)[] = [];
    service.model.script(async (request) => {
      if (request.turn > 0) return "ok";
      await new Promise<void>((resolve) => {
        if (waiting.push(resolve) === callers.length) for (const release of waiting.reverse()) release();
      });
      return { calls: [{ name: "lookup", arguments: { trace: request.input } }] };
    });
    const runs = callers.map(async ([traceId, parentSpanId]) => {
      const fields = { invocation_id: traceId, input: traceId, active_tool_set: ["lookup"] };
      const { body } = await service.api.invoke(fields, { traceparent: `00-${traceId}-${parentSpanId}-01` });
      const spans = await spansOf(collector, body);

      expect(body.trace_id).toBe(traceId);
      expect(outline(spans)).toEqual(ONE_LOOKUP);
      expect(spans.find(({ name }) => name === ROOT)).toMatchObject({ parentSpanId });
      for (const { attributes } of spans) expect(attributes["synedrix.invocation_id"]).toBe(traceId);
      const toolSpan = spans.find(({ name }) => name === "execute_tool lookup");
      const sent = service.tools.requests.find(({ body }) => body.trace === traceId);
      expect(sent?.headers.traceparent).toBe(`00-${traceId}-${toolSpan?.spanId}-01`);
    });
    await Promise.all(runs);
  });

  test("a broken traceparent starts a new trace, and odd text does not cost a span", async () => {
    service.model.script(callsInTurn([["lookup", { text: "a\u0000b \ud83d" }]]));
    const fields = { active_tool_set: ["lookup"], input: "a\u0000b \ud83d", metadata: { "\ud83d": "\u0000" } };
    const { body } = await service.api.invoke(fields, { traceparent: `00-${"0".repeat(32)}-${"1".repeat(16)}-01` });
    expect(outline(await spansOf(collector, body))).toEqual(ONE_LOOKUP);
  });

  test("a failed run is an error on its root", async () => {
    const { body } = await service.api.invoke({ limits: { max_steps: 0 } });
    expect((await spansOf(collector, body)).find(({ name }) => name === ROOT)).toMatchObject({
      status: { code: 2 },
      attributes: { "error.type": "limit_exceeded" },
    });
  });
});

test("a run that pauses has a root at once, and after a restart and an approval is one trace with no error", async () => {
  const collector = await startOtlpReceiver();
  const deployment = await deploy({ registry, env: { OTEL_EXPORTER_OTLP_ENDPOINT: collector.url } });
  onTestFinished(collector.close);
  deployment.model.script(callsInTurn([["pay"]]));
  const first = await deployment.start();
  const { body: paused } = await first.invoke(
    { active_tool_set: ["pay"], input: "Pay Bo.", subject_id: "ann" },
    { traceparent: `00-${"a".repeat(32)}-${"b".repeat(16)}-01` },
  );
  await first.stop();
  expect(collector.spans.filter(isLangfuseRoot).map(({ attributes }) => attributes)).toMatchObject([
    { "langfuse.observation.input": "Pay Bo.", "langfuse.user.id": "ann", "synedrix.status": "awaiting_approval" },
  ]);
  const second = await deployment.start();
  expect((await second.decide(paused.approvals[0])).body.status).toBe("succeeded");
  await second.stop();

  const { spans } = collector;
  expect(new Set(spans.map(({ traceId }) => traceId))).toEqual(new Set([paused.trace_id]));
  expect(spans.filter(({ status }) => status.code === 2)).toEqual([]);
  expect(new Set(spans.map(({ spanId }) => spanId)).size).toBe(spans.length);
  expect(outline(spans).filter((path) => !path.startsWith(`${ROOT} > `))).toEqual([ROOT]);
  const names = spans.map(({ name }) => name).filter((name) => /^(chat|execute_tool|approval)/.test(name));
  expect(names.sort()).toEqual([
    "approval.closed",
    "approval.requested",
    "chat test-model",
    "chat test-model",
    "execute_tool pay",
  ]);
});

test("collectors that refuse or never answer neither hold up nor fail a run", async () => {
  const silent = await startToolServer(() => new Promise(() => {}));
  const env = {
    OTEL_EXPORTER_OTLP_ENDPOINT: silent.url,
    OTEL_EXPORTER_OTLP_TIMEOUT: "600000",
    OTEL_BSP_SCHEDULE_DELAY: "1",
    LANGFUSE_BASE_URL: await refusingUrl(),
    LANGFUSE_PUBLIC_KEY: "pk-lf-test",
    LANGFUSE_SECRET_KEY: "sk-lf-test-secret",
  };
  const api = await (await deploy({ registry, env })).start();
  onTestFinished(silent.close);
  expect((await api.invoke()).body.status).toBe("succeeded");
  await silent.waitFor(() => true);
  expect((await api.invoke()).body.status).toBe("succeeded");
  await api.stop();
  expect(api.lines.join("")).toContain("Spans were dropped");
});

// It stands for a graph that counts tokens, and refuses whatever LangChain would fetch for that.
const COUNTING_GRAPH = `
import { END, MessagesAnnotation, START, StateGraph } from "@langchain/langgraph";
const fetched = [];
globalThis.fetch = async (url) => {
  fetched.push(String(url));
  throw new Error("no fetch is expected");
};
export default ({ model }) =>
  new StateGraph(MessagesAnnotation)
    .addNode("count", async ({ messages }) => {
      await model.invoke(messages);
      const tokens = await model.getNumTokens("twelve chars");
      return { messages: [{ role: "assistant", content: JSON.stringify({ tokens, fetched }) }] };
    })
    .addEdge(START, "count")
    .addEdge("count", END);
`;

test("a real process sends nothing to LangSmith, fetches no tokenizer, and flushes its spans on SIGTERM", async () => {
  const [collector, langSmith] = await Promise.all([startOtlpReceiver(), startToolServer()]);
  onTestFinished(async () => void (await Promise.all([collector.close(), langSmith.close()])));
  const switches = ["LANGSMITH", "LANGCHAIN"].flatMap((prefix) => [
    [`${prefix}_TRACING`, "true"],
    [`${prefix}_TRACING_V2`, "true"],
    [`${prefix}_ENDPOINT`, langSmith.url],
    [`${prefix}_API_KEY`, "test-langsmith-key"],
    [`${prefix}_CALLBACKS_BACKGROUND`, "false"],
  ]);
  const deployment = await deploy({
    registry: { ...registry, agents: { ...registry.agents, counter: iterativeAgent([], { graph: "./count.mjs" }) } },
    files: { "count.mjs": COUNTING_GRAPH },
    env: {
      ...Object.fromEntries(switches),
      OTEL_EXPORTER_OTLP_ENDPOINT: collector.url,
      OTEL_BSP_SCHEDULE_DELAY: "600000",
    },
  });
  const service = await deployment.spawn();
  deployment.model.script(callsInTurn([["lookup"]]));
  const { body } = await service.invoke({ active_tool_set: ["lookup"] });
  deployment.model.script(() => ({ content: "ok", usage: null }));
  const counted = await service.invoke({ agent_id: "counter", limits: { max_tokens: 1000 } });
  expect(counted.body).toMatchObject({ output: '{"tokens":3,"fetched":[]}', usage: { input_tokens: null } });
  expect(collector.spans).toEqual([]);

  expect(await service.kill("SIGTERM")).toBe(0);
  expect(outline(collector.spans.filter(({ traceId }) => traceId === body.trace_id))).toEqual(ONE_LOOKUP);
  expect(langSmith.connections).toBe(0);
});
