import { expect } from "vitest";
import { httpTool, shareDeployment } from "./deployment.ts";
import { approveAll, graphAgents, graphFile } from "./graph-files.ts";

const TOOLS = ["lookup", "send", "pay", "shout"];
export const OK = '{"ok":true}';

export const createAgent = (options: string) => `
  import { createAgent, createMiddleware, humanInTheLoopMiddleware, tool, toolRetryMiddleware } from "langchain";
  import { z } from "zod";
  const own = tool(() => "ran", { name: "own", description: "own", schema: z.object({}) });
  export default ({ model, tools, prompt }) => createAgent({ model, tools, systemPrompt: prompt, ${options} });`;

/** Sends, then pays, inside a subgraph compiled with these options. */
export const subgraph = (options: string) =>
  graphFile(`
    const inner = row(
      ["first", async () => ({ log: [await ask("inner"), await use("send")] })],
      ["second", async () => ({ log: await use("pay") })],
    ).compile(${options});
    return row(["inner", inner], ["last", () => ({ log: "last" })]);`);

const SHOUT = `
  import { tool } from "@langchain/core/tools";
  import { z } from "zod";
  export default tool(({ text }) => text.toUpperCase(), { name: "shout", description: "Shouts.", schema: z.object({ text: z.string() }) });`;

/** One replica for the test file, with an agent for each graph file. `pay` and `shout` need approval. */
export function shareGraphs(sources: Record<string, string>) {
  const { agents, files } = graphAgents(TOOLS, sources);
  const registry = {
    tools: {
      lookup: httpTool("lookup", { effect: "read" }),
      send: httpTool("send"),
      pay: httpTool("pay", { approval: "always" }),
      shout: { kind: "module", path: "./shout.ts", approval: "always", locality: "local" },
    },
    agents,
  };
  const service = shareDeployment({ registry, files: { ...files, "shout.ts": SHOUT } });
  const start = async (agent_id: string, more: object = {}) =>
    (await service.api.invoke({ agent_id, active_tool_set: TOOLS, ...more })).body;
  const finish = async (agent_id: string, more?: object) => approveAll(service.api, await start(agent_id, more));
  const paths = () => service.tools.requests.map(({ path }) => path.slice(1));
  const echo = () => service.model.script(({ input }) => `<${input}`);

  async function expectEachCallOnce(id: string, output: string[], modelCalls: number, actions: string[]) {
    echo();
    const paused = await start(id);
    expect([paused.status, paused.failure]).toEqual(["awaiting_approval", null]);
    expect(paths()).not.toContain("pay");
    expect(await approveAll(service.api, paused)).toMatchObject({ failure: null, output });
    expect([service.model.requests.length, paths()]).toEqual([modelCalls, actions]);
  }
  return { service, registry, start, finish, paths, echo, expectEachCallOnce };
}
