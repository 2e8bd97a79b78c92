import { afterAll, describe, expect, test } from "vitest";
import { callsInTurn, httpTool, iterativeAgent, shareDeployment } from "../support/deployment.ts";
import { startToolServer, type ToolServer } from "../support/tool-server.ts";

// One graph file holds every case, because each file takes time to load. The invocation's `case` names the node's body.
const CASES = `
  import { tool } from "@langchain/core/tools";
  import { Annotation, Command, START, StateGraph } from "@langchain/langgraph";
  import { ChatOpenAI } from "@langchain/openai";
  const read = async (url) => (await fetch(url)).text();
  const toolOf = (name, work) => tool(work, { name, description: name, schema: { type: "object" } });
  const ownModel = (baseURL) => new ChatOpenAI({ model: "own", apiKey: "none", maxRetries: 0, configuration: { baseURL } });
  const attempt = (work) => work.catch((error) => "caught: " + error.message);
  const note = toolOf("note_it", ({ url }) => (url ? read(url) : "noted"));
  const jump = toolOf("note_jump", () => new Command({ update: { output: "jumped" } }));
  export const toOutput = (state) => state.output;
  export default ({ model, tools, invocation }) => {
    const cases = {
      model: async ({ url }) => (await attempt(ownModel(url).invoke("Hello."))).text,
      stream: async ({ url }) => { for await (const _ of await ownModel(url).stream("Hello.")); },
      tool: ({ url }) => attempt(toolOf("mail", () => read(url)).invoke({})),
      fetch: ({ url }) => attempt(read(url)),
      request: ({ url }) => attempt(read(new Request(url))),
      note: ({ url }) => attempt(note.invoke({ url })),
      notes: async () => { for (let count = 0; count < 3; count += 1) await note.invoke({}); },
      jump: () => jump.invoke({}),
      asked: async () => {
        const { tool_calls } = await model.bindTools([note]).invoke("Take a note.");
        return (await note.invoke(tool_calls[0])).text;
      },
      foreign: () => model.bindTools([toolOf("mail", () => "sent")]).invoke("Go."),
      governed: async () => [(await model.invoke("Go.")).text, await tools[0].invoke({})],
      invocation: () => invocation,
    };
    const work = async ({ input }) => {
      const output = await cases[input.case](input);
      return output instanceof Command ? output : { output };
    };
    return new StateGraph(Annotation.Root({ input: Annotation(), output: Annotation() })).addNode("work", work).addEdge(START, "work");
  };`;

const fetchingFactory = (url: string) => `
  import { entrypoint } from "@langchain/langgraph";
  export default async () => {
    await fetch(${JSON.stringify(url)}).catch(() => {});
    return entrypoint("work", () => "built");
  };`;

const MODULE = `
  import { tool } from "@langchain/core/tools";
  const work = async ({ url }, { configurable }) => (url ? (await fetch(url)).text() : configurable.invocation);
  export default tool(work, { name: "reader", description: "Reads.", schema: { type: "object" } });`;

// macOS has only one loopback address unless another is added.
const hasOutside = process.platform !== "darwin";
let outside: ToolServer;

const service = shareDeployment(async () => {
  outside = await startToolServer(undefined, hasOutside ? { host: "127.0.0.2" } : {});
  const graph = { graph: "./cases.ts", graph_tools: ["note_*"] };
  return {
    registry: {
      tools: {
        send: httpTool("send"),
        reader: { kind: "module", path: "./reader.ts", effect: "read", locality: "local" },
      },
      agents: {
        agent: iterativeAgent(["reader"]),
        lax: iterativeAgent(["send"], graph),
        strict: iterativeAgent(["send"], { ...graph, ungoverned_calls: "refuse" }),
        factory: iterativeAgent([], { graph: "./factory.ts" }),
      },
    },
    files: { "cases.ts": CASES, "reader.ts": MODULE, "factory.ts": fetchingFactory(outside.url) },
    env: { LOCAL_HOSTS: "127.0.0.1" },
  };
});
afterAll(() => outside.close());

async function start(agent_id: string, name: string, url?: string, more: object = {}) {
  return (await service.api.invoke({ agent_id, input: { case: name, url }, ...more })).body;
}

type Event = { type: string; data: Record<string, unknown> };
const ofType = (events: Event[], wanted: string) =>
  events.filter(({ type }) => type === wanted).map(({ data }) => data);
const requests = () => service.model.requests.length + service.tools.requests.length;

describe.each([
  ["model", "model", "ChatOpenAI"],
  ["stream", "model", "ChatOpenAI"],
  ["tool", "tool", "mail"],
  ["fetch", "fetch", "127.0.0.1"],
])("a graph's own %s", (name, kind, named) => {
  const url = () => (kind === "model" ? service.model.url : service.tools.url);
  const event = (refused: boolean) => expect.objectContaining({ kind, name: expect.stringContaining(named), refused });

  test("happens by default, and a warning and an event name it", async () => {
    const run = await start("lax", name, url());
    expect([run.status, requests()]).toEqual(["succeeded", 1]);
    expect(run.warnings).toContainEqual(expect.stringContaining(named));
    expect(ofType(run.events, "agent.ungoverned")).toContainEqual(event(false));
  });

  test("does not happen under refuse, and no catch saves the run", async () => {
    const run = await start("strict", name, url());
    expect([run.failure?.code, requests()]).toEqual(["ungoverned_call", 0]);
    expect(ofType(run.events, "agent.ungoverned")).toEqual([event(true)]);
  });
});

