import fc from "fast-check";
import { describe, expect, test } from "vitest";
import type { WireMessage } from "../../src/contract/chat.ts";
import type { JsonObject } from "../../src/contract/json.ts";
import { bindingSchema } from "../../src/definitions/model.ts";
import { endpointOf } from "../../src/models/bindings.ts";
import { asCorrection } from "../../src/models/context-window.ts";
import { plainConversation } from "../../src/models/plain-conversation.ts";
import { portableParameters } from "../../src/models/portable-schema.ts";
import { quirksKnownOf } from "../../src/models/quirks.ts";
import { plainError } from "../support/dialects.ts";
import { eventStream, modelsRig } from "../support/models-rig.ts";

const text = { type: "string" };
const ANSWER = { type: "object", properties: { a: text } };
const user = (content: WireMessage["content"]): WireMessage => ({ role: "user", content });
const exchange = (id: string): WireMessage[] => [
  {
    role: "assistant",
    content: null,
    tool_calls: [{ id, type: "function", function: { name: "send", arguments: "{}" } }],
  },
  { role: "tool", tool_call_id: id, content: `result of ${id}` },
];

describe("a tool's schema", () => {
  const object = (properties: JsonObject, more: JsonObject = {}) => ({ type: "object", properties, ...more });

  test.each<[string, JsonObject, JsonObject]>([
    ["a bare object", { type: "object" }, object({}, { additionalProperties: true })],
    [
      "a reference, with words of its own",
      object({ a: { $ref: "#/$defs/a~1b", description: "A" } }, { $schema: "x", $defs: { "a/b": text } }),
      object({ a: { ...text, description: "A" } }),
    ],
    ["a reference at the root", { $ref: "#/definitions/a", definitions: { a: ANSWER } }, ANSWER],
    ["one that holds itself", object({ next: { $ref: "#" } }), object({ next: { type: "object" } })],
    ["members named like keywords", object({ $ref: text, const: text }), object({ $ref: text, const: text })],
    ["an array of anything", object({ a: { type: "array" } }), object({ a: { type: "array", items: {} } })],
    [
      "allOf",
      { allOf: [object({ a: text }, { required: ["a"] }), object({ b: text }, { required: ["b"] })] },
      object({ a: text, b: text }, { required: ["a", "b"] }),
    ],
    [
      "oneOf at the root",
      {
        oneOf: ["a", "b"].map((name) => object({ kind: { const: name }, [name]: text }, { required: ["kind", name] })),
      },
      object({ kind: { anyOf: [{ enum: ["a"] }, { enum: ["b"] }] }, a: text, b: text }, { required: ["kind"] }),
    ],
  ])("is sent in a portable form: %s", (_, schema, portable) => {
    expect(portableParameters(schema)).toEqual(portable);
  });

  test("stays small where each reference points at two more", () => {
    const level = (depth: number) =>
      object({ a: { $ref: `#/$defs/${depth + 1}` }, b: { $ref: `#/$defs/${depth + 1}` } });
    const $defs = Object.fromEntries(Array.from({ length: 50 }, (_, depth) => [depth, level(depth)]));
    expect(JSON.stringify(portableParameters({ $ref: "#/$defs/0", $defs })).length).toBeLessThan(200_000);
  });
});

test("any history is sent in alternating turns, with nothing lost", async () => {
  const { chat } = await modelsRig(undefined, { model: "mistral" });
  const kinds = fc.array(fc.constantFrom("user", "assistant", "empty", "correction", "call"), { minLength: 1 });
  const property = fc.asyncProperty(kinds, async (chosen) => {
    const messages = chosen.flatMap((kind, index): WireMessage | WireMessage[] => {
      if (kind === "call") return exchange(`call-${index}`);
      if (kind === "correction") return asCorrection(user(`said ${index}.`));
      return kind === "empty" ? { role: "assistant", content: "" } : { role: kind, content: `said ${index}.` };
    });
    const { sent, attempts } = await chat({ messages, schemas: [ANSWER] });
    expect(attempts).toBe(1);
    for (const { content } of messages) expect(JSON.stringify(sent)).toContain(content ?? "");
    expect(plainConversation(JSON.parse(JSON.stringify(sent)))).toEqual(plainConversation(messages));
  });
  await fc.assert(property, { seed: 12, numRuns: 150 });
});

