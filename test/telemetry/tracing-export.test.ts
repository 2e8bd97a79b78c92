import { once } from "node:events";
import { type AddressInfo, createServer } from "node:net";
import fc from "fast-check";
import { describe, expect, it, onTestFinished, vi } from "vitest";
import type { WireMessage } from "../../src/contract/chat.ts";
import { ConfigurationError } from "../../src/contract/errors.ts";
import type { Json } from "../../src/contract/json.ts";
import { createHttpClient } from "../../src/outbound/client.ts";
import type { TracingSettings } from "../../src/telemetry/export-settings.ts";
import { createLogger } from "../../src/telemetry/logger.ts";
import { contentOf, conversationOf } from "../../src/telemetry/span-content.ts";
import { startTracing } from "../../src/telemetry/start-tracing.ts";
import type { RunTrace, TracedRun, Tracing } from "../../src/telemetry/tracing.ts";
import { isLangfuseRoot, startOtlpReceiver } from "../support/otlp-receiver.ts";

vi.setConfig({ testTimeout: 60_000 });

const KEYS = { publicKey: "pk-lf-test", secretKey: "sk-lf-test" };
const CALLER_TRACE = "0af7651916cd43dd8448eb211c80319c";
const CALLER_SPAN = "b7ad6b7169203331";
const UNSAMPLED = `00-${CALLER_TRACE}-${CALLER_SPAN}-00`;
const SECRET = 'hunter"2-hunter2';
const mask = (text: string) => text.replaceAll(SECRET, "***");

async function receiver(options?: Parameters<typeof startOtlpReceiver>[0]) {
  const started = await startOtlpReceiver(options);
  onTestFinished(() => started.close());
  return started;
}

async function start(
  environment: Record<string, string>,
  more: Partial<TracingSettings> & { localHosts?: string[] } = {},
) {
  const http = createHttpClient({ localHosts: more.localHosts });
  onTestFinished(() => http.close());
  const logged: string[] = [];
  const log = createLogger({ level: "info", mask, destination: { write: (line) => logged.push(line) } });
  const tracing = await startTracing({ settings: { traceContent: true, environment, ...more }, http, log });
  return { tracing, logged };
}

async function exporting(environment: Record<string, string> = {}, more: Parameters<typeof start>[1] = {}) {
  const collector = await receiver();
  return { collector, ...(await start({ OTEL_EXPORTER_OTLP_ENDPOINT: collector.url, ...environment }, more)) };
}

function runOf(tracing: Tracing, more: Partial<TracedRun> = {}): TracedRun {
  const ids = { invocationId: "inv-1", correlationId: "corr-1", causationId: "evt-1", threadId: "thread-1" };
  const agent = { agentId: "cleaner", agentVersion: "sha256:1", tenant: "default", mode: "cloud-connected" as const };
  return { ids: tracing.newIds(undefined), ...ids, ...agent, metadata: {}, mask, ...more };
}

function finish(trace: RunTrace, text = "text"): void {
  trace.finish({ startedAt: new Date(1_700_000_000_000), input: text, output: { text }, status: "succeeded" });
}

/** Makes one span of each kind, with `text` wherever content can go. */
function play(trace: RunTrace, text: string): void {
  const node = trace.node("model");
  node.model({ id: "m1", model: "default", messages: [{ role: "user", content: text }], tools: [] }).end({
    binding: { model: "qwen3", origin: "http://127.0.0.1:11434" },
    message: { role: "assistant", content: text },
    finishReason: "stop",
    usage: { input_tokens: 12, output_tokens: 3, cost_usd: null, cached_tokens: 8, reasoning_tokens: 2 },
    parameters: { temperature: 0.2, max_completion_tokens: 64, stop: text },
  });
  node
    .tool({ id: "c1", name: "search", arguments: { [text]: text } })
    .end({ error: { type: "failed", message: text } });
  node.governance("agent.tool.unauthorized", { tool: "delete", arguments: { text }, reason: text });
  node.agent("helper", text).end({ output: text });
  node.end({ output: text });
  node.end();
  finish(trace, text);
}

