import { getEventListeners } from "node:events";
import { describe, expect, test, vi } from "vitest";
import type { WireMessage } from "../../src/contract/chat.ts";
import { bindingSchema } from "../../src/definitions/model.ts";
import { endpointOf } from "../../src/models/bindings.ts";
import { asCorrection } from "../../src/models/context-window.ts";
import { refusingUrl } from "../support/loopback.ts";
import { embeddingOf, type ModelReply } from "../support/model-server.ts";
import { delta, eventStream, modelsRig } from "../support/models-rig.ts";

vi.setConfig({ testTimeout: 60_000 });

const never = () => new Promise<string>(() => {});
const failing = (status: number, error: object = {}, headers = {}): ModelReply => ({
  status,
  body: { error },
  headers,
});
const saying = (pattern: RegExp) => expect.stringMatching(pattern);

describe("the request", () => {
  test.each([
    ["http://h:1", "/v1/chat/completions"],
    ["http://h:1/v1//", "/v1/chat/completions"],
    ["http://h:1/llm/", "/llm/v1/chat/completions"],
    ["http://h:1/v1/chat/completions", "/v1/chat/completions"],
    ["http://h:1/v1beta/openai/", "/v1beta/openai/chat/completions"],
    ["http://h:1/openai/deployments/d?api-version=1", "/openai/deployments/d/chat/completions?api-version=1"],
  ])("for %s goes to %s", (base_url, path) => {
    expect(endpointOf(bindingSchema.parse({ base_url, model: "m" }))?.chatUrl).toBe(`http://h:1${path}`);
  });

  test("has a response format or tools, never both, and no tool_choice without tools", async () => {
    const { chat, server, request } = await modelsRig(undefined, { api_key: "key", parameters: { temperature: 0 } });
    const schema = { type: "object", properties: { a: { type: "string" } } };
    const asked = { schemas: [schema], parameters: { tool_choice: "auto", model: "other" } };
    const result = await chat({ ...asked, headers: { traceparent: "00-1" } });
    await chat({ ...asked, tools: [] });
    const messages = [
      { role: "system", content: expect.stringContaining(JSON.stringify(schema)) },
      ...request.messages,
    ];
    const common = { model: "first", temperature: 0, messages };
    expect(server.requests.map(({ body }) => body)).toEqual([
      { ...common, tool_choice: "auto", tools: [{ type: "function", function: request.tools[0] }] },
      {
        ...common,
        response_format: { type: "json_schema", json_schema: { name: "answer", schema } },
      },
    ]);
    expect(server.requests[0]?.headers).toMatchObject({ authorization: "Bearer key", traceparent: "00-1" });
    expect(result.sent).toEqual(messages);
    expect((await chat()).sent).toBe(request.messages);
    const { origin } = new URL(server.url);
    expect(result.binding).toEqual({ model: "first", origin, locality: "local", response_model: "first" });
  });

  test("replaces lone surrogates and nothing else", async () => {
    const { chat, server } = await modelsRig();
    await chat({ messages: [{ role: "user", content: "\ud83d 😀 \\ud83d \\\udc00 \0" }] });
    expect(server.requests[0]?.input).toBe("\ufffd 😀 \\ud83d \\\ufffd \0");
  });

  test("encodes a message once, however many turns send it", async () => {
    const { chat } = await modelsRig();
    const toJSON = vi.fn(() => ({ role: "user", content: "a" }));
    const message = { role: "user", content: "a", toJSON };
    await chat({ messages: [message] });
    await chat({ messages: [message, { role: "assistant", content: "b" }, { role: "user", content: "c" }] });
    expect(toJSON).toHaveBeenCalledTimes(1);
  });

  test("has only the binding's own headers, whatever OPENAI_* variables are set", async () => {
    const { chat, server } = await modelsRig();
    await chat();
    const names = ["connection", "content-length", "content-type", "host", "user-agent"];
    expect(Object.keys(server.requests[0]?.headers ?? {}).sort()).toEqual(names);
  });

  test.each([
    [{}, { wantsTokens: true }, true],
    [{ stream: false }, { wantsTokens: true }, undefined],
    [{ stream: true }, { needsCost: true }, undefined],
    [{ price: { input: 1, output: 1 } }, { wantsTokens: true, needsCost: true }, true],
  ])("with %j and %j has stream: %s", async (binding, changes, stream) => {
    const { chat, server } = await modelsRig(undefined, binding);
    await chat(changes);
    expect(server.requests[0]?.body.stream).toBe(stream);
  });
});