test("the given model and tools are not taken for the graph's own", async () => {
  const run = await start("strict", "governed", undefined, { active_tool_set: ["send"] });
  expect(run).toMatchObject({ output: ["ok", '{"ok":true}'], warnings: [], events: [] });
});

describe("a graph tool", () => {
  test("is offered outside active_tool_set, runs under refuse, and is logged once", async () => {
    service.model.script(callsInTurn([["note_it"]]));
    const run = await start("strict", "asked");
    expect(run).toMatchObject({ output: "noted", warnings: [], actions: [] });
    expect(service.model.requests[0]?.body.tools).toMatchObject([{ function: { name: "note_it" } }]);
    const { items } = await service.api.read(run, "/events");
    expect(ofType(items, "graph_tool.called")).toMatchObject([{ tool: "note_it" }]);
  });

  test("may return a Command", async () => {
    expect((await start("strict", "jump")).output).toBe("jumped");
  });

  test("counts towards max_tool_calls", async () => {
    const within = (max_tool_calls: number) => start("lax", "notes", undefined, { limits: { max_tool_calls } });
    expect([(await within(3)).failure, (await within(2)).failure?.limit]).toEqual([null, "max_tool_calls"]);
  });

  test.each(["lax", "strict"])("may not fetch, for the %s agent", async (agent) => {
    const run = await start(agent, "note", service.tools.url);
    expect([run.output, requests()]).toEqual([expect.stringContaining("note_it may not fetch"), 0]);
    expect(ofType(run.events, "agent.ungoverned")).toMatchObject([{ kind: "fetch", refused: true }]);
  });

  test("that is not declared is graph_invalid, with the line to add", async () => {
    const { failure } = await start("lax", "foreign");
    expect(failure).toMatchObject({ code: "graph_invalid", message: expect.stringContaining("graph_tools: [mail]") });
  });
});

test("the factory and a module tool are given the invocation", async () => {
  const fields = { subject_id: "s-1", metadata: { plan: "gold" }, correlation_id: "c-1" };
  const graph = await start("lax", "invocation", undefined, fields);
  expect(graph.output).toMatchObject({ ...fields, invocation_id: graph.invocation_id, agent_id: "lax" });
  service.model.script(({ turn, toolResults }) => (turn ? `${toolResults}` : { calls: [{ name: "reader" }] }));
  const { body } = await service.api.invoke({ ...fields, active_tool_set: ["reader"] });
  expect(JSON.parse(body.output)).toMatchObject({ ...fields, invocation_id: body.invocation_id });
});

describe.skipIf(!hasOutside)("in an air gap, with 127.0.0.2 as the outside", () => {
  const AIR_GAPPED = { deployment_mode: "air-gapped" };
  const expectBlocked = ({ events }: { events: Event[] }) => {
    expect(outside.connections).toBe(0);
    expect(ofType(events, "agent.egress.blocked")).toMatchObject([{ host: "127.0.0.2" }]);
  };

  test.each([
    ["lax", "fetch"],
    ["lax", "request"],
    ["lax", "model"],
    ["lax", "tool"],
    ["lax", "note"],
    ["strict", "fetch"],
  ])("the %s graph's %s is blocked", async (agent, name) => {
    expectBlocked(await start(agent, name, outside.url, AIR_GAPPED));
  });

  test("a graph may fetch a local address, but not be redirected from it", async () => {
    expect((await start("lax", "fetch", service.tools.url, AIR_GAPPED)).output).toBe('{"ok":true}');
    service.tools.handle(() => ({ status: 307, headers: { location: outside.url } }));
    await start("lax", "fetch", service.tools.url, AIR_GAPPED);
    expect(outside.connections).toBe(0);
  });

  test("a module tool is blocked", async () => {
    service.model.script(callsInTurn([["reader", { url: outside.url }]]));
    expectBlocked((await service.api.invoke({ ...AIR_GAPPED, active_tool_set: ["reader"] })).body);
  });

  test("a graph file is blocked as it loads, as it is built, and as it is built only to be looked at", async () => {
    await service.api.stop();
    service.writeFile("factory.ts", `${fetchingFactory(outside.url)} await fetch("${outside.url}").catch(() => {});`);
    service.api = await service.start({ DEPLOYMENT_MODE: "air-gapped" });
    expect(outside.connections, "as it loads").toBe(0);
    expectBlocked((await service.api.invoke({ agent_id: "factory" })).body);
    expect((await service.api.get("/v1/agents/factory")).status).toBe(200);
    expect(outside.connections).toBe(0);
  });
});
