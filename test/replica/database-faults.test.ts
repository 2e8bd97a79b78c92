import { describe, expect, onTestFinished, test } from "vitest";
import { type Api, ASYNC } from "../support/api.ts";
import { type SeenCommit, startCommitProxy } from "../support/commit-proxy.ts";
import { callsInTurn, type Deployment, deploy, httpTool, iterativeAgent } from "../support/deployment.ts";
import { latch } from "../support/latch.ts";
import { hasPgBouncer, startPgBouncer } from "../support/pgbouncer.ts";
import { hasPostgres, postgresBin, startCluster } from "../support/postgres.ts";
import { eventually } from "../support/store.ts";

const active_tool_set = ["lookup", "send", "pay"];
const blueprint = {
  registry: {
    tools: {
      lookup: httpTool("lookup", { effect: "read" }),
      send: httpTool("send", { timeout_ms: 300_000 }),
      pay: httpTool("pay", { approval: { count: "1", over: 0, window_ms: 60_000 } }),
    },
    agents: { agent: iterativeAgent(active_tool_set) },
  },
  env: ({ TOOL_URL }: { TOOL_URL: string }) => ({ HITL_GATEWAY_URL: `${TOOL_URL}/gateway` }),
};

/** A run whose unsafe call is answered only after `disturb`, and which is then approved on `decider`. */
async function expectRunThrough(
  service: Deployment,
  [owner, decider]: Api[],
  disturb: (answer: () => void) => unknown,
) {
  const result = latch();
  service.model.script(callsInTurn([["send"]], [["pay"]]));
  service.tools.handle(() => result.opened);
  const { body: run } = await owner.invoke({ active_tool_set }, ASYNC);
  await service.tools.waitFor(({ path }) => path === "/send");
  await disturb(result.open);
  result.open();

  const { body: announced } = await service.tools.waitFor(({ path }) => path === "/gateway");
  expect(announced.data).toMatchObject({ kind: "tool_call", tool: "pay" });
  await eventually(async () => expect((await decider.decide(announced.data)).body.status).toBe("succeeded"));
  expect([service.tools.at("/send").length, service.tools.at("/pay").length]).toEqual([1, 1]);
  expect(service.model.requests).toHaveLength(3);
  expect(await decider.read(run, "/audit")).toMatchObject({ valid: true });
}

test.skipIf(!postgresBin("initdb"))(
  "a result that comes while PostgreSQL is down is kept until it is back",
  async () => {
    const cluster = await startCluster();
    onTestFinished(cluster.destroy);
    const service = await deploy(blueprint);
    const replicas = await Promise.all([1, 2].map(() => service.start({ DATABASE_URL: cluster.url })));
    await expectRunThrough(service, replicas, async (answer) => {
      await cluster.stop("immediate");
      answer();
      for (const api of replicas) await eventually(async () => expect((await api.get("/readyz")).status).toBe(503));
      const refused = await replicas[0].invoke();
      expect([refused.status, refused.headers.has("retry-after")]).toEqual([503, true]);
      expect((await replicas[0].get("/healthz")).status).toBe(200);
      await cluster.start();
    });
  },
  120_000,
);

test.skipIf(!hasPgBouncer)("migration, a pause, its delivery and its decision work through PgBouncer", async () => {
  const stopLast = { stop: async () => {} };
  onTestFinished(() => stopLast.stop());
  const service = await deploy(blueprint);
  const pooler = Object.assign(stopLast, await startPgBouncer(service.database.url ?? ""));
  const replicas = await Promise.all([1, 2].map(() => service.start({ DATABASE_URL: pooler.url })));
  await expectRunThrough(service, replicas, () => {});
  expect(replicas.flatMap(({ lines }) => lines).filter((line) => /"level":("warn"|"error"|[45]0)/.test(line))).toEqual(
    [],
  );
});