test("a turn works out only its new messages, and keeps the others as they were sent", async () => {
  const { chat } = await modelsRig();
  const lookedUp: string[] = [];
  const originOf = (id: string) => void lookedUp.push(id);
  const history = [user("a"), user("b"), ...exchange("one")];
  const first = await chat({ messages: history, originOf, schemas: [] });
  const second = await chat({ messages: [...history, ...exchange("two")], originOf });
  expect(first.sent.map((message, index) => message === second.sent[index])).toEqual([true, true, true]);
  expect(lookedUp).toEqual(["one", "two"]);
});

describe("response_format", () => {
  test.each([
    [undefined, ANSWER, "json_schema"],
    [undefined, { type: "object", properties: { a: {} } }, "json_object"],
    [undefined, { type: "array", items: text }, undefined],
    ["json_object", ANSWER, "json_object"],
    ["none", ANSWER, undefined],
  ] as const)("set to %s, with the schema %j, is sent as %s", async (response_format, schema, type) => {
    const { chat, server } = await modelsRig(undefined, { response_format });
    await chat({ tools: [], schemas: [schema] });
    expect(server.requests[0]?.body.response_format?.type).toBe(type);
    expect(server.requests[0]?.messages[0]?.content).toContain(JSON.stringify(schema));
  });

  test("is stepped down once for a server that refuses it, unless the binding sets it", async () => {
    const formats = (requests: { body: { response_format?: JsonObject } }[]) =>
      requests.map(({ body }) => body.response_format?.type);
    const { chat, server } = await modelsRig(undefined, { model: "deepseek" });
    await chat({ tools: [], schemas: [ANSWER] });
    await chat({ tools: [], schemas: [ANSWER] });
    expect(formats(server.requests)).toEqual(["json_schema", "json_object", "json_object"]);
    const fixed = await modelsRig(undefined, { model: "deepseek", response_format: "json_schema" });
    await expect(fixed.chat({ tools: [], schemas: [ANSWER] })).rejects.toThrow(/unavailable now/);
  });

  test("is not given up for good because of a refusal that no change mends", async () => {
    const { chat, server } = await modelsRig(() => plainError(400, "Something about response_format"));
    await expect(chat({ tools: [], schemas: [ANSWER] })).rejects.toThrow(/Something about/);
    expect(server.requests).toHaveLength(3);
    server.script(() => "{}");
    await chat({ tools: [], schemas: [ANSWER] });
    expect(server.requests[3]?.body.response_format.type).toBe("json_schema");
  });
});

test("reasoning is kept from a server that refuses to have it back", async () => {
  const refusal = plainError(400, "'messages.1' : property 'reasoning_content' is unsupported");
  const { chat } = await modelsRig(({ messages, turn }) => {
    if (messages[1]?.reasoning_content) return refusal;
    return turn === 0 ? { calls: [{ name: "send" }], reasoning: "hm" } : "ok";
  });
  const { provider } = await chat();
  const originOf = () => provider && { provider, index: 0 };
  expect(provider?.message).toEqual({ reasoning_content: "hm" });
  expect((await chat({ messages: [user("a"), ...exchange("one")], originOf })).reply.content).toBe("ok");
});

