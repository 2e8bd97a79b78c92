import { describe, expect, test, vi } from "vitest";
import { stringifyJson } from "../../src/contract/json.ts";
import { unfence } from "../../src/models/answer-text.ts";
import { writeForEver } from "../support/loopback.ts";
import type { Completion } from "../support/model-server.ts";
import { delta, eventStream, modelsRig } from "../support/models-rig.ts";
import { startToolServer } from "../support/tool-server.ts";
import { closedAfterTest } from "../support/toolbox.ts";

vi.setConfig({ testTimeout: 60_000 });

const FAULTY = { arguments: null, fault: expect.any(String) };

describe.each([false, true])("streamed: %s", (stream) => {
  async function replyTo(completion: Completion) {
    return (await (await modelsRig(() => completion, { stream })).chat()).reply;
  }

  test.each([
    '{"to":',
    "[1]",
    '"{}"',
    '{"amount":12',
    '{"a":1}{"a":1}',
    `${'{"a":'.repeat(50_000)}1${"}".repeat(50_000)}`,
  ])("bad arguments %# are a fault that spares the next call", async (text) => {
    const { calls } = await replyTo({
      calls: [
        { name: "send", arguments: text },
        { name: "send", arguments: { to: "a" } },
      ],
    });
    expect(calls).toEqual([
      { name: "send", ...FAULTY },
      { name: "send", arguments: { to: "a" } },
    ]);
  });

  test.each([
    ["", "{}"],
    [" null ", "{}"],
    ['{"id":"9007199254740993","n":6.02e+23}', '{"id":"9007199254740993","n":6.02e+23}'],
    ['{"id":1873450921756430337,"a":[-1e999]}', '{"id":1873450921756430337,"a":[-1e999]}'],
    ['{"__proto__":{"a":"\\u0000"}}', '{"__proto__":{"a":"\\u0000"}}'],
  ])("arguments %j are taken", async (text, expected) => {
    const { calls } = await replyTo({ calls: [{ name: "send", arguments: text }] });
    expect(stringifyJson(calls[0]?.arguments)).toBe(expected);
  });

  test.each(["length", "max_tokens", "content_filter"])("no call is runnable after %s", async (finish_reason) => {
    const calls = [
      { name: "send", arguments: { amount: 12 } },
      { name: "send", arguments: "" },
    ];
    expect((await replyTo({ calls, finish_reason })).calls).toMatchObject([FAULTY, FAULTY]);
  });

  test("calls that share an id are all kept", async () => {
    const calls = ["a", "b"].map((to) => ({ name: "send", arguments: { to }, id: "call_0" }));
    expect((await replyTo({ calls })).calls.map((call) => call.arguments)).toEqual([{ to: "a" }, { to: "b" }]);
  });

  test("names and the number of calls are bounded", async () => {
    const { calls } = await replyTo({ calls: [{ name: "x".repeat(10_000) }, { name: "" }] });
    expect(calls).toMatchObject([{ name: `${"x".repeat(127)}…`, ...FAULTY }, FAULTY]);
    const flood = replyTo({ calls: Array(1025).fill({ name: "send" }) });
    await expect(flood).rejects.toMatchObject({ code: "model_invalid_reply" });
  });

  test.each([
    ['<think>{"a":0}</think>{"a":1}', '{"a":1}', '{"a":0}'],
    ['hmm</think>{"a":1}', '{"a":1}', "hmm"],
    ['{"a":0}</think>{"a":1}', '{"a":1}', '{"a":0}'],
    ["\n<thinking>a</thinking>\n[THINK]b[/THINK]\n\nyes", "yes", "ab"],
    ['{"tag":"</think>"}', '{"tag":"</think>"}', undefined],
    ["Close it with `</think>`.", "Close it with `</think>`.", undefined],
    ["Qwen writes <think>x</think> first.", "Qwen writes <think>x</think> first.", undefined],
    ["  a <thin", "  a <thin", undefined],
  ])("%j, a character at a time, is the answer %j", async (text, content, reasoning) => {
    expect(await replyTo({ chunks: text })).toEqual({ content, reasoning, calls: [], finish_reason: "stop" });
  });

  test.each<[Completion, string | undefined]>([
    [{ content: null, reasoning: "hi" }, "empty"],
    [{ content: "<think>never closed" }, "empty"],
    [{ content: " \n" }, "empty"],
    [{ content: '{"a":', finish_reason: "length" }, "cut_off"],
    [{ content: "so", finish_reason: "content_filter" }, "filtered"],
    [{ content: 'On it. <tool_call>{"name":"send","arguments":{}}</tool_call>' }, "call_as_text"],
    [{ content: '{"name":"send","arguments":{"to":"a"}}' }, "call_as_text"],
    [{ content: '```json\n[{"name":"send","parameters":{}}]\n```' }, "call_as_text"],
    [{ content: '{"name":"resnet","parameters":25}' }, undefined],
    [{ content: '<think><tool_call></think>{"name":"send"}' }, undefined],
  ])("%j has the defect %s", async (completion, defect) => {
    const reply = await replyTo(completion);
    expect([reply.defect, reply.calls]).toEqual([defect, []]);
  });

  test("what looks like a call is an answer where no tool was offered", async () => {
    const { chat } = await modelsRig(() => '{"name":"send","arguments":{}}', { stream });
    expect((await chat({ tools: [] })).reply.defect).toBeUndefined();
  });

  test.each([
    [{ status: 200, body: { choices: [] } }, "no message"],
    [{ status: 200, body: { error: { message: "upstream fell over" } } }, "upstream fell over"],
    [{ status: 200, body: "<html>Sign in</html>", headers: { "content-type": "text/html" } }, "not JSON"],
    [{ status: 200, body: "" }, "OpenAI-compatible"],
    [{ status: 200, body: { choices: [{ message: { content: 5 } }] } }, "not text"],
  ])("the malformed 200 %j is named, after one attempt", async (reply, cause) => {
    const { chat, server } = await modelsRig(() => reply, { stream });
    await expect(chat()).rejects.toMatchObject({
      code: "model_invalid_reply",
      message: expect.stringContaining(cause),
    });
    expect(server.requests).toHaveLength(1);
  });

  test("usage is reported, or else null with an estimate", async () => {
    const { chat, server } = await modelsRig(undefined, { stream, price: { input: 1, output: 2 } });
    expect((await chat()).usage).toEqual({ input_tokens: 10, output_tokens: 5, counted_tokens: 15, cost_usd: 0.00002 });
    for (const usage of [null, { prompt_tokens: 0, completion_tokens: 0 }, { prompt_tokens: -5, cost: -1 }]) {
      server.script(() => ({ content: "word ".repeat(1000), usage }));
      const { counted_tokens, ...rest } = (await chat()).usage;
      expect(rest).toEqual({ input_tokens: null, output_tokens: null, cost_usd: null });
      expect(counted_tokens).toBeGreaterThan(1000);
    }
  });

  test.each([{ prompt_tokens_details: { cached_tokens: 600 } }, { prompt_cache_hit_tokens: 600 }])(
    "cached tokens, reported as %j, have their own price",
    async (cached) => {
      const usage = { prompt_tokens: 1000, completion_tokens: 10, ...cached };
      const price = { input: 10, output: 100, cached_input: 1 };
      const { chat } = await modelsRig(() => ({ content: "ok", usage }), { stream, price });
      expect((await chat()).usage).toMatchObject({ cached_tokens: 600, cost_usd: (4000 + 600 + 1000) / 1e6 });
    },
  );

  test("cost comes from LiteLLM's header, then usage.cost, before the price", async () => {
    const { chat, server } = await modelsRig(undefined, { stream, price: { input: 1, output: 2 } });
    const costWith = async (header: string) => {
      server.script(() => ({ content: "ok", usage: { cost: 0.5 }, headers: { "x-litellm-response-cost": header } }));
      return (await chat()).usage.cost_usd;
    };
    const costs = [await costWith("2.7e-05"), await costWith("None"), await costWith(""), await costWith("0")];
    expect(costs).toEqual([0.000027, 0.5, 0.5, stream ? 0.5 : 0]);
  });
});