describe("spans", () => {
  it("reach Langfuse and a collector as one nested trace, each with only its own credentials", async () => {
    const langfuse = await receiver({ langfuse: KEYS });
    const { tracing, collector } = await exporting(
      {
        OTEL_EXPORTER_OTLP_HEADERS: "X-Key=a%20b=;c",
        OTEL_SERVICE_NAME: "agents",
        OTEL_RESOURCE_ATTRIBUTES: "team=q=a",
      },
      { langfuse: { baseUrl: `${langfuse.url}/`, ...KEYS } },
    );
    play(tracing.open(runOf(tracing, { metadata: { project: "p", correlation_id: "forged" } })), "hello");
    await tracing.shutdown();

    const named = (name: string) => langfuse.spans.find((span) => span.name === name);
    const parentOf = (id?: string) => langfuse.spans.find(({ spanId }) => spanId === id)?.name;
    expect(langfuse.spans.map(({ name, parentSpanId, status }) => [name, parentOf(parentSpanId), status.code])).toEqual(
      [
        ["chat qwen3", "model", 0],
        ["execute_tool search", "model", 2],
        ["agent.tool.unauthorized", "model", 0],
        ["invoke_agent helper", "model", 0],
        ["model", "invoke_agent cleaner", 0],
        ["invoke_agent cleaner", undefined, 0],
      ],
    );
    for (const { attributes, resource } of langfuse.spans) {
      expect(resource).toMatchObject({ "service.name": "agents", team: "q=a" });
      expect(attributes).toMatchObject({
        "synedrix.invocation_id": "inv-1",
        "synedrix.causation_id": "evt-1",
        "langfuse.trace.metadata.correlation_id": "corr-1",
        "langfuse.trace.metadata.project": "p",
        "langfuse.session.id": "thread-1",
      });
    }
    expect(named("chat qwen3")?.attributes).toMatchObject({
      "gen_ai.usage.input_tokens": 12,
      "gen_ai.usage.cache_read.input_tokens": 8,
      "gen_ai.usage.reasoning.output_tokens": 2,
      "gen_ai.request.temperature": 0.2,
      "gen_ai.request.max_tokens": 64,
      "langfuse.observation.model.parameters": '{"temperature":0.2,"max_completion_tokens":64,"stop":"hello"}',
      "server.port": 11434,
    });
    expect(named("chat qwen3")?.attributes["gen_ai.usage.cost"]).toBeUndefined();
    expect(named("invoke_agent cleaner")?.startMs).toBe(1_700_000_000_000);
    expect(collector.spans).toEqual(langfuse.spans);
    expect(collector.requests[0]?.headers["x-key"]).toBe("a b=;c");
    expect(collector.requests[0]?.headers.authorization).toBeUndefined();
    expect(langfuse.requests[0]?.headers["x-key"]).toBeUndefined();
  });

  it("continue an unsampled caller's trace across replicas, and only the one that finishes sends the root", async () => {
    const { tracing: first, collector } = await exporting();
    const { tracing: second } = await start({ OTEL_EXPORTER_OTLP_TRACES_ENDPOINT: `${collector.url}/v1/traces` });
    const run = runOf(first, { ids: first.newIds(UNSAMPLED) });
    const node = first.open(run).node("before the pause");
    node.end();
    await first.shutdown();
    expect(collector.spans).toMatchObject([{ traceId: CALLER_TRACE, parentSpanId: run.ids.rootSpanId }]);
    expect(node.traceparent).toBe(`00-${CALLER_TRACE}-${collector.spans[0]?.spanId}-01`);

    finish(second.open(run));
    const root = await collector.waitFor(({ spanId }) => spanId === run.ids.rootSpanId);
    expect(root).toMatchObject({ traceId: CALLER_TRACE, parentSpanId: CALLER_SPAN });
  });

  it("give Langfuse a root for each stretch as it ends, under a caller's span too", async () => {
    const { tracing, collector } = await exporting({ OTEL_BSP_SCHEDULE_DELAY: "0" });
    const run = runOf(tracing, { ids: tracing.newIds(UNSAMPLED) });
    const first = tracing.open(run);
    first.node("model").end();
    first.pause({ startedAt: new Date(1_700_000_000_000), input: "pay", status: "awaiting_approval" });
    expect(await collector.waitFor(isLangfuseRoot)).toMatchObject({
      startMs: 1_700_000_000_000,
      attributes: { "langfuse.observation.input": "pay", "synedrix.status": "awaiting_approval" },
    });

    tracing.open(run).pause({ startedAt: new Date(), input: "pay", status: "queued" });
    finish(tracing.open(run), "paid");
    await tracing.shutdown();
    const roots = collector.spans.filter(isLangfuseRoot);
    expect(roots.map(({ attributes }) => attributes["langfuse.observation.output"])).toEqual([
      undefined,
      undefined,
      '{"text":"paid"}',
    ]);
    expect(new Set(collector.spans.map(({ spanId }) => spanId)).size).toBe(4);
  });

  it("show the last stretch of a run that waited long at its own time, with the output", async () => {
    const { tracing, collector } = await exporting();
    const [startedAt, stretchStartedAt] = [new Date(1_700_000_000_000), new Date(1_700_090_000_000)];
    tracing
      .open(runOf(tracing))
      .finish({ startedAt, stretchStartedAt, input: "pay", output: "paid", status: "succeeded" });
    await tracing.shutdown();
    expect(collector.spans.filter(isLangfuseRoot)).toMatchObject(
      [stretchStartedAt, startedAt].map((time) => ({
        startMs: time.getTime(),
        attributes: { "langfuse.observation.output": "paid" },
      })),
    );
  });

  it("keep each tenant's sessions and users apart", async () => {
    const { tracing, collector } = await exporting();
    const long = "x".repeat(250);
    const given = [
      ["default", "t1"],
      ["acme", "t1"],
      ["default", "acme::t1"],
      ["acme", "a::t1"],
      ["acme::a", "t1"],
      ["acme", `${long}1`],
      ["acme", `${long}2`],
      ["acme", SECRET],
    ];
    for (const [tenant, id] of given) finish(tracing.open(runOf(tracing, { tenant, threadId: id, subjectId: id })));
    await tracing.shutdown();
    const sessions = collector.spans.map(({ attributes }) => attributes["langfuse.session.id"]);
    expect([sessions[0], sessions[1], sessions.at(-1)]).toEqual(["t1", "acme::t1", undefined]);
    expect(new Set(sessions).size).toBe(given.length);
    expect(collector.spans.map(({ attributes }) => attributes["langfuse.user.id"])).toEqual(sessions);
    expect(collector.spans[1]?.attributes["langfuse.trace.tags"]).toEqual(["tenant:acme", "mode:cloud-connected"]);
  });

  it("are sampled at the ratio given, from settings that the process's environment neither had nor keeps", async () => {
    const { tracing } = await exporting({ OTEL_TRACES_SAMPLER: "TraceIdRatio", OTEL_TRACES_SAMPLER_ARG: "0.5" });
    const isSampled = (start: string) => tracing.newIds(`00-${start.padEnd(32, "0")}-${CALLER_SPAN}-01`).sampled;
    expect([isSampled("7"), isSampled("9")]).toEqual([true, false]);
    expect(process.env.OTEL_TRACES_SAMPLER).toBeUndefined();
  });

  it("follow the caller's choice when the sampler says so", async () => {
    const { tracing, collector } = await exporting({ OTEL_TRACES_SAMPLER: "parentbased_always_on" });
    finish(tracing.open(runOf(tracing, { ids: tracing.newIds(UNSAMPLED) })));
    const own = runOf(tracing);
    finish(tracing.open(own));
    await tracing.shutdown();
    expect(collector.spans.map(({ traceId }) => traceId)).toEqual([own.ids.traceId]);
  });

  it("start a new trace for a malformed traceparent", async () => {
    const { tracing } = await start({});
    const zeroes = `00-${CALLER_TRACE}-${"0".repeat(16)}-01`;
    for (const header of ["", "junk", zeroes, `${UNSAMPLED}-more`, `ff${UNSAMPLED.slice(2)}`]) {
      const ids = tracing.newIds(header);
      expect(ids.traceId).not.toBe(CALLER_TRACE);
      expect(tracing.open(runOf(tracing, { ids })).node("n").traceparent).toMatch(/^00-[\da-f]{32}-[\da-f]{16}-01$/);
    }
  });
});

