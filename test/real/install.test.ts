import { execFile } from "node:child_process";
import { mkdirSync, mkdtempSync, readdirSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import { promisify } from "node:util";
import { afterAll, expect, onTestFinished, test } from "vitest";
import { callsInTurn } from "../support/deployment.ts";
import { startModelServer } from "../support/model-server.ts";
import { spawnService } from "../support/service-process.ts";

// Installs what is committed, as a user would. It needs git and the package registry.

const REPOSITORY = fileURLToPath(new URL("../..", import.meta.url));
const INSTALL = ["--prefer-offline", "--no-audit", "--no-fund"];
const TIMEOUT_MS = 900_000;

const GRAPH = `import { MessagesAnnotation, START, StateGraph } from "@langchain/langgraph";
import type { GraphFactory } from "synedrix-agent-runtime";

const build: GraphFactory = ({ model }) =>
  new StateGraph(MessagesAnnotation)
    .addNode("ask", async ({ messages }) => ({ messages: [await model.invoke(messages)] }))
    .addEdge(START, "ask");
export default build;
`;

const CALLER = `import type { Envelope } from "synedrix-agent-runtime";
import { Client } from "synedrix-agent-runtime/client";

export const run: Promise<Envelope> = new Client().wait("id");
// @ts-expect-error: this is an error only if the types have resolved
export const status: Envelope["status"] = "no such status";
`;

const scratch = realpathSync(mkdtempSync(join(tmpdir(), "synedrix-install-")));
afterAll(() => rmSync(scratch, { recursive: true, force: true }), TIMEOUT_MS);

function exec(cwd: string, program: string, args: string[], env = process.env) {
  return promisify(execFile)(program, args, { cwd, env });
}

async function tarball(): Promise<string> {
  const clone = join(scratch, "clone");
  await exec(scratch, "git", ["clone", "--quiet", REPOSITORY, clone]);
  await exec(clone, "npm", ["ci", "--ignore-scripts", ...INSTALL]);
  await exec(clone, "npm", ["pack"]);
  return join(clone, readdirSync(clone).find((name) => name.endsWith(".tgz")) ?? "");
}

test.for([
  ["the tarball", tarball],
  ["a git URL", async () => `git+${pathToFileURL(REPOSITORY).href.replace(/\/$/, "")}`],
] as const)("installed from %s, it runs the main job", { timeout: TIMEOUT_MS }, async ([name, source]) => {
  const folder = join(scratch, name);
  mkdirSync(folder);
  writeFileSync(join(folder, "package.json"), '{"type":"module"}');
  const installed = await exec(folder, "npm", ["install", ...INSTALL, await source()]);
  expect(installed.stderr).not.toContain("EBADENGINE");

  const bin = join(folder, "node_modules/.bin/synedrix-runtime");
  const env: Record<string, string> = { PATH: process.env.PATH ?? "" };
  const command = (...args: string[]) => exec(folder, bin, args, env);
  await command("init");
  writeFileSync(join(folder, "graphs/own.ts"), GRAPH);
  writeFileSync(join(folder, "graphs/own.yaml"), "agents: { own: { execution_pattern: iterative, graph: ./own.ts } }");
  const model = await startModelServer(callsInTurn([["delete_accounts", { ids: ["a1", "a2"] }]]));
  onTestFinished(() => model.close());
  const service = await spawnService({ PORT: "0", OLLAMA_BASE_URL: model.url }, folder, [bin]);
  onTestFinished(() => void service.kill());
  env.SYNEDRIX_URL = service.url;

  const cleaned = await command("invoke", "account-cleaner", "Remove a1 and a2.", "--tools", "delete_accounts");
  expect(cleaned.stdout).toBe('done: {"deleted":["a1","a2"]}\n');
  model.script(() => "From my own graph.");
  expect((await command("invoke", "own", "Hello.")).stdout).toBe("From my own graph.\n");

  const asker = `import { Client } from "synedrix-agent-runtime";
    console.log((await new Client({ url: process.env.SYNEDRIX_URL }).health()).status);`;
  expect((await exec(folder, process.execPath, ["--input-type=module", "-e", asker], env)).stdout).toBe("ok\n");
  writeFileSync(join(folder, "caller.ts"), CALLER);
  const options = ["--noEmit", "--strict", "--skipLibCheck", "--module", "nodenext", "--target", "es2023"];
  await exec(folder, join(REPOSITORY, "node_modules/.bin/tsc"), [...options, "caller.ts", "graphs/own.ts"]);

  const page = await fetch(`${service.url}/console/`);
  const assets = [...(await page.text()).matchAll(/<(?:script|link)\b[^>]*\b(?:src|href)="(?!data:)([^"]+)"/g)];
  expect([page.status, assets.length > 0]).toEqual([200, true]);
  for (const [, asset = ""] of assets) expect((await fetch(new URL(asset, page.url))).status, asset).toBe(200);
  expect(await service.kill("SIGTERM")).toBe(0);
});