test("a long number in arguments that come as an object is exact, wherever a stream is cut", async () => {
  const args = '{"id":1873450921756430337,"amount":123456789012345.678901,"to":"Łódź"}';
  const message = `{"tool_calls":[{"function":{"name":"send","arguments":${args}}}]}`;
  const body = `{"choices":[{"message":${message},"finish_reason":"stop"}],"usage":{"cost":0.10000000000000001}}`;
  const { chat, server } = await modelsRig(() => ({ status: 200, body }));
  const read = async (wantsTokens: boolean) => {
    const { reply, usage } = await chat({ wantsTokens });
    return [stringifyJson(reply.calls[0]?.arguments), usage.cost_usd];
  };
  expect(await read(false)).toEqual([args, 0.1]);
  const stream = Buffer.from(`: it's "on\n\ndata: ${body}\n\n`);
  for (const cut of [0, stream.indexOf("756430337"), stream.indexOf("ó") + 1]) {
    server.script(() => ({
      raw(response) {
        response.writeHead(200, { "content-type": "text/event-stream" });
        response.write(stream.subarray(0, cut), () => response.end(stream.subarray(cut)));
      },
    }));
    expect(await read(true)).toEqual([args, 0.1]);
  }
});

test("an embedding may be written with more digits than a double has", async () => {
  const body = '{"data":[{"embedding":[0.10000000000000001,-0.023064255714416504321]}]}';
  const server = await closedAfterTest(startToolServer(() => ({ body })));
  const { models, request } = await modelsRig(undefined, { base_url: server.url });
  expect(await models.embed({ ...request, text: "hi" })).toEqual([0.1, Number("-0.023064255714416504321")]);
});