describe("content", () => {
  it("is masked and well-formed", async () => {
    const { tracing, collector } = await exporting();
    const text = `${SECRET} \0 \ud83d`;
    play(tracing.open(runOf(tracing, { metadata: { text } })), text);
    await tracing.shutdown();
    const sent = collector.requests.map(({ body }) => body).join();
    expect(sent).toContain("*** \uFFFD \uFFFD");
    expect(sent).not.toMatch(/hunter|u0000|ud83d/);
  });

  it("stays out with TRACE_CONTENT=false, while names and usage stay in", async () => {
    const { tracing, collector } = await exporting({}, { traceContent: false });
    play(
      tracing.open(runOf(tracing, { metadata: { note: "confidential" }, subjectId: "confidential" })),
      "confidential",
    );
    await tracing.shutdown();
    expect(collector.spans).toHaveLength(6);
    expect(collector.spans[2]?.attributes["synedrix.event.tool"]).toBe("delete");
    expect(collector.requests.map(({ body }) => body).join()).not.toContain("confidential");
  });

  it("never shows part of a secret at a cut", () => {
    for (let shift = 0; shift < SECRET.length; shift++) {
      expect(contentOf("x".repeat(shift) + SECRET.repeat(5000), mask)).toMatch(/^x*\**…\[cut\]$/);
    }
  });

  it("is still JSON, and bounded, when cut", () => {
    const check = fc.property(fc.jsonValue(), (value) => {
      const json = contentOf(Array(40_000).fill(value as Json), mask);
      expect(JSON.parse(json).at(-1)).toBe("…[cut]");
      expect(json.length).toBeLessThan(34_000);
    });
    fc.assert(check, { seed: 1, numRuns: 20 });
  });

  it("keeps the system message and the latest, and reads no more of a long conversation than of a short one", () => {
    const trace = (turns: number) => {
      const turn = (_: unknown, index: number) => ({ role: "user", content: `${turns - index} ago`.padEnd(3000) });
      const messages: WireMessage[] = [
        { role: "system", content: "Be brief." },
        ...Array.from({ length: turns }, turn),
      ];
      const counted = vi.fn(mask);
      return { json: conversationOf(messages, counted).json, reads: counted.mock.calls.length };
    };
    expect(trace(2000)).toEqual(trace(50));
    const kept = JSON.parse(trace(2000).json);
    expect([kept[0].parts[0].content, kept.at(-1).parts[0].content.trim()]).toEqual(["Be brief.", "1 ago"]);
  });
});

