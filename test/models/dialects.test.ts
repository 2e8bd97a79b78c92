import { describe, expect, test } from "vitest";
import { callsInTurn, httpTool, iterativeAgent, shareDeployment } from "../support/deployment.ts";
import { DIALECTS, plainError } from "../support/dialects.ts";
import type { ModelRequest, ModelScript } from "../support/model-server.ts";

// Every dialect of the stand-in, through every scenario. Each refuses what its provider refuses.

const PROVIDERS: Record<string, { model: string; api?: string; parameters?: object }> = {
  "openai-chat": { model: "openai", parameters: { max_tokens: 500 } },
  "openai-responses": { model: "openai-reasoning", api: "responses", parameters: { max_tokens: 500 } },
  "claude-litellm": { model: "claude-litellm", parameters: { thinking: { type: "enabled", budget_tokens: 1024 } } },
  "gemini-litellm": { model: "gemini-litellm" },
  gemini: { model: "gemini" },
  deepseek: { model: "deepseek" },
  mistral: { model: "mistral" },
  openrouter: { model: "openrouter" },
  vllm: { model: "vllm" },
};
const NAMES = Object.keys(PROVIDERS);
/** Each dialect falls back to two others, and so is also the fallback of two. */
const fallbacksOf = (name: string) => [1, 4].map((step) => NAMES[(NAMES.indexOf(name) + step) % NAMES.length]);
const PAIRS = NAMES.flatMap((from) => fallbacksOf(from).map((to) => [from, to] as const));

const bindingOf = (name: string, more: object = {}) => ({ base_url: "${MODEL_URL}", ...PROVIDERS[name], ...more });
const address = { type: "object", properties: { city: { type: "string" } }, required: ["city"] };
const OBJECT_SCHEMA = { type: "object", properties: { to: { $ref: "#/$defs/address" } }, $defs: { address } };
const TOOLS = ["send", "pay", "bare", "either"];

const service = shareDeployment({
  registry: {
    models: Object.fromEntries([
      ...NAMES.map((name) => [name, [bindingOf(name)]]),
      ...NAMES.map((name) => [`${name}-streamed`, [bindingOf(name, { stream: true })]]),
      ...PAIRS.map(([from, to]) => [`${from}-to-${to}`, [bindingOf(from), bindingOf(to)]]),
    ]),
    tools: {
      send: httpTool("send", { parameters: OBJECT_SCHEMA }),
      pay: httpTool("pay", { approval: "always" }),
      bare: httpTool("bare", { parameters: { type: "object" } }),
      either: httpTool("either", {
        parameters: { type: "object", oneOf: [address, { properties: { ids: { type: "array" } }, required: ["ids"] }] },
      }),
    },
    agents: Object.fromEntries([
      ...NAMES.flatMap((model) => [
        [model, iterativeAgent(TOOLS, { model, memory_profile: { working_memory: "thread" } })],
        [`${model}-streamed`, iterativeAgent(TOOLS, { model: `${model}-streamed` })],
        [`${model}-object`, iterativeAgent(["send"], { model, output_schema: OBJECT_SCHEMA })],
        [`${model}-array`, iterativeAgent([], { model, output_schema: { type: "array", items: address } })],
        [`${model}-voter`, iterativeAgent([], { model })],
        [`${model}-panel`, { execution_pattern: "consensus", voters: [`${model}-voter`, `${model}-voter`] }],
      ]),
      ...PAIRS.map(([from, to]) => [`${from}-to-${to}`, iterativeAgent(TOOLS, { model: `${from}-to-${to}` })]),
    ]),
  },
});

const run = async (agent_id: string, more: object = {}) =>
  (await service.api.invoke({ agent_id, active_tool_set: TOOLS, ...more })).body;
const accepted = () => service.model.requests.filter(({ refusal }) => !refusal);
const refusals = () => service.model.requests.flatMap(({ refusal }) => refusal ?? []);
const holds = (request: ModelRequest | undefined, token = "") => JSON.stringify(request?.body).includes(token);
const errorOf = (name: string, status: number, message: string) =>
  (DIALECTS[PROVIDERS[name]?.model ?? ""]?.error ?? plainError)(status, message);

async function modelCallsOf({ invocation_id }: { invocation_id: string }) {
  const path = `/v1/invocations/${invocation_id}/model-calls`;
  const { items } = (await service.api.get(path)).body;
  return Promise.all(items.map(async ({ id }: { id: string }) => (await service.api.get(`${path}/${id}`)).body));
}

/** A model that knows the schema only if the prompt states it. */
const answering =
  (word: string, answer: unknown): ModelScript =>
  ({ messages }) =>
    JSON.stringify(messages[0]).includes(word) ? JSON.stringify(answer) : "What form should it take?";

