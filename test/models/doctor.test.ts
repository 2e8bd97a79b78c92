import { expect, onTestFinished, test } from "vitest";
import { probeBinding } from "../../src/models/probe.ts";
import { command } from "../support/command.ts";
import { DIALECTS, plainError } from "../support/dialects.ts";
import { refusingUrl } from "../support/loopback.ts";
import type { ModelScript } from "../support/model-server.ts";
import { type BindingChanges, modelsRig } from "../support/models-rig.ts";
import { scratchFolder } from "../support/scratch-folder.ts";
import { startToolServer } from "../support/tool-server.ts";

const capable: ModelScript = ({ body, turn }) => {
  if (!body.tools) return '{"answer":42}';
  return turn === 0 ? { calls: [{ name: "calculator", arguments: { expression: "1" } }] } : "12975";
};
const passing = (words: RegExp) => ({ ok: true, detail: expect.stringMatching(words) });
const failing = (words: RegExp) => ({ ok: false, detail: expect.stringMatching(words) });

async function rig(script: ModelScript = capable) {
  const { server, fallback, http, binding, request } = await modelsRig(script);
  const probe = (changes: BindingChanges = {}, signal = request.signal) =>
    probeBinding({ ...binding, ...changes }, http, signal);
  return { server, fallback, probe };
}

test.each(Object.keys(DIALECTS))("%s is taken through a tool round trip and a structured answer", async (model) => {
  const { probe } = await rig();
  expect(await probe({ model })).toEqual(passing(/made a tool round trip and a structured answer/));
});

test.each<[string, ModelScript, RegExp]>([
  ["calls no tool", () => '{"answer":42}', /called no tool/],
  ["writes its call as text", () => '<tool_call>{"name":"calculator"}</tool_call>', /as text.*tool parser/],
  ["never stops calling", () => ({ calls: [{ name: "calculator" }] }), /no answer after/],
  ["ignores the schema", (request) => (request.body.tools ? capable(request) : "42"), /did not fit the schema/],
  ["refuses the result", (request) => (request.turn > 0 ? plainError(400, "no way") : capable(request)), /no way/],
  ["refuses the key", () => plainError(401, "who?"), /401.*api_key/],
])("a binding that %s fails", async (_, script, words) => {
  expect(await (await rig(script)).probe()).toEqual(failing(words));
});

test("a binding that cannot be used is not called, and one that only embeds passes", async () => {
  const { server, fallback, probe } = await rig(() => plainError(400, '"first" does not support chat'));
  expect(await probe({ base_url: "" })).toEqual(failing(/base_url/));
  expect(await probe({ model: "x:cloud" })).toEqual(failing(/Label it external/));
  expect(await probe({ base_url: fallback.url })).toEqual(failing(/LOCAL_HOSTS/));
  expect(await probe({}, AbortSignal.abort())).toEqual(failing(/in time/));
  expect([server.connections, fallback.connections]).toEqual([0, 0]);
  expect(await probe()).toEqual(passing(/embeddings/));
});

test("a plainly named Ollama model that points at another host is found out", async () => {
  const ollama = await startToolServer(() => ({ body: { models: [{ name: "first:latest", remote_host: "far" }] } }));
  onTestFinished(ollama.close);
  expect(await (await rig()).probe({ base_url: ollama.url })).toEqual(failing(/runs it elsewhere/));
});

test("the window is the server's own, and a larger context_tokens fails", async () => {
  const { probe } = await rig();
  expect(await probe({ model: "vllm" })).toEqual(passing(/window is 8192 tokens/));
  expect(await probe()).toEqual(passing(/does not state its window/));
  expect(await probe({ model: "ollama" })).toEqual(passing(/window is 4096 tokens/));
  expect(await probe({ model: "ollama", context_tokens: 32_768 })).toEqual(failing(/4096 tokens, not the 32768/));
});

test("doctor fails a model for what its agents need, and reaches http tools without calling them", async () => {
  const { server } = await rig(() => "ok");
  const tools = await startToolServer();
  onTestFinished(tools.close);
  const binding = [{ base_url: server.url, model: "m" }];
  const tool = (url: string) => ({
    kind: "http",
    url: `${url}/pay`,
    description: "Pays.",
    headers: { "x-key": "hush" },
  });
  const registry = {
    models: { talker: binding, actor: binding },
    tools: { up: tool(tools.url), down: tool(await refusingUrl()) },
    agents: {
      talker: { execution_pattern: "iterative", model: "talker" },
      actor: { execution_pattern: "iterative", model: "actor", decision_scope: { tools: ["up"] } },
    },
  };
  const cwd = scratchFolder({ "graphs/all.yaml": JSON.stringify(registry) });
  const { code, json } = await command(["doctor", "--json"], { cwd });
  const statuses = Object.fromEntries(json.checks.map((one: Record<string, string>) => [one.subject, one.status]));
  expect(statuses).toMatchObject({
    "model talker": "ok",
    "model actor": "failed",
    "tool up": "ok",
    "tool down": "failed",
  });
  expect(code).toBe(1);
  expect(tools.requests).toMatchObject([{ method: "OPTIONS", path: "/" }]);
  expect(tools.requests[0]?.headers).not.toHaveProperty("x-key");
});
