import { expect, test } from "vitest";
import { callsInTurn, httpTool, iterativeAgent, shareDeployment } from "../support/deployment.ts";
import type { ModelReply } from "../support/model-server.ts";

// The stand-in refuses a history that real servers refuse, so each run that goes on also shows that its history is valid.

const binding = { base_url: "${MODEL_URL}", model: "m", locality: "local" };
const integer = (name: string) => ({ type: "object", properties: { [name]: { type: "integer" } }, required: [name] });
const service = shareDeployment({
  registry: {
    models: {
      default: [binding],
      streamed: [{ ...binding, stream: true }],
      ollama: [{ ...binding, model: "ollama" }],
      small: [{ ...binding, context_tokens: 2048 }],
      trimming: [{ ...binding, context_tokens: 2048, on_overflow: "trim" }],
    },
    tools: {
      send: httpTool("send", { parameters: integer("to") }),
      pay: httpTool("pay", { approval: "always" }),
    },
    agents: {
      agent: iterativeAgent(["send", "pay"]),
      streamed: iterativeAgent(["pay"], { model: "streamed" }),
      typed: iterativeAgent(["send"], { output_schema: integer("a") }),
      ollama: iterativeAgent([], { model: "ollama" }),
      small: iterativeAgent(["send"], { model: "small" }),
      trimming: iterativeAgent([], { model: "trimming" }),
    },
  },
});

const run = async (fields: object = {}) =>
  (await service.api.invoke({ active_tool_set: ["send", "pay"], ...fields })).body;

test("bad arguments never run, the model is told, and the thread goes on", async () => {
  service.model.script(
    callsInTurn([["send", '{"to":']], [["send", "[1]"]], [["send", { to: "x" }]], [["send", { to: 1 }]]),
  );
  const { output } = await run({ thread_id: "bad" });
  expect(output).toMatch(/^done: (Error: the call was not run[^|]+\| ){3}{"ok":true}$/);
  expect(service.tools.requests).toMatchObject([{ body: { to: 1 } }]);
  service.model.script(callsInTurn([["no such\u0000tool \ud800", "{"]]));
  expect(await run({ thread_id: "bad" })).toMatchObject({
    status: "succeeded",
    events: [{ type: "agent.tool.unauthorized" }],
  });
});

test.each(["length", "tool_calls"])(
  "streamed arguments that stop short with %s are not repaired",
  async (finish_reason) => {
    service.model.script(({ turn }) =>
      turn > 0 ? "ok" : { calls: [{ name: "pay", arguments: '{"amount":12' }], finish_reason },
    );
    expect(await run({ agent_id: "streamed" })).toMatchObject({ status: "succeeded", actions: [], events: [] });
    expect(service.tools.requests).toEqual([]);
  },
);

test("calls that share an id each run, and each needs its own approval", async () => {
  const pay = (amount: number) => ({ id: "call_0", name: "pay", arguments: { amount } });
  service.model.script(({ turn }) => [{ calls: [pay(1), pay(2)] }, { calls: [pay(3)] }][turn] ?? "ok");
  let envelope = await run();
  const approved: number[] = [];
  while (envelope.status === "awaiting_approval") {
    approved.push(envelope.approvals[0].arguments.amount);
    envelope = (await service.api.decide(envelope.approvals[0])).body;
  }
  expect([envelope.status, approved.sort()]).toEqual(["succeeded", [1, 2, 3]]);
  expect(service.tools.requests.map(({ body }) => body.amount).sort()).toEqual([1, 2, 3]);
});

const CALL = '{"name":"send","arguments":{"to":1}}';

test.each([CALL, `<tool_call>${CALL}</tool_call>`])(
  "a call written as text is flagged and not run: %s",
  async (text) => {
    service.model.script(() => text);
    expect(await run()).toMatchObject({
      failure: { code: "model_invalid_reply" },
      warnings: [expect.stringContaining("as text")],
    });
    expect(service.tools.requests).toEqual([]);
  },
);

test.each(['<think>{"a":0}</think>{"a":1}', 'hmm</think>{"a":1}', '```json\n{"a":1}\n```'])(
  "reasoning and fences are dropped: %j",
  async (text) => {
    service.model.script(() => text);
    expect(await run({ agent_id: "typed" })).toMatchObject({ output: { a: 1 }, usage: { model_calls: 1 } });
  },
);

test.each<[string, ModelReply, string, number]>([
  ["only reasoning", { content: null, reasoning: "hi" }, "model_invalid_reply", 3],
  ["a cut-off answer", { content: '{"a":1}', finish_reason: "length" }, "model_invalid_reply", 3],
  ["half an answer that claims to be whole", '{"a":', "output_invalid", 3],
  ["an answer off its schema", '{"a":"x"}', "output_invalid", 3],
  ["no choices", { status: 200, body: { choices: [] } }, "model_invalid_reply", 1],
  ["HTML", { status: 200, body: "<html>" }, "model_invalid_reply", 1],
  ["a context overflow", { status: 400, body: { error: { code: "context_length_exceeded" } } }, "context_overflow", 1],
])("no success comes of %s", async (_name, reply, code, tries) => {
  service.model.script(() => reply);
  expect(await run({ agent_id: "typed" })).toMatchObject({ status: "failed", output: null, failure: { code } });
  expect(service.model.requests).toHaveLength(tries);
});

