import { afterAll, describe, expect, test } from "vitest";
import { callsInTurn, httpTool, iterativeAgent, shareDeployment } from "../support/deployment.ts";
import { publishPrompt, startLangfusePrompts } from "../support/langfuse-prompts.ts";
import { startMcpServer } from "../support/mcp-server.ts";
import { startModelServer } from "../support/model-server.ts";
import { eventually } from "../support/store.ts";
import { startToolServer } from "../support/tool-server.ts";

const AIR_GAPPED = { deployment_mode: "air-gapped" };
const local = (base_url: string) => ({ base_url, model: "local", locality: "local" });
const external = (base_url: string) => ({ base_url, model: "external" });

describe("the mode of a run", () => {
  const service = shareDeployment({
    registry: {
      models: { default: [external("${MODEL_URL}"), local("${MODEL_URL}")], cloud: [external("${MODEL_URL}")] },
      tools: { post: httpTool("post", { locality: "external" }) },
      agents: {
        agent: iterativeAgent(["post"]),
        cloud: iterativeAgent([], { model: "cloud" }),
        boss: { execution_pattern: "hierarchical", prompt: "boss", workers: ["cloud"] },
      },
    },
  });
  const bindings = () => [...new Set(service.model.requests.map(({ body }) => body.model))];

  test.each([
    ["cloud-connected", "external", 1],
    ["self-hosted", "local", 1],
    ["air-gapped", "local", 0],
  ])("%s uses the %s model, and calls an external tool %d times", async (deployment_mode, binding, calls) => {
    service.model.script(callsInTurn([["post"]]));
    const { body } = await service.api.invoke({ deployment_mode, active_tool_set: ["post"] });
    expect([bindings(), service.tools.requests.length]).toEqual([[binding], calls]);
    expect(body.warnings).toEqual(calls ? [] : [expect.stringContaining("post is withheld")]);
    expect(body.events).toMatchObject(calls ? [] : [{ type: "agent.tool.unauthorized" }]);
  });

  test("with no permitted binding, for a worker too, the call is refused and leaves nothing", async () => {
    for (const agent of [{ agent_id: "cloud" }, { agent_id: "boss", execution_pattern: "hierarchical" }]) {
      const reply = await service.api.invoke({ ...agent, invocation_id: "refused", deployment_mode: "self-hosted" });
      expect(reply).toMatchObject({ status: 422, body: { code: "no_permitted_model" } });
    }
    expect((await service.api.get("/v1/invocations/refused")).status).toBe(404);
    expect(bindings()).toEqual([]);
  });

  test("a thread and a fork keep the strictest mode that they have had", async () => {
    await service.api.invoke({ thread_id: "t", deployment_mode: "self-hosted" });
    const { body: strict } = await service.api.invoke({ thread_id: "t", ...AIR_GAPPED });
    const [, { checkpoint_id }] = (await service.api.read(strict, "/checkpoints")).items;
    const from = { invocation_id: strict.invocation_id, checkpoint_id };
    for (const fields of [{ thread_id: "t" }, { thread_id: "t" }, { from }]) {
      const { body } = await service.api.invoke(fields);
      expect(body).toMatchObject({
        ...AIR_GAPPED,
        status: "succeeded",
        warnings: [expect.stringContaining("stricter")],
      });
    }
    expect(bindings()).toEqual(["local"]);
  });

  test("DEPLOYMENT_MODE is the loosest that any run gets", async () => {
    await service.api.stop();
    service.api = await service.start({ DEPLOYMENT_MODE: "self-hosted" });
    expect((await service.api.invoke()).body).toMatchObject({ deployment_mode: "self-hosted" });
    expect((await service.api.invoke(AIR_GAPPED)).body).toMatchObject(AIR_GAPPED);
    expect(bindings()).toEqual(["local"]);
  });

  test("a waiting run is held to a DEPLOYMENT_MODE that has been tightened since it began", async () => {
    await service.api.stop();
    service.api = await service.start();
    service.model.script(callsInTurn([["post"]]));
    const { body: paused } = await service.api.invoke({
      active_tool_set: ["post"],
      approval_requirements: [{ tool: "post" }],
    });
    await service.api.stop();
    service.model.requests.length = 0;
    service.api = await service.start({ DEPLOYMENT_MODE: "air-gapped" });
    expect((await service.api.decide(paused.approvals[0])).body).toMatchObject({ actions: [{ status: "rejected" }] });
    expect([bindings(), service.tools.requests]).toEqual([["local"], []]);
  });
});