describe("export", () => {
  it("opens no connection for an air-gapped run unless the collector is local", async () => {
    const foreign = await exporting({}, { localHosts: ["10.0.0.0/8"] });
    const local = await exporting();
    for (const { tracing } of [foreign, local]) finish(tracing.open(runOf(tracing, { mode: "air-gapped" })));
    expect(await foreign.tracing.isWithheld("air-gapped")).toBe(true);
    expect(await foreign.tracing.isWithheld("self-hosted")).toBe(false);
    expect(await local.tracing.isWithheld("air-gapped")).toBe(false);
    await Promise.all([foreign.tracing.shutdown(), local.tracing.shutdown()]);
    expect([foreign.collector.connections, local.collector.spans.length]).toEqual([0, 1]);
  });

  it("keeps each request under Langfuse's limit, however much the text grows when escaped", async () => {
    const langfuse = await receiver({ langfuse: KEYS });
    const { tracing } = await start({}, { langfuse: { baseUrl: langfuse.url, ...KEYS } });
    const trace = tracing.open(runOf(tracing));
    for (let index = 0; index < 40; index++) trace.node(`n${index}`).end({ output: "\u0001".repeat(50_000) });
    await langfuse.waitFor(({ name }) => name === "n39");
    expect(langfuse.spans).toHaveLength(40);
  });

  it("tries again after a 503, and reports a 401 without the key", async () => {
    const { tracing, collector } = await exporting({ OTEL_BSP_SCHEDULE_DELAY: "0" });
    collector.failures.push(503);
    finish(tracing.open(runOf(tracing)));
    await collector.waitFor(() => true);
    expect(collector.requests.map(({ status }) => status)).toEqual([503, 200]);

    const langfuse = await receiver({ langfuse: KEYS });
    const wrong = await start({}, { langfuse: { baseUrl: langfuse.url, ...KEYS, secretKey: "sk-lf-wrong" } });
    finish(wrong.tracing.open(runOf(wrong.tracing)));
    await wrong.tracing.shutdown();
    expect(wrong.logged).toEqual([expect.stringContaining("answered 401")]);
    expect(wrong.logged[0]).not.toContain("sk-lf");
  });

  it("drops what a silent collector cannot take, says so sparingly, and still shuts down", async () => {
    const silent = createServer((socket) => socket.on("error", () => {}).resume());
    await once(silent.listen(0, "127.0.0.1"), "listening");
    onTestFinished(() => void silent.close());
    const { tracing, logged } = await start({
      OTEL_EXPORTER_OTLP_ENDPOINT: `http://127.0.0.1:${(silent.address() as AddressInfo).port}`,
      OTEL_EXPORTER_OTLP_TIMEOUT: "600000",
      OTEL_BSP_MAX_QUEUE_SIZE: "10",
    });
    for (let index = 0; index < 100; index++) finish(tracing.open(runOf(tracing)));
    await tracing.shutdown();
    expect(logged.map((line) => JSON.parse(line).spans)).toEqual([1, 99]);
  });

  it("holds a bounded amount of text for a collector that is behind", async () => {
    const { tracing, logged } = await exporting();
    const trace = tracing.open(runOf(tracing));
    const output = "x".repeat(32_000);
    const dropped = () => logged.some((line) => line.includes("The queue is full"));
    let spans = 0;
    // Nothing is sent until this loop yields.
    for (; spans < 2000 && !dropped(); spans++) trace.node("n").end({ output });
    expect(spans * output.length).toBeGreaterThan(40e6);
    expect(spans * output.length).toBeLessThan(48e6);
    await tracing.shutdown();
  });

  it("speaks protobuf on request", async () => {
    const { tracing, collector } = await exporting({ OTEL_EXPORTER_OTLP_PROTOCOL: "http/protobuf" });
    const run = runOf(tracing);
    finish(tracing.open(run));
    await tracing.shutdown();
    expect(collector.requests[0]?.headers["content-type"]).toBe("application/x-protobuf");
    expect(collector.requests[0]?.body.toString("hex")).toContain(`0a10${run.ids.traceId}1208${run.ids.rootSpanId}`);
  });

  it.each([
    ["OTEL_SDK_DISABLED", "true"],
    ["OTEL_TRACES_EXPORTER", "none"],
  ])("sends nothing with %s=%s", async (name, value) => {
    const { tracing, collector } = await exporting({ [name]: value });
    play(tracing.open(runOf(tracing)), "hello");
    await tracing.shutdown();
    expect(collector.connections).toBe(0);
  });

  it.each([
    ["OTEL_EXPORTER_OTLP_PROTOCOL", "grpc"],
    ["OTEL_EXPORTER_OTLP_ENDPOINT", "localhost:4318"],
    ["OTEL_EXPORTER_OTLP_HEADERS", "key=a%0Ab"],
    ["OTEL_EXPORTER_OTLP_TIMEOUT", "10s"],
    ["OTEL_TRACES_SAMPLER", "xray"],
    ["OTEL_BSP_MAX_QUEUE_SIZE", "many"],
    ["OTEL_RESOURCE_ATTRIBUTES", "team"],
  ])("refuses %s=%s by name", async (name, value) => {
    const error = await exporting({ [name]: value }).catch((thrown) => thrown);
    expect(error).toBeInstanceOf(ConfigurationError);
    expect(error.message).toContain(name);
  });
});