describe.each(NAMES)("%s", (name) => {
  const givesData = name !== "openai-chat";

  test.each([name, `${name}-streamed`])("tool turns and a pause, as %s", async (agent) => {
    const to = { city: "Łódź" };
    service.model.script(callsInTurn([["send", { to }], ["bare"]], [["pay", { amount: 9 }]]));
    const paused = await run(agent);
    const [approval] = paused.approvals;
    const { context } = (await service.api.get(`/v1/approvals/${approval.approval_id}`)).body;
    expect(context.messages).toEqual(accepted()[1]?.messages);

    const ended = (await service.api.decide(approval)).body;
    expect(ended).toMatchObject({ status: "succeeded", warnings: [], usage: { model_calls: 3, input_tokens: 30 } });
    expect(ended.output).toBe(`done: ${Array(3).fill('{"ok":true}').join(" | ")}`);
    expect(service.tools.requests.map(({ body }) => body)).toEqual(expect.arrayContaining([{ to }, { amount: 9 }]));
    expect(service.tools.requests).toHaveLength(3);

    const [first, second, last] = accepted();
    expect([holds(last, first?.token), holds(last, second?.token)]).toEqual([givesData, givesData]);
    expect(accepted().map(({ body }) => body.stream ?? false)).toEqual(Array(3).fill(agent !== name));
    const calls = await modelCallsOf(ended);
    expect(calls.map(({ messages }) => messages)).toEqual(accepted().map(({ messages }) => messages));
    expect(calls[0].reply).not.toHaveProperty("provider");
    // At most the first request is refused, for a parameter that this provider has another name for, or lacks.
    expect(service.model.requests.slice(1).filter(({ refusal }) => refusal)).toEqual([]);
  });

  test("a structured answer works the first time", async () => {
    const to = { city: "Oslo" };
    const once = (output: unknown) => ({ status: "succeeded", output, usage: { model_calls: 1 } });
    service.model.script(answering("city", { to }));
    expect(await run(`${name}-object`, { active_tool_set: [] })).toMatchObject(once({ to }));
    expect(accepted()[0]?.body.response_format ?? accepted()[0]?.body.text.format).toMatchObject({
      type: name === "deepseek" ? "json_object" : "json_schema",
    });
    service.model.script((request) =>
      request.turn === 0 ? { calls: [{ name: "send" }] } : answering("city", { to })(request),
    );
    expect(await run(`${name}-object`)).toMatchObject({ output: { to }, usage: { model_calls: 2, tool_calls: 1 } });

    service.model.requests.length = 0;
    service.model.script(answering("city", [to]));
    expect(await run(`${name}-array`)).toMatchObject(once([to]));
    service.model.script(answering("vote", { vote: "yes" }));
    expect(await run(`${name}-panel`, { execution_pattern: "consensus" })).toMatchObject({
      output: { decision: "yes", tally: { yes: 2 } },
      usage: { model_calls: 2 },
    });
    expect(refusals()).toEqual([]);
  });

  test("a thread goes on after turns that failed", async () => {
    const turn = (input: string, more: object = {}) => run(name, { thread_id: name, input, ...more });
    const tooBusy = { ...errorOf(name, 429, "The model is overloaded"), headers: { "retry-after": "3600" } };
    service.model.script(() => tooBusy);
    expect((await turn("First.")).failure).toMatchObject({
      retryable: true,
      message: expect.stringContaining("The model is overloaded"),
    });
    service.model.script(({ turn }) => (turn === 0 ? { calls: [{ name: "send" }] } : tooBusy));
    expect(await turn("Second.")).toMatchObject({ status: "failed", usage: { tool_calls: 1 } });
    service.model.script(({ input }) => (input === "Third." ? "" : "Here."));
    expect(await turn("Third.")).toMatchObject({ output: "Here.", usage: { model_calls: 2 } });
    service.model.script(({ input }) => input);
    const last = await turn("Fourth.", { active_tool_set: [] });
    expect(last).toMatchObject({ output: "Fourth." });
    expect((await modelCallsOf(last))[0].messages).toEqual(accepted().at(-1)?.messages);
    expect(accepted().at(-1)?.messages[1]).toEqual({ role: "user", content: "First." });
  });

  test.each(fallbacksOf(name))("falls back in mid-run to %s", async (other) => {
    const carryOn = callsInTurn([["send"], ["bare"]], [["either", { city: "Oslo" }]]);
    service.model.script((request) =>
      request.turn > 0 && request.body.model === PROVIDERS[name]?.model
        ? plainError(402, "No funds")
        : carryOn(request),
    );
    const ended = await run(`${name}-to-${other}`);
    expect(ended).toMatchObject({ status: "succeeded", usage: { model_calls: 3, tool_calls: 3 } });
    const [own, others] = [name, other].map((one) =>
      accepted().filter(({ body }) => body.model === PROVIDERS[one]?.model),
    );
    // What each provider gave goes back to it, and to no other.
    const modelsGiven = (token?: string) =>
      new Set(service.model.requests.filter((request) => holds(request, token)).map(({ body }) => body.model));
    expect(modelsGiven(own[0]?.token)).toEqual(new Set(givesData ? [PROVIDERS[name]?.model] : []));
    expect(modelsGiven(others[0]?.token)).not.toContain(PROVIDERS[name]?.model);
    expect(holds(others[1], others[0]?.token)).toBe(other !== "openai-chat");
    expect((await modelCallsOf(ended))[2].messages).toEqual(others[1]?.messages);
  });
});
