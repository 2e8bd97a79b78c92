import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { expect, onTestFinished, test } from "vitest";
import { callsInTurn } from "../support/deployment.ts";
import { startModelServer } from "../support/model-server.ts";
import { scratchFolder } from "../support/scratch-folder.ts";
import { COMMAND } from "../support/service-process.ts";

const TIMEOUT_MS = 240_000;

async function runDemo(env = {}) {
  const options = { cwd: scratchFolder(), env: { PATH: process.env.PATH, ...env } };
  const { stdout } = await promisify(execFile)(process.execPath, [...COMMAND, "demo"], options);
  return stdout.split(/^\d\. /m);
}

test("with no model, the demo says so, computes, refuses, and resumes an edited call", {
  timeout: TIMEOUT_MS,
}, async () => {
  const [opening, computed, refused, approved] = await runDemo();
  expect(opening).toContain("a scripted one stands in");
  expect(computed).toMatch(/output +"12975 boxes."/);
  expect(refused).toContain("agent.tool.unauthorized");
  expect(refused).toContain("tool calls 0");
  expect(approved).toMatch(/awaiting_approval[\s\S]+started again[\s\S]+output +"13075 boxes."/);
});

test("with a model configured, the demo uses it", { timeout: TIMEOUT_MS }, async () => {
  const model = await startModelServer(callsInTurn([["calculator", { expression: "6*7" }]]));
  onTestFinished(model.close);
  const [opening, computed, , approved] = await runDemo({ OLLAMA_BASE_URL: model.url });
  expect(opening).not.toContain("scripted");
  expect(computed).toContain('"done: 42"');
  expect(approved).toContain('"done: 142"');
});
