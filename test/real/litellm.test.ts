import { afterAll, beforeAll, expect, test } from "vitest";
import { stringify } from "yaml";
import { callsInTurn, httpTool, iterativeAgent, shareDeployment } from "../support/deployment.ts";
import { freePort } from "../support/server-process.ts";
import { litellm } from "./peers.ts";
import { createWorkplace } from "./program.ts";

const MASTER_KEY = "sk-litellm-test";
const PRICE = { input_cost_per_token: 0.000001, output_cost_per_token: 0.000002 };
/** The stand-in behind the proxy reports 10 tokens in and 5 out. */
const COST_OF_A_CALL = 0.00002;

const port = await freePort();
const proxy = `http://127.0.0.1:${port}`;
const workplace = createWorkplace();
afterAll(workplace.close);

const bindings = {
  default: {},
  streamed: { stream: true },
  unpriced: { model: "unpriced" },
  stranger: { api_key: "sk-not-the-master-key" },
};
const service = shareDeployment({
  registry: {
    models: Object.fromEntries(
      Object.entries(bindings).map(([name, more]) => [
        name,
        [{ base_url: `${proxy}/v1`, model: "priced", api_key: MASTER_KEY, ...more }],
      ]),
    ),
    tools: { send: httpTool("send") },
    agents: Object.fromEntries(Object.keys(bindings).map((model) => [model, iterativeAgent(["send"], { model })])),
  },
});
const invoke = async (agent_id: keyof typeof bindings, more: object = {}) =>
  (await service.api.invoke({ agent_id, active_tool_set: ["send"], ...more })).body;

beforeAll(async () => {
  const route = (name: string, price: object) => ({
    model_name: name,
    litellm_params: { model: `openai/${name}`, api_base: service.model.url, api_key: "upstream", ...price },
  });
  const config = {
    model_list: [route("priced", PRICE), route("unpriced", {})],
    router_settings: { num_retries: 0 },
    general_settings: { master_key: MASTER_KEY },
  };
  // The proxy imports fastapi-sso on starting, and conda-forge does not have it. Nothing here signs in.
  workplace.write("stubs/fastapi_sso/sso/base.py", "class OpenID: pass\nDiscoveryDocument = dict\n");
  workplace.write("stubs/fastapi_sso/sso/microsoft.py", "class MicrosoftSSO: pass\n");
  // Without these it fetches each from the internet.
  const bundled = ["MODEL_COST_MAP", "ANTHROPIC_BETA_HEADERS", "BLOG_POSTS", "POLICY_TEMPLATES"];
  const file = workplace.write("litellm.yaml", stringify(config));
  await workplace.serve(
    await litellm(),
    ["--config", file, "--host", "127.0.0.1", "--port", String(port), "--telemetry", "False"],
    { PYTHONPATH: "stubs", ...Object.fromEntries(bundled.map((name) => [`LITELLM_LOCAL_${name}`, "True"])) },
    async () => (await fetch(`${proxy}/health/liveliness`)).ok,
  );
});

test("a tool call goes round, and the proxy's cost header becomes usage.cost_usd", async () => {
  service.model.script(callsInTurn([["send", { to: "é" }]]));
  expect(await invoke("default")).toMatchObject({
    status: "succeeded",
    output: 'done: {"ok":true}',
    usage: { model_calls: 2, input_tokens: 20, output_tokens: 10, cost_usd: expect.closeTo(2 * COST_OF_A_CALL, 9) },
  });
  expect(service.tools.requests).toMatchObject([{ body: { to: "é" } }]);
});

test.each(["default", "streamed"] as const)("max_cost_usd stops a run on the %s binding", async (agent) => {
  service.model.script(({ turn }) => ({ calls: [{ name: "send", arguments: { turn } }] }));
  expect(await invoke(agent, { limits: { max_cost_usd: 2.5 * COST_OF_A_CALL } })).toMatchObject({
    failure: { code: "limit_exceeded", limit: "max_cost_usd" },
    usage: { model_calls: 3, cost_usd: expect.closeTo(3 * COST_OF_A_CALL, 9) },
  });
});

test("a model with no price has no cost, and so cannot run under max_cost_usd", async () => {
  expect(await invoke("unpriced")).toMatchObject({ status: "succeeded", usage: { cost_usd: null } });
  expect(await invoke("unpriced", { limits: { max_cost_usd: 1 } })).toMatchObject({
    failure: { limit: "max_cost_usd" },
  });
});

test("a streamed tool call and answer arrive whole, with their tokens counted", async () => {
  service.model.script(({ turn }) =>
    turn === 0 ? { calls: [{ name: "send", arguments: { to: "a" } }] } : { chunks: ["Sent ", "to ", "a."] },
  );
  expect(await invoke("streamed")).toMatchObject({
    output: "Sent to a.",
    usage: { input_tokens: 20, output_tokens: 10, cost_usd: null },
  });
  expect(service.model.requests.map(({ body }) => body.stream)).toEqual([true, true]);
  expect(service.tools.requests).toMatchObject([{ body: { to: "a" } }]);
});

test("a wrong key fails the run, and is named as the cause without being shown", async () => {
  const envelope = await invoke("stranger");
  expect(envelope).toMatchObject({ status: "failed", failure: { message: expect.stringMatching(/api_key/) } });
  expect(JSON.stringify([envelope, service.api.lines])).not.toContain(bindings.stranger.api_key);
  expect(service.model.requests).toEqual([]);
});