describe("the Responses API", () => {
  test.each([
    ["https://api.openai.com/v1", "gpt-6.1-terra", undefined, true],
    ["https://api.openai.com/v1", "gpt-6.1-terra", "chat", false],
    ["https://api.openai.com/v1", "gpt-4.1", undefined, false],
    ["http://proxy:4000/v1", "gpt-6.1-terra", undefined, false],
  ])("is used from the start at %s for %s, with api %s: %s", (base_url, model, api, isUsed) => {
    const endpoint = endpointOf(bindingSchema.parse({ base_url, model, api }));
    expect(endpoint && quirksKnownOf(endpoint).has("responses_api")).toBe(isUsed);
  });

  test("is taken up when a model asks for it, unless the binding says chat", async () => {
    const unset = await modelsRig(undefined, { model: "openai-reasoning" });
    await unset.chat();
    await unset.chat();
    expect(unset.server.requests.map(({ path }) => path)).toEqual([
      "/v1/chat/completions",
      "/v1/responses",
      "/v1/responses",
    ]);
    const fixed = await modelsRig(undefined, { model: "openai-reasoning", api: "chat" });
    await fixed.chat();
    expect(fixed.server.requests[1]).toMatchObject({
      path: "/v1/chat/completions",
      body: { reasoning_effort: "none" },
    });
  });

  test("gets parameters, images and files in its own form, and stores nothing", async () => {
    const parameters = { max_tokens: 9, reasoning_effort: "low", store: true, previous_response_id: "resp_1" };
    const { chat, server } = await modelsRig(undefined, { api: "responses", parameters });
    const [url, file] = [
      "data:image/png;base64,iVBORw0KGgo=",
      { filename: "a.pdf", file_data: "data:application/pdf;base64,JVBERi0=" },
    ];
    await chat({
      messages: [
        user([
          { type: "text", text: "See." },
          { type: "image_url", image_url: { url } },
          { type: "file", file },
        ]),
      ],
      parameters: { tool_choice: { type: "function", function: { name: "send" } } },
    });
    const content = [
      { type: "input_text", text: "See." },
      { type: "input_image", image_url: url, detail: "auto" },
      { type: "input_file", ...file },
    ];
    expect(server.requests[0]?.body).toEqual({
      model: "first",
      input: [{ role: "user", content }],
      tools: [expect.objectContaining({ name: "send", strict: false })],
      tool_choice: { type: "function", name: "send" },
      max_output_tokens: 9,
      reasoning: { effort: "low" },
      store: false,
      include: ["reasoning.encrypted_content"],
    });
  });

  test.each([false, true])("a reply is read whole, or as cut off (streamed: %s)", async (stream) => {
    const reply = { chunks: ["On ", "it."], calls: [{ name: "send" }] };
    const { chat, server, tokens } = await modelsRig(() => reply, { api: "responses", stream });
    const { reply: first, provider } = await chat();
    expect(first).toMatchObject({ content: "On it.", reasoning: "I think.", calls: [{ name: "send", arguments: {} }] });
    expect(tokens.map(([piece]) => piece)).toEqual(stream ? reply.chunks : []);
    const [call, result] = exchange("one") as [WireMessage, WireMessage];
    const originOf = () => provider && { provider, index: 0 };
    const { sent } = await chat({ messages: [user("a"), { ...call, content: "On it." }, result], originOf });
    expect(server.requests[1]?.messages).toEqual(sent);
    server.script(() => ({ ...reply, finish_reason: "length" }));
    expect((await chat()).reply.calls).toMatchObject([{ arguments: null }]);
  });

  test.each([
    [{ type: "response.output_text.delta", delta: "Hel" }],
    [{ type: "error", code: "server_error", message: "lost" }],
    [{ type: "response.failed", response: { status: "failed", error: { code: "server_error", message: "lost" } } }],
  ])("a stream that ends on %j is sent again", async (event) => {
    const replies = [eventStream(event), "Hello"];
    const { chat } = await modelsRig(() => replies.shift() ?? "", { api: "responses", stream: true });
    expect(await chat()).toMatchObject({ reply: { content: "Hello" }, attempts: 2 });
  });
});
