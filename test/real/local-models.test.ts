import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { type Api, apiAt } from "../support/api.ts";
import { command } from "../support/command.ts";
import { createTestDatabase } from "../support/postgres.ts";
import { freePort } from "../support/server-process.ts";
import { spawnService } from "../support/service-process.ts";
import { llamaServer, ollama } from "./peers.ts";
import { createWorkplace } from "./program.ts";
import { ANSWER, EXPRESSION, OLLAMA_TEMPLATE, tinyModel } from "./tiny-model.ts";

// Real Ollama and real llama.cpp, under the shipped registry. This tests the servers, not a model's judgement.

const WINDOW = 4096;
const LONG_PROMPT = "word ".repeat(4800);
const workplace = createWorkplace();
const gguf = join(workplace.folder, "tiny.gguf");
writeFileSync(gguf, tinyModel());
afterAll(workplace.close);

/** With no setting but its address, and the model under the name that the shipped binding asks for. */
async function startOllama(): Promise<Record<string, string>> {
  const [program, host] = [await ollama(), `127.0.0.1:${await freePort()}`];
  const env = { OLLAMA_HOST: host, OLLAMA_NO_CLOUD: "1" };
  await workplace.serve(program, ["serve"], env, async () => (await fetch(`http://${host}/api/version`)).ok);
  const modelfile = workplace.write(
    "Modelfile",
    `FROM ${gguf}\nPARAMETER num_thread 1\nTEMPLATE """${OLLAMA_TEMPLATE}"""\n`,
  );
  for (const name of ["qwen3:8b", "plain"]) await workplace.run(program, ["create", name, "-f", modelfile], env);
  return { OLLAMA_BASE_URL: `http://${host}/v1` };
}

async function startLlamaCpp(): Promise<Record<string, string>> {
  const port = String(await freePort());
  const args = [
    "-m",
    gguf,
    "--host",
    "127.0.0.1",
    "--port",
    port,
    "--jinja",
    "-t",
    "1",
    "-c",
    String(WINDOW),
    "--offline",
  ];
  await workplace.serve(await llamaServer(), args, {}, async () => (await fetch(`http://127.0.0.1:${port}/health`)).ok);
  return { VLLM_BASE_URL: `http://127.0.0.1:${port}/v1` };
}

const ask = async (api: Api, input: string, more: object = {}) =>
  api.rested((await api.invoke({ agent_id: "calculator", active_tool_set: ["calculator"], input, ...more })).body);

describe.each([
  ["Ollama", startOllama],
  ["llama.cpp", startLlamaCpp],
])("%s", (name, start) => {
  let env: Record<string, string>;
  let api: Api;
  const stops: (() => Promise<unknown>)[] = [];
  async function serve(more: Record<string, string> = {}): Promise<Api> {
    const database = await createTestDatabase();
    const service = await spawnService({ PORT: "0", ...env, ...database.env, ...more }, workplace.folder);
    stops.push(() => service.kill().then(database.drop));
    return apiAt(service.url);
  }
  beforeAll(async () => {
    env = await start();
    api = await serve();
  });
  afterAll(() => Promise.all(stops.map((stop) => stop())));

  test("a prompt of 24 kB is refused, even as the first request", async () => {
    expect(await ask(api, LONG_PROMPT)).toMatchObject({
      status: "failed",
      failure: { code: "context_overflow", message: expect.stringContaining(String(WINDOW)) },
    });
  });

  test("so is one that only the server's own count shows to be too long", async () => {
    // This model takes a token for each byte, which is three times the runtime's estimate.
    expect(await ask(api, "word ".repeat(1200))).toMatchObject({ failure: { code: "context_overflow" } });
  });

  test("the README's request calls the calculator and gives the answer", async () => {
    const envelope = await ask(api, `What is ${EXPRESSION}?`);
    expect(envelope).toMatchObject({ status: "succeeded", output: ANSWER, warnings: [], usage: { tool_calls: 1 } });
    const [, last] = (await api.read(envelope, "/model-calls")).items;
    expect((await api.read(envelope, `/model-calls/${last.id}`)).messages.at(-1)).toMatchObject({ content: "12975" });
  });

  test("and streamed", async () => {
    const binding = { base_url: Object.values(env)[0], model: "qwen3:8b", stream: true };
    const agent = { execution_pattern: "iterative", decision_scope: { tools: ["calculator"] } };
    const registry = {
      models: { default: [binding] },
      tools: { calculator: { kind: "calculator" } },
      agents: { calculator: agent },
    };
    const file = workplace.write(`${name}/registry.yaml`, JSON.stringify(registry));
    const streaming = await serve({ GRAPHS_DIR: join(file, "..") });
    const envelope = await ask(streaming, `What is ${EXPRESSION}?`);
    expect(envelope).toMatchObject({ status: "succeeded", output: ANSWER, usage: { model_calls: 2, tool_calls: 1 } });
    expect(envelope.usage.input_tokens).toBeGreaterThan(500);
  });

  test.runIf(name === "Ollama")("an Ollama that nothing names as one is known by its reply", async () => {
    const plain = await serve({ OLLAMA_MODEL: "plain" });
    const message = expect.stringContaining(`window of ${WINDOW}`);
    expect(await ask(plain, LONG_PROMPT)).toMatchObject({ failure: { code: "context_overflow", message } });
  });

  test("doctor makes a tool round trip and a structured answer, and reports the window", async () => {
    const { json } = await command(["doctor", "--json"], { cwd: workplace.folder, env });
    expect(json.checks).toContainEqual({
      subject: "model default",
      status: "ok",
      detail: expect.stringContaining(`made a tool round trip and a structured answer. Its window is ${WINDOW} tokens`),
    });
  });
});
