import { expect, test } from "vitest";
import { stringify } from "yaml";
import { command } from "../support/command.ts";
import { deploy, httpTool, iterativeAgent } from "../support/deployment.ts";
import { graphFile } from "../support/graph-files.ts";
import { scratchFolder } from "../support/scratch-folder.ts";

const agentWith = (options: string) => `
  import { createAgent, todoListMiddleware, toolStrategy } from "langchain";
  import { z } from "zod";
  export default ({ model, tools }) => createAgent({ model, tools, ${options} });`;

// `zod/v3` is zod 3's own code, so these meet the errors that a package with its own zod 3 causes.
const withBothZods = (body: string) => `
  import { z } from "zod";
  import { z as z3 } from "zod/v3";
  import { entrypoint } from "@langchain/langgraph";
  ${body}`;

const SOUND = graphFile(`return row(["only", () => ({})]);`);
const FAULTY: Record<string, [source: string, words: RegExp]> = {
  syntax: ["export default (", /does not load/],
  noDefault: ["export const graph = 1;", /must export by default a function/],
  noGraph: ["export default () => 7;", /must return a StateGraph/],
  byName: [agentWith(`model: "openai:gpt-4o"`), /by name.*Pass it the `model`/],
  todos: [agentWith("middleware: [todoListMiddleware()]"), /graph_tools: \[write_todos\]/],
  strategy: [agentWith("responseFormat: toolStrategy(z.object({ a: z.string() }))"), /graph_tools: \[extract-\*\]/],
  breakpoint: [graphFile(`return row(["only", () => ({})]).compile({ interruptAfter: ["only"] });`), /breakpoint/],
  zodAtLoad: [withBothZods("z3.object({ a: z.string() }).parse({ a: 'a' });"), /zod 3.*"zod\/v3"/],
  zodAtBuild: [
    withBothZods("export default () => z.object({ a: z3.string() }).parse({ a: 'a' });"),
    /zod 3.*"zod\/v3"/,
  ],
};

function validate(agents: Record<string, object>, files: Record<string, string>) {
  const models = { default: [{ base_url: "http://127.0.0.1:1/v1", model: "unused" }] };
  const tools = { send_mail: httpTool("", { url: "http://127.0.0.1:1/" }) };
  const cwd = scratchFolder({ "registry.yaml": stringify({ models, tools, agents }), ...files });
  return command(["validate"], { cwd, env: { GRAPHS_DIR: cwd } });
}

test("validate lists every faulty graph file at once, each with its cause", async () => {
  const sources = [...Object.entries(FAULTY).map(([id, [source]]) => [id, source]), ["sound", SOUND]];
  const { code, err } = await validate(
    Object.fromEntries(sources.map(([id]) => [id, iterativeAgent([], { graph: `./${id}.ts` })])),
    Object.fromEntries(sources.map(([id, source]) => [`${id}.ts`, source])),
  );
  expect(code).not.toBe(0);
  for (const [id, [, words]] of Object.entries(FAULTY))
    expect
      .soft(
        err.split("\n").find((line) => line.includes(`./${id}.ts`)),
        id,
      )
      .toMatch(words);
  expect(err).not.toContain("sound.ts");
});

test("the graph_tools that validate advises make the files valid", async () => {
  const agents = {
    todos: iterativeAgent([], { graph: "./todos.ts", graph_tools: ["write_todos"] }),
    strategy: iterativeAgent([], { graph: "./strategy.ts", graph_tools: ["extract-*"] }),
  };
  const files = Object.fromEntries(Object.keys(agents).map((id) => [`${id}.ts`, FAULTY[id]?.[0] ?? ""]));
  expect(await validate(agents, files)).toMatchObject({ code: 0, err: "" });
});

test.each([
  [{ graph_tools: ["*"] }, "every tool"],
  [{ graph_tools: ["**"] }, "every tool"],
  [{ graph_tools: ["send_*"] }, "matches send_mail"],
  [{ graph_tools: ["note", "send_mail"] }, "matches send_mail"],
  [{ graph_tools: ["note"], graph: undefined }, "needs a graph file"],
  [{ ungoverned_calls: "refuze" }, "refuse"],
])("an agent with %j is an error", async (keys, words) => {
  const agents = { agent: iterativeAgent([], { graph: "./sound.ts", ...keys }) };
  const { code, err } = await validate(agents, { "sound.ts": SOUND });
  expect([code === 0, err]).toEqual([false, expect.stringContaining(words)]);
});

test("a run that meets a model by name, or zod 3, fails with the cause and the fix", async () => {
  const files = {
    "byName.ts": agentWith(`model: "openai:gpt-4o"`),
    "zod.ts": withBothZods(
      `export default () => entrypoint("e", () => z3.object({ a: z.string() }).parse({ a: "a" }));`,
    ),
  };
  const agents = {
    byName: iterativeAgent([], { graph: "./byName.ts" }),
    zod: iterativeAgent([], { graph: "./zod.ts" }),
  };
  const api = await (await deploy({ registry: { agents }, files })).start();
  expect((await api.invoke({ agent_id: "byName" })).body.failure.message).toMatch(/by name.*Pass it the `model`/);
  expect((await api.invoke({ agent_id: "zod" })).body.failure.message).toMatch(/zod 3.*"zod\/v3"/);
});
