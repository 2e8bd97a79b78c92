import { afterAll, describe, expect, test } from "vitest";
import { callsInTurn, deploy, httpTool, iterativeAgent, shareDeployment } from "../support/deployment.ts";
import { publishPrompt, startLangfusePrompts } from "../support/langfuse-prompts.ts";
import { type ServedTool, startMcpServer } from "../support/mcp-server.ts";
import { startOtlpReceiver } from "../support/otlp-receiver.ts";
import { closedAfterTest } from "../support/toolbox.ts";

const schemaOf = (...names: string[]) => ({
  type: "object" as const,
  properties: Object.fromEntries(names.map((name) => [name, { type: "string" }])),
});

describe("tools of other servers", async () => {
  const pay: ServedTool = { name: "pay", inputSchema: schemaOf("to") };
  const note: ServedTool = { name: "note", inputSchema: { ...schemaOf("text", "team"), required: ["text", "team"] } };
  const mcp = await startMcpServer("sessions", [pay, note]);
  const late = await startMcpServer("modern", [{ name: "late", description: "From the server." }]);
  late.state.intercept = (_, response) => Boolean(response.destroy());
  afterAll(() => Promise.all([mcp.close(), late.close()]));

  const fixed_args = { team: "metadata.team" };
  const tools = {
    pay: { kind: "mcp", url: mcp.url, approval: "always" },
    late: { kind: "mcp", url: late.url },
    note: { kind: "mcp", url: mcp.url, fixed_args },
    post: httpTool("teams/{team}", { description: "Posts.", parameters: note.inputSchema, fixed_args }),
  };
  const service = shareDeployment({ registry: { tools, agents: { agent: iterativeAgent(Object.keys(tools)) } } });

  test("an MCP server that is down at start-up fails only its own calls, and is used once it is up", async () => {
    service.model.script(callsInTurn([["late", { n: 1 }]]));
    const down = (await service.api.invoke({ active_tool_set: ["late"] })).body;
    expect(down).toMatchObject({ status: "succeeded", output: expect.stringMatching(/"late" \(MCP\).*Check/) });
    expect(down.warnings).toEqual([expect.stringContaining('"late" (MCP)')]);

    late.state.intercept = undefined;
    const up = (await service.api.invoke({ active_tool_set: ["late"] })).body;
    expect(up).toMatchObject({ output: 'done: {"n":1}', actions: [{ status: "succeeded" }], warnings: [] });
    expect(service.model.requests.at(-1)?.body.tools[0].function.description).toBe("From the server.");
    expect(late.calls).toHaveLength(1);
  });

  test("a schema that changes, unannounced, voids the approval that was asked for under the old one", async () => {
    service.model.script(callsInTurn([["pay", { to: "a" }]]));
    const [first] = (await service.api.invoke({ active_tool_set: ["pay"] })).body.approvals;
    pay.inputSchema = schemaOf("to", "currency");

    const { approvals } = (await service.api.decide(first)).body;
    expect(approvals).toMatchObject([{ arguments: { to: "a" }, reason: expect.stringMatching(/schema.*changed/) }]);
    expect(mcp.calls).toEqual([]);

    expect((await service.api.decide(approvals[0])).body.actions).toMatchObject([{ status: "succeeded" }]);
    expect(mcp.calls.splice(0)).toMatchObject([{ arguments: { to: "a" } }]);
  });

  test("the model neither sees nor sets fixed_args", async () => {
    const args = { text: "hi", team: "blue" };
    service.model.script(({ turn }) =>
      turn === 0 ? { calls: ["note", "post"].map((name) => ({ name, arguments: args })) } : "done",
    );
    await service.api.invoke({ active_tool_set: ["note", "post"], metadata: { team: "red" } });

    const offered = { function: { parameters: { properties: { text: {} }, required: ["text"] } } };
    expect(service.model.requests[0].body.tools).toMatchObject([offered, offered]);
    expect(JSON.stringify(service.model.requests[0].body)).not.toMatch(/team|\bred\b/);
    expect(mcp.calls.splice(0)).toMatchObject([{ arguments: { text: "hi", team: "red" } }]);
    expect(service.tools.requests).toMatchObject([{ path: "/teams/red", body: { text: "hi", team: "red" } }]);
  });

  test("a call whose fixed argument the invocation lacks is not sent with the model's instead", async () => {
    service.model.script(callsInTurn([["post", { text: "hi", team: "blue" }]]));
    const { body } = await service.api.invoke({ active_tool_set: ["post"] });
    expect(JSON.stringify(body)).toMatch(/fixed/);
    expect(service.tools.requests).toEqual([]);
  });
});

test("a Langfuse prompt is fixed for a run, linked on its spans, and outlives Langfuse and a restart", async () => {
  const prompts = await closedAfterTest(startLangfusePrompts());
  const traces = await closedAfterTest(startOtlpReceiver());
  const { langfuse } = prompts;
  await publishPrompt(langfuse, "clerk", "First.");
  const deployment = await deploy({
    registry: {
      tools: { pay: httpTool("pay", { approval: "always" }) },
      agents: {
        agent: iterativeAgent(["pay"], { prompt: { langfuse: "clerk" } }),
        unfetched: iterativeAgent([], { prompt: { langfuse: "other" } }),
      },
    },
    env: {
      LANGFUSE_BASE_URL: langfuse.baseUrl,
      LANGFUSE_PUBLIC_KEY: langfuse.publicKey,
      LANGFUSE_SECRET_KEY: langfuse.secretKey,
      OTEL_EXPORTER_OTLP_ENDPOINT: traces.url,
      OTEL_EXPORTER_OTLP_PROTOCOL: "http/json",
    },
  });
  const { model } = deployment;
  model.script(({ input, turn }) => (input === "Pay." && turn === 0 ? { calls: [{ name: "pay" }] } : "done"));
  let api = await deployment.start();
  const restart = async () => {
    await api.stop();
    api = await deployment.start();
  };

  const paused = (await api.invoke({ active_tool_set: ["pay"], input: "Pay." })).body;
  await publishPrompt(langfuse, "clerk", "Second.");
  await restart();
  expect((await api.invoke()).body).toMatchObject({ status: "succeeded", warnings: [] });
  expect((await api.decide(paused.approvals[0])).body.status).toBe("succeeded");

  await restart();
  prompts.state.outage = { status: 503 };
  expect((await api.invoke()).body.warnings).toEqual([expect.stringMatching(/last good copy, version 2/)]);
  expect(await api.invoke({ agent_id: "unfetched" })).toMatchObject({
    status: 503,
    body: { detail: expect.stringMatching(/"other".*Langfuse answered HTTP 503/) },
  });
  expect(model.requests.map(({ system }) => system)).toEqual(["First.", "Second.", "First.", "Second."]);

  prompts.state.outage = undefined;
  await api.stop();
  const links = traces.spans
    .filter(({ name }) => name.startsWith("chat"))
    .map(({ attributes }) => ["name", "version"].map((key) => attributes[`langfuse.observation.prompt.${key}`]).join());
  expect(links).toEqual(["clerk,1", "clerk,2", "clerk,1", "clerk,2"]);
});