describe("streams", () => {
  const piece = (members: object, name: string | undefined, given: unknown) =>
    delta({ tool_calls: [{ ...members, function: { name, arguments: given } }] });
  const [a, b] = ['{"to":"a"}', '{"to":"b"}'];

  test.each([
    ["index 0 for every call", [piece({ index: 0, id: "x" }, "send", a), piece({ index: 0, id: "y" }, "send", b)]],
    ["no index and no id", [piece({}, "send", a), piece({}, "send", b)]],
    ["arguments as objects", [piece({ index: 0 }, "send", { to: "a" }), piece({ index: 1 }, "send", { to: "b" })]],
    [
      "calls interleaved, and the name repeated",
      [piece({ index: 0 }, "send", '{"to":'), piece({ index: 1 }, "send", b), piece({ index: 0 }, "send", '"a"}')],
    ],
    [
      "a new id on every piece",
      [
        piece({ index: 0, id: "x" }, "send", ""),
        piece({ index: 0, id: "y" }, "send", a),
        piece({ index: 1 }, "send", b),
      ],
    ],
  ])("calls are put together with %s", async (_, pieces) => {
    const { chat } = await modelsRig(() => eventStream({ choices: [] }, ...pieces, delta({}, "stop"), "[DONE]"));
    expect((await chat()).reply.calls).toEqual(["a", "b"].map((to) => ({ name: "send", arguments: { to } })));
  });

  test.each([
    ["ends with no finish reason", [delta({ content: '{"a":' })]],
    ["ends after a call, with no finish reason", [piece({ index: 0 }, "send", a), "[DONE]"]],
    ["is aborted by the server", [piece({ index: 0 }, "send", a), delta({}, "abort")]],
    ["has an event that is not JSON", [delta({ content: "a" }), "{oops", delta({}, "stop")]],
    ["has an error with no code", [delta({ content: "a" }), { error: { message: "lost" } }]],
  ])("nothing is kept of one that %s, and the request is sent again", async (_, events) => {
    const replies = [eventStream(...events), "whole"];
    const { chat } = await modelsRig(() => replies.shift() ?? "");
    expect(await chat({ wantsTokens: true })).toMatchObject({ reply: { content: "whole", calls: [] }, attempts: 2 });
  });

  test("a last event needs no blank line, and a server may answer a request for a stream with JSON", async () => {
    const body = `data: ${JSON.stringify(delta({ content: "a" }, "stop"))}`;
    const { chat, server } = await modelsRig(() => ({
      status: 200,
      body,
      headers: { "content-type": "text/event-stream" },
    }));
    expect((await chat({ wantsTokens: true })).reply.content).toBe("a");
    server.script(() => ({ status: 200, body: { choices: [{ message: { content: "b" } }] } }));
    expect((await chat({ wantsTokens: true })).reply.content).toBe("b");
    expect(server.requests).toHaveLength(2);
  });

  test("tokens arrive while the reply is open, less the reasoning", async () => {
    const { chat } = await modelsRig(() => ({ chunks: pieces() }));
    const seen: string[] = [];
    let onFirstToken = () => {};
    async function* pieces() {
      const hasArrived = new Promise<void>((resolve) => (onFirstToken = resolve));
      yield* ["<thi", "nk>hush</th", "ink>\nHel"];
      await hasArrived;
      yield "lo";
    }
    await chat({ wantsTokens: true, onToken: (text) => seen.push(text) && onFirstToken() });
    expect(seen).toEqual(["Hel", "lo"]);
  });

  test("tokens start over when a lone closing tag shows that they were reasoning", async () => {
    const { chat, tokens } = await modelsRig(() => ({ chunks: ["hmm</", "think>", "yes"] }));
    expect((await chat({ wantsTokens: true })).attempts).toBe(1);
    expect(tokens).toEqual([
      ["hmm", 1],
      ["yes", 2],
    ]);
  });

  test.each([
    ["application/json", " ".repeat(60_000)],
    ["text/event-stream", `data: ${JSON.stringify(delta({ content: "x".repeat(60_000) }))}\n\n`],
    ["text/event-stream", `: ${"x".repeat(60_000)}\n\n`],
    ["text/event-stream", `data: ${"x".repeat(60_000)}`],
  ])("endless %s (%#) is given up, and its socket closed", async (type, text) => {
    const { chat, server } = await modelsRig(() => ({
      raw: (response) => writeForEver(response.writeHead(200, { "content-type": type }), text),
    }));
    await expect(chat()).rejects.toMatchObject({
      code: "model_invalid_reply",
      message: expect.stringMatching(/ over /),
    });
    await server.requests[0]?.closed;
  });
});

test.each([
  ['```json\n{"n":1}\n```', '{"n":1}'],
  ["\n```\r\n  a\r\n```\n", "  a"],
  ['```json {"n":1}```', ' {"n":1}'],
  ["````md\n```js\na\n```\n````", "```js\na\n```"],
  ["```\na\n```\nand\n```\nb\n```", undefined],
  ["See:\n```\na\n```", undefined],
  ["```json\n{", undefined],
  ["```", undefined],
])("unfence(%j)", (text, inner) => expect(unfence(text)).toBe(inner ?? text));
