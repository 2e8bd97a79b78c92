import { readdirSync, readFileSync } from "node:fs";
import { expect, onTestFinished, test } from "vitest";
import { invocation } from "../support/api.ts";
import { callsInTurn, deploy, httpTool, iterativeAgent } from "../support/deployment.ts";
import { hasPostgres, queryOnce } from "../support/postgres.ts";
import { scratchFolder } from "../support/scratch-folder.ts";
import { spawnService } from "../support/service-process.ts";
import { eventually } from "../support/store.ts";

const registry = { tools: { send: httpTool("send") }, agents: { agent: iterativeAgent(["send"]) } };

test("/metrics counts runs, calls, denials and refusals, under no name that a caller or model chose", async () => {
  const deployment = await deploy({ registry });
  const api = await deployment.start();
  deployment.model.script(callsInTurn([["send"], ["made_up"]]));
  const request = invocation({ active_tool_set: ["send"] });
  await api.invoke(request);
  await api.invoke(request);
  await api.invoke({ agent_id: "made_up" });

  const { body } = await api.get("/metrics");
  expect(body.split("\n")).toEqual(
    expect.arrayContaining([
      'synedrix_run_duration_seconds_count{agent="agent",status="succeeded"} 1',
      'synedrix_tool_call_duration_seconds_count{tool="send",status="succeeded"} 1',
      'synedrix_model_tokens_total{model="default",direction="input"} 20',
      'synedrix_events_total{type="agent.tool.unauthorized"} 1',
      'synedrix_refusals_total{code="agent_not_found"} 1',
      "synedrix_runs_queued 0",
    ]),
  );
  expect(body).not.toContain("made_up");
});

test.skipIf(!hasPostgres)("with its database down a process answers 503, lives, and serves again", async () => {
  const deployment = await deploy({ registry, env: { REPLICA_TIMEOUT_MS: "3000" } });
  const service = await deployment.spawn();
  const name = new URL(deployment.database.url ?? "").pathname.slice(1);
  const onServer = (sql: string) => queryOnce(process.env.TEST_DATABASE_URL ?? "", sql);
  const { body: earlier } = await service.invoke();
  expect((await service.get("/readyz")).status).toBe(200);

  await onServer(`alter database ${name} allow_connections false`);
  onTestFinished(async () => void (await onServer(`alter database ${name} allow_connections true`)));
  await onServer(`select pg_terminate_backend(pid, 30000) from pg_stat_activity where datname = '${name}'`);
  await eventually(async () => expect((await service.get("/readyz")).status).toBe(503));
  const request = invocation();
  const replies = await Promise.all([
    service.invoke(request),
    service.get(`/v1/invocations/${earlier.invocation_id}`),
    service.get("/v1/invocations"),
    service.cancel(earlier),
  ]);
  for (const { status, body, headers } of replies) {
    expect([status, body.code, headers.get("retry-after")]).toEqual([503, "unavailable", "2"]);
  }
  for (const path of ["/healthz", "/metrics", "/v1/agents"]) expect((await service.get(path)).status).toBe(200);
  expect(deployment.model.requests).toHaveLength(1);

  await onServer(`alter database ${name} allow_connections true`);
  await eventually(async () => expect((await service.get("/readyz")).status).toBe(200));
  expect((await service.invoke(request)).body.status).toBe("succeeded");
  expect(deployment.model.requests).toHaveLength(2);
});

test.each([
  [
    "a registry",
    { "graphs/a.yaml": "\ufefftools:\r\n  add:\r\n    kind: calculator\r\n    aproval: always\r\n" },
    /a\.yaml:4: tools\.add\.aproval is not a known key \(did you mean "approval"\?\)/,
  ],
  ["a setting", { ".env": "\ufeff# Ours.\r\nTRACE_CONTENT=maybe\r\n" }, /\.env:2: TRACE_CONTENT must be true or false/],
])("%s at fault stops a process with file, line and cause, and no stack", async (_what, files, cause) => {
  const stopped = spawnService({ PORT: "0" }, scratchFolder(files)).then(
    (service) => service.kill().then(() => "it started"),
    String,
  );
  expect(await stopped).toMatch(/stopped with code 1/);
  expect(await stopped).toMatch(cause);
  expect(await stopped).not.toContain("    at ");
});

test(".env.example has every variable that the shipped registry and the Compose files read, bar image names", () => {
  const read = (path: string) => readFileSync(new URL(`../../${path}`, import.meta.url), "utf8");
  const graphs = readdirSync(new URL("../../graphs", import.meta.url)).filter((name) => name.endsWith(".yaml"));
  const files = [...graphs.map((name) => `graphs/${name}`), "docker-compose.yml", "docker-compose.replicas.yml"];
  const names = files.flatMap((path) => read(path).match(/(?<=[^$]\$\{)[A-Z_]+/g) ?? []);
  const example = read(".env.example");
  expect(names).toContain("QDRANT_URL");
  expect(names.filter((name) => !name.endsWith("_IMAGE") && !example.includes(`#${name}=`))).toEqual([]);
});
