// Long numbers, masks and providers' own data, where they meet the rest of the runtime. All of it is stored encrypted.
import { expect, test } from "vitest";
import { invocation } from "../support/api.ts";
import { callsInTurn, httpTool, iterativeAgent, shareDeployment } from "../support/deployment.ts";
import { graphAgents, graphFile } from "../support/graph-files.ts";

const ID = "1873450921756430337";
const NEAR_ID = "1873450921756430336";
const TOOLS = ["send", "find", "close"];
const PROVIDERS = ["claude-litellm", "gemini", "deepseek"];

const graphs = graphAgents(TOOLS, {
  graph: graphFile(`return row(["relay", async ({ input }) => {
    const { tool_calls: [call] } = await model.bindTools(tools).invoke("Go.");
    await use("send", { fromInput: input.id, fromModel: call.args.id });
    return { log: [call.args.id] };
  }]);`),
});

const service = shareDeployment({
  env: ({ TOOL_URL }) => ({
    POLICY_URL: `${TOOL_URL}/policy`,
    ENCRYPTION_KEYS: `k:${Buffer.alloc(32, 1).toString("base64")}`,
  }),
  files: graphs.files,
  registry: {
    models: Object.fromEntries(
      ["default", ...PROVIDERS].map((model) => [model, [{ base_url: "${MODEL_URL}", model }]]),
    ),
    tools: {
      send: httpTool("send", { policy: false }),
      find: httpTool("find", { effect: "read", policy: false }),
      close: httpTool("close", { preview: "find", rules: [{ when: `preview.owner == ${ID}`, ask: "anyone" }] }),
    },
    agents: {
      ...graphs.agents,
      ...Object.fromEntries(PROVIDERS.map((model) => [model, iterativeAgent(TOOLS, { model })])),
      agent: iterativeAgent(TOOLS),
      discreet: iterativeAgent(TOOLS, { redact: ["\\b18\\d{17}\\b"] }),
      voter: iterativeAgent(),
      panel: { execution_pattern: "consensus", voters: ["voter", "voter", "voter"] },
    },
  },
});

/** The envelope as text, since a parser would round what is being checked. The input is `{"id": ID}`. */
async function invoke(fields: object): Promise<string> {
  const request = JSON.stringify(invocation({ input: "INPUT", active_tool_set: TOOLS, ...fields }));
  const init = { method: "POST", headers: { "content-type": "application/json" } };
  const body = request.replace('"INPUT"', `{"id":${ID}}`);
  return (await fetch(`${service.api.url}/v1/invocations`, { ...init, body })).text();
}

/** Forks from the checkpoint that follows the run's first tool call. */
async function forkAfterCall(agent_id: string, { invocation_id }: { invocation_id: string }) {
  const { items } = await service.api.read(invocation_id, "/checkpoints");
  const { checkpoint_id } = items.filter(({ next }: { next: string[] }) => next.includes("model"))[1];
  return (await service.api.invoke({ agent_id, active_tool_set: TOOLS, from: { invocation_id, checkpoint_id } })).body;
}

test("a preview's long number reaches the rule, the approval and the policy server exactly", async () => {
  const closing = (owner: string) => {
    service.model.script(callsInTurn([["close", `{"id":${ID}}`]]));
    service.tools.handle(({ path }) => ({ body: path === "/policy" ? { decision: true } : `{"owner":${owner}}` }));
    return invoke({});
  };
  expect(JSON.parse(await closing(NEAR_ID)).status).toBe("succeeded");
  const paused = await closing(ID);
  expect(paused).toContain(`"preview":{"owner":${ID}}`);
  expect((await service.api.decide(JSON.parse(paused).approvals[0])).body.status).toBe("succeeded");
  expect(service.tools.at("/close").map(({ raw }) => raw)).toEqual(Array(2).fill(`{"id":${ID}}`));
  expect(service.tools.at("/policy").at(-1)?.raw).toContain(
    `"arguments":{"id":${ID}},"effect":"unsafe","preview":{"owner":${ID}}`,
  );
});

test("votes for two ids that are one double are counted apart", async () => {
  const votes = [ID, NEAR_ID, ID];
  service.model.script(() => `{"vote":${votes.pop()}}`);
  const ended = await invoke({ agent_id: "panel", execution_pattern: "consensus", active_tool_set: [] });
  expect(ended).toContain(`"decision":${ID}`);
  expect(JSON.parse(ended).output.tally).toEqual({ [ID]: 2, [NEAR_ID]: 1 });
  expect(service.model.requests.map(({ input }) => input)).toEqual(Array(3).fill(`{"id":${ID}}`));
});

test("a graph file passes a long number from its input and its model to a tool and its output", async () => {
  service.model.script(callsInTurn([["find", `{"id":${NEAR_ID}}`]]));
  expect(await invoke({ agent_id: "graph" })).toContain(`"output":[${NEAR_ID}]`);
  expect(service.tools.at("/send")[0]?.raw).toBe(`{"fromInput":${ID},"fromModel":${NEAR_ID}}`);
});

test("a long number that a pattern hides from events still reaches its tool", async () => {
  service.model.script(callsInTurn([["send", `{"id":${ID}}`]]));
  const ended = await invoke({ agent_id: "discreet", input: "Go." });
  const events = JSON.stringify(await service.api.read(JSON.parse(ended), "/events"));
  expect(events).toContain('"arguments":{"id":"[redacted]"}');
  expect(service.tools.at("/send")[0]?.raw).toBe(`{"id":${ID}}`);
});

test.each(PROVIDERS)("a fork in mid-turn goes on with %s, which wants its own data back", async (agent_id) => {
  service.model.script(callsInTurn([["find"]], [["send"]]));
  const original = (await service.api.invoke({ agent_id, active_tool_set: TOOLS })).body;
  const [approval] = (await forkAfterCall(agent_id, original)).approvals;
  expect((await service.api.decide(approval)).body).toMatchObject({ status: "succeeded", actions: [{ tool: "send" }] });
});