describe("retries", () => {
  test.each<[string, ModelReply, number]>([
    ["408", failing(408), 3],
    ["429", failing(429, { message: "Too many tokens a minute" }), 3],
    ["503", failing(503), 3],
    ["a 429 that says quota", failing(429, { message: "You exceeded your current quota. Retry in 2s." }), 3],
    ["a 200 that holds error 502", failing(200, { code: 502, message: "Provider returned error" }), 3],
    ["a far retryDelay", { status: 429, body: [{ error: { details: [{ retryDelay: "40s" }] } }] }, 1],
    ["a dropped connection", { raw: (response) => response.destroy() }, 3],
    ["a long Retry-After", failing(429, {}, { "retry-after": "3600" }), 1],
    ["a far Retry-After date", failing(503, {}, { "retry-after": "Fri, 01 Jan 2100 00:00:00 GMT" }), 1],
    ["a spent quota", failing(429, { code: "insufficient_quota" }), 1],
    ["a spent budget", failing(422, { type: "budget_exceeded" }), 1],
  ])("after %s the next binding serves", async (_, reply, tries) => {
    const { chat, server, request } = await modelsRig(() => reply);
    expect(await chat()).toMatchObject({ reply: { content: "from the fallback" }, attempts: tries + 1 });
    expect(server.requests).toHaveLength(tries);
    expect(getEventListeners(request.signal, "abort")).toEqual([]);
  });

  test.each<[ModelReply, string, RegExp]>([
    [
      failing(400, { message: "no tools" }),
      "model_unavailable",
      /"default": first at http:\S+ answered 400: "no tools"/,
    ],
    [failing(401), "model_unavailable", /api_key/],
    [failing(404), "model_unavailable", /pull the model/],
    [{ status: 308 }, "model_unavailable", /Redirects/],
    [failing(400, { code: "context_length_exceeded" }), "context_overflow", /context_tokens/],
    [failing(400, { code: 400, type: "exceed_context_size_error" }), "context_overflow", /context_tokens/],
    [failing(500, { message: "litellm.ContextWindowExceededError: x" }), "context_overflow", /context_tokens/],
    [{ status: 400, body: { message: "This model's maximum context length is 8" } }, "context_overflow", /is 8/],
  ])("%j ends the call at once", async (reply, code, message) => {
    const { chat, server, fallback } = await modelsRig(() => reply);
    await expect(chat()).rejects.toMatchObject({ code, retryable: false, message: saying(message) });
    expect([server.requests.length, fallback.connections]).toEqual([1, 0]);
  });

  test.each([
    [{ error: "the reason" }],
    [[{ error: { code: 400, message: "the reason", status: "INVALID_ARGUMENT" } }]],
    [{ error: { message: "Provider returned error", metadata: { raw: '[{"error":{"message":"the reason"}}]' } } }],
    [{ object: "error", message: { detail: [{ msg: "the reason" }] } }],
    [{ detail: [{ msg: "the reason" }] }],
    ["the reason"],
  ])("the provider's reason is quoted from %j", async (body) => {
    const { chat } = await modelsRig(() => ({ status: 400, body }));
    await expect(chat()).rejects.toMatchObject({ message: saying(/400: "(Provider returned error, )?the reason/) });
  });

  test("a short Retry-After is waited out, unless it passes the deadline", async () => {
    const arrivals: number[] = [];
    const { chat, server } = await modelsRig(() =>
      arrivals.push(performance.now()) === 2 ? "ok" : failing(429, {}, { "retry-after": "2" }),
    );
    expect(await chat()).toMatchObject({ reply: { content: "ok" }, attempts: 2 });
    expect(Number(arrivals[1]) - Number(arrivals[0])).toBeGreaterThan(1900);
    expect((await chat({ deadline: Date.now() + 1900 })).binding.model).toBe("second");
    expect(server.requests).toHaveLength(3);
  });

  test("withheld headers are a named time-out", async () => {
    const { chat } = await modelsRig(never, { timeout_ms: 50 }, { base_url: "" });
    const message = saying(/tried 3 times, timed out after 50 ms/);
    await expect(chat()).rejects.toMatchObject({ code: "model_unavailable", retryable: true, message });
  });

  test("a spent quota is not retryable, and a refused connection is", async () => {
    const spent = await modelsRig(() => failing(429, { type: "insufficient_quota" }), {}, { base_url: "" });
    await expect(spent.chat()).rejects.toMatchObject({ code: "model_unavailable", retryable: false });
    const down = await modelsRig(undefined, { base_url: await refusingUrl() }, { base_url: "" });
    await expect(down.chat()).rejects.toMatchObject({ retryable: true, message: saying(/refused.*is running/) });
  });

  test("a stream that fails midway starts over under a higher attempt", async () => {
    const replies = [eventStream(delta({ content: "Hel" }), { error: { message: "lost", code: "500" } }), "Hello"];
    const { chat, tokens } = await modelsRig(() => replies.shift() ?? "");
    expect((await chat({ wantsTokens: true })).reply.content).toBe("Hello");
    expect(tokens).toEqual([
      ["Hel", 1],
      ["Hello", 2],
    ]);
  });

  test.each([false, true])("an abort closes the socket and rejects with its reason (streamed: %s)", async (stream) => {
    const controller = new AbortController();
    async function* stalling() {
      yield "a";
      if (!stream) controller.abort("cancelled");
      await never();
    }
    const { chat, server, fallback } = await modelsRig(() => ({ chunks: stalling() }), { stream, timeout_ms: 2 ** 40 });
    const onToken = () => controller.abort("cancelled");
    await expect(chat({ signal: controller.signal, onToken })).rejects.toBe("cancelled");
    await server.requests[0]?.closed;
    expect([server.requests.length, fallback.connections]).toEqual([1, 0]);
  });

  test("a message is short, and holds no key or query that the server echoed", async () => {
    const message = `Bad key sk-hush at http://up.test/v1?token=hush\0\n${"x".repeat(10_000)}`;
    const { chat } = await modelsRig(() => failing(401, { message }), { api_key: "sk-hush" });
    const failure = await chat().catch((error) => error.message);
    expect(failure).toContain("Bad key [redacted]");
    expect(failure).not.toContain("hush");
    expect(failure.length).toBeLessThan(500);
  });
});

describe("modes", () => {
  test.each(["self-hosted", "air-gapped"] as const)("%s never falls back to the outside", async (mode) => {
    for (const locality of ["external", "local"] as const) {
      const rig = await modelsRig(() => failing(402), {}, { locality });
      await expect(rig.chat({ mode })).rejects.toMatchObject({ code: "model_unavailable" });
      expect(rig.blocked).toEqual(locality === "local" ? ["127.0.0.2"] : []);
      expect(rig.fallback.connections).toBe(0);
    }
  });

  test("a mislabelled binding gives way to the next, for embeddings too", async () => {
    const outside = (await modelsRig()).fallback;
    const inside = (await modelsRig()).server;
    const rig = await modelsRig(undefined, { base_url: outside.url }, { base_url: inside.url, locality: "local" });
    expect((await rig.chat({ mode: "air-gapped" })).binding.model).toBe("second");
    expect(await rig.models.embed({ ...rig.request, mode: "air-gapped", text: "hi" })).toEqual(embeddingOf("hi"));
    expect([rig.blocked.length, outside.connections]).toEqual([2, 0]);
  });

  test.each([
    ["glm:cloud", false],
    ["gpt-oss:120b-CLOUD", false],
    ["word-cloud", true],
  ])("%s is permitted when self-hosted: %s", async (model, isPermitted) => {
    const { models, chat } = await modelsRig(undefined, { model });
    expect(models.isPermitted("default", "self-hosted")).toBe(isPermitted);
    expect((await chat()).binding.locality).toBe(isPermitted ? "local" : "external");
  });

  test("a model with no URL is not permitted", async () => {
    const { models, chat } = await modelsRig(undefined, { base_url: "" }, { base_url: "" });
    expect(models.isPermitted("default", "cloud-connected")).toBe(false);
    await expect(chat()).rejects.toMatchObject({ code: "model_unavailable", message: saying(/no binding/) });
  });
});

describe("context_tokens", () => {
  const say = (role: string, content: string): WireMessage => ({ role, content });
  const exchange = (id: string, size: number): WireMessage[] => [
    {
      role: "assistant",
      content: null,
      tool_calls: [{ id, type: "function", function: { name: "send", arguments: "{}" } }],
    },
    { role: "tool", tool_call_id: id, content: id.repeat(size) },
  ];
  const contentsOf = (messages: readonly WireMessage[]) => messages.map(({ role, content }) => [role, content]);
  const [system, task] = [say("system", "Be brief."), say("user", "The task.")];

  test.each(["refuse", "trim"] as const)("40 kB of input never reaches a 2k window (%s)", async (on_overflow) => {
    const { chat, server } = await modelsRig(undefined, { context_tokens: 2048, on_overflow });
    const messages = [system, say("user", "word ".repeat(8000))];
    await expect(chat({ messages })).rejects.toMatchObject({ code: "context_overflow" });
    await expect(chat({ messages: [task, ...exchange("a", 40_000)] })).rejects.toMatchObject({
      code: "context_overflow",
    });
    expect(server.connections).toBe(0);
  });

  test("a correction does not displace the task", async () => {
    const { chat } = await modelsRig(undefined, { context_tokens: 2048, on_overflow: "trim" });
    const retry = (size: number) => [say("assistant", "x".repeat(size)), asCorrection(say("user", "Try again."))];
    const latest = retry(3000);
    expect((await chat({ messages: [system, task, ...retry(3000), ...latest] })).sent).toEqual([
      system,
      task,
      ...latest,
    ]);
    await expect(chat({ messages: [system, task, ...retry(9000)] })).rejects.toMatchObject({
      code: "context_overflow",
    });
  });

  test("trimming drops the oldest whole exchanges, and no more than it must", async () => {
    const { chat, server } = await modelsRig(undefined, { context_tokens: 2048, on_overflow: "trim" });
    const [question, answer] = [say("user", "Earlier."), say("assistant", "Done.")];
    const sentOf = async (messages: WireMessage[]) => {
      const { sent } = await chat({ messages });
      expect(server.requests.at(-1)?.messages).toEqual(sent);
      return contentsOf(sent);
    };
    const earlier = [system, question, ...exchange("a", 9000), answer, task];
    expect(await sentOf(earlier)).toEqual(contentsOf([system, question, answer, task]));
    const recent = [...exchange("c", 2000), ...exchange("d", 2000)];
    expect(await sentOf([...earlier, ...exchange("b", 2000), ...recent])).toEqual(
      contentsOf([system, task, ...recent]),
    );
    expect(await sentOf([system, question, say("assistant", "x".repeat(9000)), task])).toEqual(
      contentsOf([system, task]),
    );
  });
});