describe.skipIf(!hasPostgres)("with PostgreSQL up", () => {
  async function behindProxy(env: Record<string, string> = {}) {
    const closeLast = { close: async () => {} };
    onTestFinished(() => closeLast.close());
    const service = await deploy(blueprint);
    const proxy = Object.assign(closeLast, await startCommitProxy(service.database.url ?? ""));
    return { service, proxy, api: await service.start({ DATABASE_URL: proxy.url, ...env }) };
  }
  const carry = (commits: SeenCommit[], type: string) => commits.some(({ types }) => types.includes(type));

  test("connections that are ended, idle or in a run, cost nothing", async () => {
    const service = await deploy(blueprint);
    const api = await service.start();
    const endAll = () =>
      service.database.query(
        "select pg_terminate_backend(pid, 30000) from pg_stat_activity where datname = current_database() and pid <> pg_backend_pid()",
      );
    await endAll();
    await eventually(async () => expect((await api.get("/v1/invocations")).status).toBe(200));
    await expectRunThrough(service, [api, api], endAll);
  });

  test("every commit may lose its reply, and nothing is stored or sent twice", async () => {
    const { service, proxy, api } = await behindProxy();
    const lost: number[] = [];
    proxy.intercept(([{ seq }]) => (lost.includes(seq) ? undefined : { lose: "after", onLost: () => lost.push(seq) }));
    service.model.script(callsInTurn([["send"]], [["pay"]]));
    const run = { invocation_id: "lossy", active_tool_set };
    // A caller's own commit is not tried for long: it may get a 503, and then sends the request again.
    const approval = await eventually(async () => (await api.invoke(run)).body.approvals[0]);
    await eventually(async () => expect((await api.decide(approval)).body.status).toBe("succeeded"));
    const stored = await service.database.query("select last_seq from synedrix.journal order by revision");
    expect(stored.map(({ last_seq }) => last_seq)).toEqual(lost);
    expect([service.tools.at("/send").length, service.tools.at("/pay").length]).toEqual([1, 1]);
    expect(service.model.requests).toHaveLength(3);
  });

  test("a run whose acceptance was stored but never confirmed goes on with no caller's help", async () => {
    const { proxy, api } = await behindProxy({ REPLICA_TIMEOUT_MS: "400" });
    proxy.intercept((commits) => (carry(commits, "invocation.accepted") ? { lose: "after" } : undefined));
    expect((await api.invoke({ invocation_id: "unconfirmed" })).status).toBe(503);
    expect((await api.rested("unconfirmed")).status).toBe("succeeded");
  });

  test("no tool runs past a write that fails, and a run that never gets further is recovery_exhausted", async () => {
    const { service, proxy, api } = await behindProxy({ REPLICA_TIMEOUT_MS: "200" });
    proxy.intercept((commits) => (carry(commits, "tool.started") ? "error" : undefined));
    service.model.script(callsInTurn([["send"]]));
    const { body } = await api.invoke({ active_tool_set });
    expect(body).toMatchObject({ status: "failed", failure: { code: "recovery_exhausted", retryable: true } });
    expect(api.lines.filter((line) => /taken up again|has moved/.test(line))).toHaveLength(6);
    expect(service.tools.at("/send")).toEqual([]);
  });

  test("sync waits for its commits, async does not, exit makes two, and an action makes any run sync", async () => {
    const { service, proxy, api } = await behindProxy();
    service.model.script(callsInTurn([["lookup"]]));
    const reading = (durability: string) => ({ invocation_id: durability, durability, active_tool_set: ["lookup"] });
    let refusals = 0;
    const refuseProgress = (commits: SeenCommit[]) => {
      if (!carry(commits, "model.requested")) return undefined;
      return { lose: "before" as const, onLost: () => (refusals += 1) };
    };
    for (const [durability, callsMeanwhile] of [
      ["sync", 0],
      ["async", 2],
    ] as const) {
      service.model.requests.length = refusals = 0;
      proxy.intercept(refuseProgress);
      await api.invoke(reading(durability), ASYNC);
      await eventually(() => expect([refusals > 2, service.model.requests.length]).toEqual([true, callsMeanwhile]));
      expect((await api.read(durability)).status).toBe("running");
      proxy.intercept(() => undefined);
      expect(await api.rested(durability)).toMatchObject({ status: "succeeded", durability });
    }
    const commits: SeenCommit[] = [];
    proxy.intercept((seen) => void commits.push(...seen));
    expect((await api.invoke(reading("exit"))).body).toMatchObject({ status: "succeeded", durability: "exit" });
    expect(commits).toHaveLength(2);
    expect((await api.invoke({ durability: "exit", active_tool_set })).body.durability).toBe("sync");
  });

  test("after an outage, no replica takes another's runs before that one has had time to come back", async () => {
    const { service, proxy, api: owner } = await behindProxy({ REPLICA_TIMEOUT_MS: "3000" });
    const otherProxy = await startCommitProxy(service.database.url ?? "");
    onTestFinished(otherProxy.close);
    const other = await service.start({ DATABASE_URL: otherProxy.url, REPLICA_TIMEOUT_MS: "6000" });
    const allLookDead = "select from synedrix.replicas having max(seen_at) < now() - interval '3500 ms'";
    await expectRunThrough(service, [owner, other], async () => {
      for (const each of [proxy, otherProxy]) each.setReachable(false);
      await eventually(async () => expect(await service.database.query(allLookDead)).toHaveLength(1));
      otherProxy.setReachable(true);
      // So many heartbeats span a sweep.
      const beats = new Set<unknown>();
      await eventually(async () => {
        beats.add((await service.database.query("select max(seen_at)::text from synedrix.replicas"))[0].max);
        expect(beats.size).toBeGreaterThan(4);
      });
      proxy.setReachable(true);
    });
  });
});
