import { randomUUID } from "node:crypto";
import { expect, test } from "vitest";
import { ASYNC } from "../support/api.ts";
import { deploy, httpTool, iterativeAgent } from "../support/deployment.ts";
import { latch } from "../support/latch.ts";
import { hasPostgres } from "../support/postgres.ts";
import { eventually } from "../support/store.ts";

const registry = {
  tools: { pay: httpTool("pay", { approval: "always" }), lookup: httpTool("lookup", { effect: "read" }) },
  agents: { agent: iterativeAgent(["pay", "lookup"]) },
};

test("past its slots a replica queues, past the queue it refuses, and repeats and decisions still get in", async () => {
  const service = await deploy({ registry, env: { MAX_CONCURRENT_RUNS: "2", MAX_QUEUED_RUNS: "2" } });
  const api = await service.start();
  const answers = latch();
  service.model.script(({ input, turn }) =>
    input === "pay" && turn === 0 ? { calls: [{ name: "pay" }] } : answers.opened.then(() => "ok"),
  );
  const { body: waiting } = await api.invoke({ input: "pay", active_tool_set: ["pay"] });
  const ids = ["a", "b", "c", "d"];
  const statuses = [];
  for (const invocation_id of ids) statuses.push((await api.invoke({ invocation_id }, ASYNC)).body.status);
  expect(statuses).toEqual(["running", "running", "queued", "queued"]);

  const refused = await api.invoke({ invocation_id: "e" }, ASYNC);
  expect([refused.status, refused.headers.get("retry-after")]).toEqual([429, "5"]);
  expect((await api.get("/v1/invocations/e")).status).toBe(404);
  expect((await api.invoke({ invocation_id: "d" }, ASYNC)).body.status).toBe("queued");
  expect((await api.decide(waiting.approvals[0], { decision: "approve" }, ASYNC)).body.status).toBe("queued");
  expect((await api.cancel("c")).body.status).toBe("cancelled");
  await eventually(() => expect(service.model.requests).toHaveLength(3));

  answers.open();
  for (const run of ["a", "b", "d", waiting]) expect((await api.rested(run)).status).toBe("succeeded");
  expect(service.model.requests).toHaveLength(5);
});

test.skipIf(!hasPostgres)("with no queue, a caller who keeps within the slots is never refused", async () => {
  // So short a time-out makes the replica look for queued runs all the time.
  const env = { MAX_CONCURRENT_RUNS: "1", MAX_QUEUED_RUNS: "0", REPLICA_TIMEOUT_MS: "100" };
  const service = await deploy({ registry, env });
  const api = await service.start();
  const answer = latch();
  service.model.script(() => answer.opened.then(() => "ok"));
  const invocation_id = randomUUID();
  await api.invoke({ invocation_id }, ASYNC);
  expect((await api.invoke()).status).toBe(429);
  answer.open();
  await api.rested(invocation_id);
  for (let run = 0; run < 30; run += 1) expect((await api.invoke()).status).toBe(200);
});

test.skipIf(!hasPostgres)("a long run and many at once pile up no listeners, and leave nothing held", async () => {
  const service = await deploy({ registry, env: { MAX_CONCURRENT_RUNS: "12" } });
  const api = await service.start();
  const warnings: Error[] = [];
  const onWarning = (warning: Error) => warnings.push(warning);
  process.on("warning", onWarning);
  service.model.script(({ input, turn }) =>
    turn < Number(input) ? { calls: [{ name: "lookup", arguments: { turn } }] } : "ok",
  );
  const turns = ["30", ...Array(40).fill("1")];
  const replies = await Promise.all(turns.map((input) => api.invoke({ input, active_tool_set: ["lookup"] })));
  process.off("warning", onWarning);
  expect(new Set(replies.map(({ body }) => body.status))).toEqual(new Set(["succeeded"]));
  expect(service.tools.requests).toHaveLength(70);
  expect(warnings).toEqual([]);
  expect((await api.get("/metrics")).body).toMatch(/runs_active 0$/m);
});
