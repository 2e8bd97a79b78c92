import { mkdirSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { afterAll, beforeAll, beforeEach, onTestFinished } from "vitest";
import { stringify } from "yaml";
import { startService } from "../../src/service/start-service.ts";
import { loadSettings } from "../../src/settings/load.ts";
import { apiAt } from "./api.ts";
import { type ModelRequest, type ModelScript, startModelServer } from "./model-server.ts";
import { createTestDatabase } from "./postgres.ts";
import { spawnService } from "./service-process.ts";
import { startToolServer } from "./tool-server.ts";

type Env = Record<string, string>;

export interface Blueprint {
  /** `${MODEL_URL}` and `${TOOL_URL}` are the stand-ins'. Unless given, the model `default` is the stand-in. */
  registry: { models?: object; tools?: object; agents: object };
  /** More files beside the registry, such as graphs. */
  files?: Record<string, string>;
  env?: Env | ((urls: { MODEL_URL: string; TOOL_URL: string }) => Env);
}

/** An `http` tool at the tool server's `/<path>`, taking any object unless `more` says otherwise. */
export function httpTool(path: string, more: object = {}) {
  return { kind: "http", url: `\${TOOL_URL}/${path}`, description: path, locality: "local", ...more };
}

export function iterativeAgent(tools: string[] = [], more: object = {}) {
  return { execution_pattern: "iterative", prompt: "You are a test.", decision_scope: { tools }, ...more };
}

/** A model that makes each turn's calls in order, and then answers with the tools' results. */
export function callsInTurn(...turns: [name: string, args?: unknown][][]): ModelScript {
  return ({ turn, toolResults }: ModelRequest) => {
    const calls = turns[turn]?.map(([name, args = {}]) => ({ name, arguments: args }));
    return calls ? { calls } : `done: ${toolResults.join(" | ")}`;
  };
}

export type Deployment = Awaited<ReturnType<typeof createDeployment>>;
export type TestReplica = Awaited<ReturnType<Deployment["start"]>>;

/** A database, a registry and stand-ins for the model and the tools, on which any number of replicas can be started. */
export async function createDeployment({ registry, files = {}, env: moreEnv }: Blueprint) {
  const [model, tools, database] = await Promise.all([startModelServer(), startToolServer(), createTestDatabase()]);
  const folder = realpathSync(mkdtempSync(join(tmpdir(), "synedrix-")));
  const urls = { MODEL_URL: model.url, TOOL_URL: tools.url };
  const more = typeof moreEnv === "function" ? moreEnv(urls) : moreEnv;
  const env: Env = { PORT: "0", GRAPHS_DIR: folder, DATABASE_POOL_SIZE: "5", ...urls, ...database.env, ...more };
  const stops: (() => Promise<unknown>)[] = [];
  const writeFile = (name: string, text: string) => {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), text);
  };
  const writeRegistry = (next: Blueprint["registry"]) => {
    const models = { default: [{ base_url: "${MODEL_URL}", model: "test-model", locality: "local" }] };
    writeFile("registry.yaml", stringify({ models, ...next }, { aliasDuplicateObjects: false }));
  };
  writeRegistry(registry);
  for (const [name, text] of Object.entries(files)) writeFile(name, text);
  return {
    model,
    tools,
    database,
    folder,
    env,
    writeFile,
    writeRegistry,
    /** A replica in this process, on a real socket. `lines` is its log. */
    async start(overrides: Env = {}) {
      const lines: string[] = [];
      const logTo = { write: (line: string) => void lines.push(line) };
      const service = await startService(loadSettings({ ...env, ...overrides }, folder), { logTo });
      stops.push(service.stop);
      return { ...apiAt(service.url), lines, stop: service.stop, reload: service.reload };
    },
    /** A replica in a process of its own, which can be killed or frozen. */
    async spawn(overrides: Env = {}) {
      const service = await spawnService({ ...env, ...overrides }, folder);
      stops.push(service.kill);
      return { ...apiAt(service.url), ...service };
    },
    async close() {
      // First, so that no replica waits for a call that a test has left hanging.
      await Promise.all([model.close(), tools.close()]);
      await Promise.all(stops.map((stop) => stop()));
      await database.drop();
      rmSync(folder, { recursive: true, force: true });
    },
  };
}

/** For one test. No replica is started yet. */
export async function deploy(blueprint: Blueprint): Promise<Deployment> {
  const deployment = await createDeployment(blueprint);
  onTestFinished(deployment.close);
  return deployment;
}

/** For a file or a `describe`: one replica, as `api`. The stand-ins are reset before each test. */
export function shareDeployment(blueprint: Blueprint | (() => Blueprint | Promise<Blueprint>)) {
  const shared = {} as Deployment & { api: TestReplica };
  beforeAll(async () => {
    Object.assign(shared, await createDeployment(typeof blueprint === "function" ? await blueprint() : blueprint));
    shared.api = await shared.start();
  });
  beforeEach(() => {
    shared.model.script(() => "ok");
    shared.tools.handle(() => undefined);
    shared.model.requests.length = 0;
    shared.tools.requests.length = 0;
  });
  afterAll(() => shared.close?.());
  return shared;
}
