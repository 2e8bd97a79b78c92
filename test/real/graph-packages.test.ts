import { execFile } from "node:child_process";
import { cpSync, lstatSync, mkdtempSync, readFileSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { createDeployment, type Deployment } from "../support/deployment.ts";
import {
  EXAMPLES,
  examplesIn,
  expectRefusalOutsideToolSet,
  expectResumeAfterRestart,
} from "../support/graph-judge/package-examples.ts";

// Runs examples/packages from a project that has installed the packages, and LangChain with them, for itself.
// It needs the package registry.

const REPOSITORY = fileURLToPath(new URL("../..", import.meta.url));
const LANGCHAIN = ["langchain", "@langchain/core", "@langchain/langgraph", "zod"];
const PACKAGES = ["@langchain/langgraph-supervisor", "@langchain/langgraph-swarm", "deepagents"];

const project = realpathSync(mkdtempSync(join(tmpdir(), "synedrix-project-")));
let shop: Deployment;
let replica: Awaited<ReturnType<Deployment["spawn"]>>;

function atOurVersion(name: string): string {
  return `${name}@${JSON.parse(readFileSync(join(REPOSITORY, "node_modules", name, "package.json"), "utf8")).version}`;
}

async function restart() {
  await replica.kill();
  replica = await shop.spawn();
  return replica;
}

beforeAll(async () => {
  writeFileSync(join(project, "package.json"), '{"private":true,"type":"module"}');
  // `npm run` exports this checkout's prefix, which would send the install here.
  const options = ["--prefix", project, "--ignore-scripts", "--prefer-offline", "--no-audit", "--no-fund"];
  const names = [...PACKAGES, ...LANGCHAIN].map(atOurVersion);
  await promisify(execFile)("npm", ["install", ...names, ...options], { cwd: project });
  for (const name of LANGCHAIN) expect(lstatSync(join(project, "node_modules", name)).isDirectory()).toBe(true);
  cpSync(join(REPOSITORY, "examples/packages"), join(project, "graphs"), { recursive: true });
  shop = await createDeployment(examplesIn(join(project, "graphs")));
  replica = await shop.spawn();
});

afterAll(async () => {
  await shop?.close();
  rmSync(project, { recursive: true, force: true });
});

describe.each(EXAMPLES)("%s, with the project's own copies of LangChain", (...example) => {
  test("is refused a tool outside active_tool_set", () => expectRefusalOutsideToolSet(shop, replica, example[0]));

  test("pauses, and resumes after a SIGKILL with no call repeated", () =>
    expectResumeAfterRestart(shop, replica, restart, example));
});