// macOS has only one loopback address unless another is added.
describe.skipIf(process.platform === "darwin")("with 127.0.0.2 as the outside", () => {
  const startOutside = async (host = "127.0.0.2") => ({
    model: await startModelServer(() => "from outside", { host }),
    embeddings: await startModelServer(undefined, { host }),
    tool: await startToolServer(undefined, { host }),
    qdrant: await startToolServer(() => ({ body: { result: { points: [] } } }), { host }),
    mcp: await startMcpServer("modern", [{ name: "mcp" }], { host }),
    receiver: await startToolServer(undefined, { host }),
    collector: await startToolServer(undefined, { host }),
    prompts: await startLangfusePrompts({ host }),
  });
  let outside: Awaited<ReturnType<typeof startOutside>>;
  // The test has opened one itself, to publish the prompt.
  const sockets = () => ({
    ...Object.fromEntries(Object.entries(outside).map(([name, server]) => [name, server.connections])),
    prompts: outside.prompts.connections - 1,
  });
  const TOOLS = ["mislabelled", "redirected", "mcp", "embedded", "stored"];

  const service = shareDeployment(async () => {
    outside = await startOutside();
    await publishPrompt(outside.prompts.langfuse, "managed", "You are managed.");
    const qdrant = { kind: "qdrant", description: "Search.", collection: "c", locality: "local" };
    const agentOn = (model: string) => iterativeAgent([], { model });
    return {
      registry: {
        models: {
          default: [local("${MODEL_URL}")],
          mislabelled: [local(outside.model.url)],
          falling: [local("${MODEL_URL}"), external(outside.model.url), local(outside.model.url)],
          embedder: [local(outside.embeddings.url)],
        },
        tools: {
          mislabelled: httpTool("", { url: outside.tool.url }),
          redirected: httpTool("redirected"),
          mcp: { kind: "mcp", url: outside.mcp.url, locality: "local" },
          embedded: { ...qdrant, url: "${TOOL_URL}", embedding_model: "embedder" },
          stored: { ...qdrant, url: outside.qdrant.url, embedding_model: "default" },
        },
        agents: {
          agent: iterativeAgent(TOOLS),
          mislabelled: agentOn("mislabelled"),
          falling: agentOn("falling"),
          managed: iterativeAgent([], { prompt: { langfuse: "managed" } }),
        },
      },
      env: {
        LOCAL_HOSTS: "127.0.0.1",
        EVENTS_URL: `${outside.receiver.url}/events`,
        HITL_GATEWAY_URL: `${outside.receiver.url}/gateway`,
        CALLBACK_ALLOWED_ORIGINS: outside.receiver.url,
        OTEL_EXPORTER_OTLP_ENDPOINT: outside.collector.url,
        LANGFUSE_BASE_URL: outside.prompts.url,
        LANGFUSE_PUBLIC_KEY: outside.prompts.langfuse.publicKey,
        LANGFUSE_SECRET_KEY: outside.prompts.langfuse.secretKey,
      },
    };
  });
  afterAll(() => Promise.all(Object.values(outside).map((server) => server.close())));

  /** Tries every way out, then restarts the replica, which sends whatever spans it still holds. */
  async function tryEveryPath(deployment_mode: string) {
    const invoke = async (fields: object) => (await service.api.invoke({ deployment_mode, ...fields })).body;
    const mislabelled = await invoke({ agent_id: "mislabelled" });
    const managed = await invoke({ agent_id: "managed" });
    service.model.script(() => ({ status: 429, headers: { "retry-after": "3600" } }));
    const falling = await invoke({ agent_id: "falling" });
    service.model.script(() => ({ status: 307, headers: { location: `${outside.model.url}/chat/completions` } }));
    const redirected = await invoke({});
    service.model.script(callsInTurn(TOOLS.map((name) => [name, { query: "q" }])));
    service.tools.handle(() => ({ status: 307, headers: { location: `${outside.tool.url}/redirected` } }));
    const gated = await invoke({
      active_tool_set: TOOLS,
      approval_requirements: [{ output: true }],
      callback_url: `${outside.receiver.url}/callback`,
    });
    const { body: tools } = await service.api.decide((await service.api.rested(gated)).approvals[0]);
    const deliveries = await eventually(async () => {
      const { items } = await service.api.read(tools, "/deliveries");
      expect(items).not.toContainEqual(expect.objectContaining({ status: "pending" }));
      return new Set(items.map(({ target, status }: Record<string, string>) => `${target} ${status}`));
    });
    await service.api.stop();
    service.api = await service.start();
    return { mislabelled, managed, falling, redirected, tools, deliveries };
  }

  test("an air-gapped run opens no socket to it by any path", async () => {
    const { mislabelled, managed, falling, redirected, tools, deliveries } = await tryEveryPath("air-gapped");
    expect(Object.entries(sockets()).filter(([, count]) => count > 0)).toEqual([]);

    const blocked = { type: "agent.egress.blocked", data: { host: "127.0.0.2", mode: "air-gapped" } };
    for (const run of [mislabelled, falling])
      expect(run).toMatchObject({ failure: { code: "model_unavailable" }, events: [blocked] });
    expect(redirected).toMatchObject({ failure: { code: "model_unavailable" } });
    expect(managed.detail).toContain("The mode withholds Langfuse");
    const blockedTools = tools.events
      .filter(({ type }: typeof blocked) => type === blocked.type)
      .map(({ data }: { data: { tool: string } }) => data.tool);
    expect(new Set(blockedTools)).toEqual(new Set(["mislabelled", "mcp", "embedded", "stored"]));
    expect(deliveries).toEqual(new Set(["events withheld", "hitl_gateway withheld", "callback withheld"]));
    for (const withheld of ["EVENTS_URL", "HITL_GATEWAY_URL", "callback_url", "the trace"])
      expect(tools.warnings).toContainEqual(expect.stringContaining(`${withheld} is withheld`));
  });

  test("a cloud-connected run does reach it by each of them, though it follows no redirect", async () => {
    const { mislabelled, falling, deliveries } = await tryEveryPath("cloud-connected");
    expect(Object.entries(sockets()).filter(([, count]) => count === 0)).toEqual([]);
    expect([mislabelled.output, falling.output]).toEqual(["from outside", "from outside"]);
    expect(deliveries).toEqual(new Set(["events delivered", "hitl_gateway delivered", "callback delivered"]));
    expect([outside.tool.at("/redirected"), outside.model.requests.length]).toEqual([[], 2]);
  });

  test("an air-gapped run does not borrow the sockets that a cloud-connected one left open", async () => {
    service.model.script(callsInTurn([["mislabelled"], ["mcp"]]));
    const both = async (mode: object) => {
      await service.api.invoke({ ...mode, agent_id: "mislabelled" });
      await service.api.invoke({ ...mode, active_tool_set: ["mislabelled", "mcp"] });
      return [outside.model.requests.length, outside.tool.requests.length, outside.mcp.calls.length];
    };
    expect(await both({})).toEqual(await both(AIR_GAPPED));
  });
});
