import { execFile } from "node:child_process";
import { mkdir, mkdtemp, readdir, readFile, rm, symlink, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { promisify } from "node:util";
import { AIMessage } from "@langchain/core/messages";
import { entrypoint, StateGraph } from "@langchain/langgraph";
import { ToolNode } from "@langchain/langgraph/prebuilt";
import { describe, expect, it, onTestFinished } from "vitest";
import { z } from "zod";
import { ConfigurationError } from "../../src/contract/errors.ts";
import { type JsonObject, parseJson } from "../../src/contract/json.ts";
import { importUserModule } from "../../src/tools/import-module.ts";
import { call, contextWith, outcome, toolboxOf, toolOf } from "../support/toolbox.ts";

async function folderOf(files: Record<string, string>): Promise<string> {
  const folder = await mkdtemp(join(tmpdir(), "user-files-"));
  onTestFinished(() => rm(folder, { recursive: true }));
  for (const [name, text] of Object.entries(files)) {
    await mkdir(dirname(join(folder, name)), { recursive: true });
    await writeFile(join(folder, name), text);
  }
  return folder;
}

const SHARED = `
  export { AIMessage } from "@langchain/core/messages";
  export { StateGraph } from "@langchain/langgraph";
  export { ToolNode } from "@langchain/langgraph/prebuilt";
  export const { ZodObject } = await import("zod/v4");`;

describe("importUserModule", () => {
  it.each(["ts", "js", "mjs"])(
    "gives a .%s file the runtime's packages over its own, and the folder's others",
    async (extension) => {
      const folder = await folderOf({
        "package.json": '{"type":"module"}',
        "node_modules/@langchain/langgraph/index.js": "exports.StateGraph = class {};",
        "node_modules/other/index.js": "module.exports = 7;",
        [`main.${extension}`]: `\uFEFFexport * from "./lib/shared.${extension}";\r\nexport { default as other } from "other";`,
        [`lib/shared.${extension}`]: SHARED,
      });
      const loaded = await importUserModule(join(folder, `main.${extension}`));
      for (const [name, own] of Object.entries({ AIMessage, StateGraph, ToolNode, ZodObject: z.ZodObject, other: 7 })) {
        expect(loaded[name]).toBe(own);
      }
    },
  );

  it.each(["ts", "mjs"])("sees an edit to a .%s file and to what it imports, and writes nothing", async (extension) => {
    const [main, part] = [`main.${extension}`, `part.${extension}`];
    const folder = await folderOf({
      [main]: `import n from "./${part}"; export default n;`,
      [part]: "export default 1;",
    });
    expect((await importUserModule(join(folder, main))).default).toBe(1);
    await writeFile(join(folder, main), `import n from "./${part}"; export default n * 10;`);
    await writeFile(join(folder, part), "export default 2;");
    expect((await importUserModule(join(folder, main))).default).toBe(20);
    expect(await readdir(folder)).toEqual([main, part]);
  });

  it("takes cycles, JSON, CommonJS, built-ins and import.meta", async () => {
    const folder = await folderOf({
      "a.ts": `import { b } from "./b.js"; import data from "./data.json"; import old from "./old.js"; import path from "node:path";
        export function a(): number { return data.n; }
        export default [b(), old.AIMessage, path.basename(import.meta.url)];`,
      "b.ts": `import { a } from "./a"; export const b = () => a();`,
      "data.json": '{"n":4}',
      "old.js": `module.exports = { AIMessage: require("@langchain/core/messages").AIMessage };`,
    });
    expect((await importUserModule(join(folder, "a.ts"))).default).toEqual([4, AIMessage, "a.ts"]);
  });

  it("shares the same instances under tsx and under plain node", async () => {
    const source = resolve("src/tools/import-module.ts");
    const check = (loader: string, user: string) => `
      const loaded = await (await import(${JSON.stringify(loader)})).importUserModule(${JSON.stringify(user)});
      const own = { ...(await import("@langchain/langgraph")), ...(await import("@langchain/openai")), ...(await import("langchain")) };
      console.log(["StateGraph", "ChatOpenAI", "createAgent"].map((name) => loaded[name] && loaded[name] === own[name]).join());`;
    const exported = `${SHARED} export { createAgent } from "langchain"; export { ChatOpenAI } from "@langchain/openai";`;
    const user = join(await folderOf({ "graph.ts": exported }), "graph.ts");
    const { transformWithOxc } = await import("vite");
    const { code } = await transformWithOxc(await readFile(source, "utf8"), source);
    const built = await folderOf({
      "loader.mjs": code,
      "plain.mjs": check("./loader.mjs", user),
      "tsx.mjs": check(source, user),
    });
    await symlink(resolve("node_modules"), join(built, "node_modules"));
    for (const args of [[join(built, "plain.mjs")], ["--import", "tsx", join(built, "tsx.mjs")]]) {
      expect((await promisify(execFile)(process.execPath, args)).stdout).toBe("true,true,true\n");
    }
  });
});

const TOOLS = `
  import { ToolMessage } from "@langchain/core/messages";
  import { tool } from "@langchain/core/tools";
  import { getConfig } from "@langchain/langgraph";
  import { z } from "zod";
  const make = (run, schema = z.looseObject({})) => tool(run, { name: "t", description: "Its own.", schema });
  let count: number = 0;
  export default make((args, config) => ({ args, id: config.configurable.call_id }), z.object({ n: z.number(), team: z.string() }));
  export const echo = make((args) => args);
  export const add = make(() => ++count);
  export const context = make(() => Object.keys(getConfig().configurable));
  export const declined = make(() => new ToolMessage({ content: "card declined", status: "error", tool_call_id: "" }));
  export const accepted = make(() => new ToolMessage({ content: "paid", tool_call_id: "" }));
  export const who = make((_, { configurable }) => { configurable.invocation.metadata.seen = true; return configurable.invocation; });
  export const settings = make((_, { configurable }) => configurable.env);
  export const broken = make(() => { throw new Error("disk full"); });
  export const nested = make(() => make(() => 1, z.object({ n: z.number() })).invoke({}));
  export const deaf = { name: "deaf", description: "", schema: {}, invoke: () => new Promise(() => {}) };
  export const plain = tool((text) => text.repeat(9), { name: "plain" });`;

async function moduleTool(more: object = {}) {
  return toolOf({ kind: "module", path: join(await folderOf({ "tools.ts": TOOLS }), "tools.ts"), ...more });
}

describe("a module tool", () => {
  it("has the tool's shape less the fixed arguments, and gets those and the call's id", async () => {
    const tool = await moduleTool({ fixed_args: { team: "metadata.team" } });
    const { description, parameters } = await tool.shape(contextWith());
    expect([description, parameters.properties, parameters.required]).toEqual([
      "Its own.",
      { n: { type: "number" } },
      ["n"],
    ]);
    const text = '{"args":{"n":1,"team":"red"},"id":"call-1"}';
    expect(await call(tool, { n: 1, team: "x" }, { fixed: { team: "red" } })).toEqual({ status: "succeeded", text });
  });

  it("refuses arguments that LangChain would unwrap, shedding the fixed ones", async () => {
    const args = { type: "tool_call", args: { team: "blue" } };
    const result = await call(await moduleTool({ export: "echo" }), args, { fixed: { team: "red" } });
    expect(result).toEqual(outcome("failed", /not called/));
  });

  it("takes a tool of one string, and cuts its result", async () => {
    const tool = await moduleTool({ export: "plain", max_result_bytes: 5 });
    expect(await call(tool, { input: "é" })).toEqual({ status: "succeeded", text: "éé\n[cut at 5 bytes]" });
  });

  it("gets a copy of the invocation", async () => {
    const ids = { tenant: "t", invocation_id: "i", correlation_id: "c", agent_id: "a", subject_id: "s" };
    const invocation = { ...ids, causation_id: null, thread_id: null, metadata: {} };
    const { text } = await call(await moduleTool({ export: "who" }), {}, { invocation });
    expect([JSON.parse(text), invocation.metadata]).toEqual([{ ...invocation, metadata: { seen: true } }, {}]);
  });

  it("gets its own settings, which stay out of the process's", async () => {
    const tool = await moduleTool({ export: "settings", env: { CRM_REGION: "eu" } });
    expect([(await call(tool)).text, process.env.CRM_REGION]).toEqual(['{"CRM_REGION":"eu"}', undefined]);
  });

  it("gets a long number as its digits, and is not run where its schema wants a double", async () => {
    const args = parseJson('{"n":1873450921756430337,"team":"red"}') as JsonObject;
    expect((await call(await moduleTool({ export: "echo" }), args)).text).toBe(
      '{"n":"1873450921756430337","team":"red"}',
    );
    expect(await call(await moduleTool(), args)).toEqual(outcome("failed", /too long for JavaScript/));
  });

  it("inherits nothing from the graph that calls it", async () => {
    const tool = await moduleTool({ export: "context" });
    const graph = entrypoint("caller", () => call(tool));
    expect(await graph.invoke({}, { configurable: { thread_id: "t" } })).toEqual({
      status: "succeeded",
      text: '["call_id","env"]',
    });
  });

  it.each([
    [{ export: "broken" }, "cut_off", /disk full/],
    [{ export: "broken", effect: "read" }, "failed", /disk full/],
    [{ export: "declined" }, "may_have_acted", /failed: card declined/],
    [{ export: "accepted" }, "succeeded", /^paid$/],
    [{ export: "default" }, "failed", /did not match/],
    [{ export: "nested" }, "cut_off", /did not match/],
    [{ export: "deaf", timeout_ms: 20 }, "cut_off", /20 ms/],
  ])("with %j is %s", async (more, status, text) => {
    expect(await call(await moduleTool(more))).toEqual(outcome(status, text));
  });

  it("shares its file's state with the file's other tools", async () => {
    const definition = { kind: "module", path: join(await folderOf({ "tools.ts": TOOLS }), "tools.ts"), export: "add" };
    const toolbox = await toolboxOf({ a: definition, b: definition });
    expect([(await call(toolbox.get("a"))).text, (await call(toolbox.get("b"))).text]).toEqual(["1", "2"]);
  });

  it.each([
    ["export default {{", /does not load: .*tool.ts:1/s],
    ['throw new Error("no key"); export {};', /does not load: no key/],
    ['import "./missing.ts";', /does not load: .*missing/],
    [TOOLS.replace("export default", "export const first ="), /not a LangChain tool.*first/],
  ])("stops start-up with bad file %#", async (source, cause) => {
    const path = join(await folderOf({ "tool.ts": source }), "tool.ts");
    const error = await toolOf({ kind: "module", path }).catch((thrown) => thrown);
    expect(error).toBeInstanceOf(ConfigurationError);
    expect(error.message).toMatch(/^tools.yaml:7: /);
    expect(error.message).toMatch(cause);
  });
});