test("an answer off its schema is repaired by telling the model why", async () => {
  service.model.script(({ input }) => (input.includes("must be") ? '{"a":1}' : '{"a":"x"}'));
  expect(await run({ agent_id: "typed" })).toMatchObject({ output: { a: 1 }, usage: { model_calls: 2 } });
});

test("an agent with both tools and a schema calls the tool and gives a valid answer", async () => {
  service.model.script(({ turn, body }) =>
    turn > 0 || body.response_format ? '{"a":1}' : { calls: [{ name: "send", arguments: { to: 1 } }] },
  );
  expect(await run({ agent_id: "typed" })).toMatchObject({ output: { a: 1 }, usage: { tool_calls: 1 } });
});

test("with no tool allowed, the request names none", async () => {
  expect(await run({ active_tool_set: [] })).toMatchObject({ status: "succeeded" });
  expect(Object.keys(service.model.requests[0].body).filter((key) => key.includes("tool"))).toEqual([]);
});

test("a prompt too long for the window is refused or openly trimmed", async () => {
  for (const agent_id of ["small", "trimming"])
    expect(await run({ agent_id, input: "word ".repeat(8000) })).toMatchObject({
      failure: { code: "context_overflow" },
    });
  expect(service.model.requests).toEqual([]);

  const turn = (word: string) => run({ agent_id: "trimming", thread_id: "long", input: word.repeat(700) });
  expect(await turn("first")).toMatchObject({ status: "succeeded", warnings: [] });
  expect(await turn("later")).toMatchObject({ status: "succeeded", warnings: [expect.stringContaining("left out")] });
  expect(service.model.requests[1].messages.map(({ content }) => content)).toEqual([
    "You are a test.",
    "later".repeat(700),
  ]);
});

test("what overflowed one turn of a thread is not carried into the next", async () => {
  const turn = (input: string) => run({ agent_id: "small", thread_id: "overflow", input });
  const overflow = { failure: { code: "context_overflow" } };
  const long = "word ".repeat(8000);
  expect(await turn("Hello.")).toMatchObject({ status: "succeeded" });
  expect([await turn(long), await turn(long)]).toMatchObject([overflow, overflow]);
  expect(await turn("Again.")).toMatchObject({ status: "succeeded", warnings: [] });
  expect(service.model.requests[1].messages.slice(1).map(({ content }) => content)).toEqual(["Hello.", "ok", "Again."]);

  service.tools.handle(() => ({ body: long }));
  service.model.script(({ input }) => (input === "Send." ? { calls: [{ name: "send", arguments: { to: 1 } }] } : "ok"));
  expect(await turn("Send.")).toMatchObject(overflow);
  expect(await turn("And now?")).toMatchObject({ output: "ok", warnings: [expect.stringContaining("left out")] });
});

test("the window of an Ollama is learnt from it, and a reply to a cut prompt is never used", async () => {
  const long = "word ".repeat(4800);
  const message = expect.stringMatching(/server's window of 4096.*OLLAMA_CONTEXT_LENGTH/);
  expect(await run({ agent_id: "ollama", input: long })).toMatchObject({
    failure: { code: "context_overflow", message },
  });
  service.model.requests.length = 0;
  expect(await run({ agent_id: "ollama", input: long })).toMatchObject({ failure: { message } });
  expect(service.model.requests).toEqual([]);
  expect(await run({ agent_id: "ollama" })).toMatchObject({ output: "ok", warnings: [] });
  service.model.script(() => ({ content: "ok", usage: { prompt_tokens: 4096 } }));
  expect(await run({ agent_id: "ollama" })).toMatchObject({ failure: { code: "context_overflow" } });
});

test("a model that always calls a tool gets exactly 30 turns, and the thread is still usable", async () => {
  service.model.script(({ turn, input }) =>
    input === "Stop." ? "Stopped." : { calls: [{ name: "send", arguments: { to: turn } }] },
  );
  expect(await run({ thread_id: "loop", limits: { max_steps: 30 } })).toMatchObject({
    failure: { code: "limit_exceeded", limit: "max_steps" },
  });
  expect(service.model.requests).toHaveLength(30);
  expect(await run({ thread_id: "loop", limits: { max_tool_calls: 0 } })).toMatchObject({
    failure: { limit: "max_tool_calls" },
  });
  expect(await run({ thread_id: "loop", input: "Stop." })).toMatchObject({ output: "Stopped." });
  expect(service.tools.requests).toHaveLength(30);
});
