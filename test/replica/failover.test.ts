import { describe, expect, onTestFinished, test } from "vitest";
import { type Api, ASYNC } from "../support/api.ts";
import { startCommitProxy } from "../support/commit-proxy.ts";
import { deploy, httpTool, iterativeAgent } from "../support/deployment.ts";
import { latch } from "../support/latch.ts";
import { postgresBin, queryOnce, startCluster } from "../support/postgres.ts";
import { eventually } from "../support/store.ts";

const tools = ["charge", "refund"];
const blueprint = {
  registry: {
    tools: { charge: httpTool("charge", { timeout_ms: 300_000 }), refund: httpTool("refund", { approval: "always" }) },
    agents: { agent: iterativeAgent(tools) },
  },
};

/** A run's name is its id, its input and the argument of its calls. A name with "refund" in it needs approval. */
const named = (name: string) => ({ invocation_id: name, input: name, active_tool_set: tools });

async function startPair() {
  // The strictest default that works, so that all that a failover runs is tried under it.
  const cluster = await startCluster({ moreSettings: { default_transaction_isolation: "repeatable read" } });
  onTestFinished(cluster.destroy);
  const proxy = await startCommitProxy(cluster.url);
  onTestFinished(proxy.close);
  const service = await deploy(blueprint);
  const survivor = await service.start({ DATABASE_URL: proxy.url, REPLICA_TIMEOUT_MS: "30000" });
  const standby = await cluster.addStandby();
  const [thinking, charging] = [latch(), latch()];
  service.model.script(async ({ input, turn }) => {
    if (input.startsWith("slow") && turn === 0) await thinking.opened;
    const call = (name: string) => ({ calls: [{ name, arguments: { run: input } }] });
    if (turn === 0) return call(input.includes("refund") ? "refund" : "charge");
    return turn === 1 && input.endsWith("pauses") ? call("refund") : "done";
  });
  service.tools.handle(({ body }) => (body.run.endsWith("in flight") ? charging.opened : undefined));
  const sent = () => service.tools.requests.map(({ body }) => body.run).toSorted();
  const startOther = () => service.start({ DATABASE_URL: cluster.url, REPLICA_TIMEOUT_MS: "1500" });
  return { cluster, standby, proxy, service, survivor, thinking, charging, sent, startOther };
}

const untilReady = (api: Api) => eventually(async () => expect((await api.get("/readyz")).status).toBe(200));

describe.skipIf(!postgresBin("initdb"))("a failover between two servers", { timeout: 120_000 }, () => {
  test("with synchronous replication repeats nothing, drops no result and asks nothing more", async () => {
    const { cluster, standby, service, survivor, charging, sent, startOther } = await startPair();
    await queryOnce(cluster.url, "alter system set synchronous_standby_names = '*'");
    await queryOnce(cluster.url, "select pg_reload_conf()");
    const states = () => queryOnce(cluster.url, "select sync_state from pg_stat_replication");
    await eventually(async () => expect(await states()).toEqual([{ sync_state: "sync" }]));
    const other = await startOther();
    await survivor.invoke(named("ended"));
    const { body: paused } = await survivor.invoke(named("refund"));
    await survivor.invoke(named("in flight"), ASYNC);
    await service.tools.waitFor(({ body }) => body.run === "in flight");

    await standby.takeAddress();
    charging.open();
    // A standby that is still read-only is an outage like any other.
    // The survivor gets as far as a commit, whose tries outlast the first tries to store the charge's result.
    for (const api of [other, survivor, survivor]) expect((await api.invoke(named("too early"))).status).toBe(503);
    await standby.promote();
    expect(await eventually(() => survivor.rested("in flight").then(mustHaveEnded))).toMatchObject({
      actions: [{ status: "succeeded" }],
      warnings: [],
    });
    await untilReady(other);
    expect((await other.invoke(named("ended"))).body).toMatchObject({ status: "succeeded", warnings: [] });
    expect((await other.decide(paused.approvals[0])).body.status).toBe("succeeded");
    expect(sent()).toEqual(["ended", "in flight", "refund"]);
  });

  test("to a standby that was behind repeats nothing unasked, whichever replica gets there first", async () => {
    const { cluster, standby, proxy, service, survivor, thinking, sent, startOther } = await startPair();
    const other = await startOther();
    await survivor.invoke(named("safely ended"));
    const { body: untouched } = await survivor.invoke(named("untouched refund"));
    const { body: approvedOnce } = await survivor.invoke(named("refund"));
    const { body: cancelled } = await survivor.invoke(named("cancelled refund"));
    const begun = ["slow, ends", "slow, pauses", "slow, in flight"];
    for (const name of begun) await survivor.invoke(named(name), ASYNC);
    await eventually(() => expect(service.model.requests.filter(({ input }) => begun.includes(input))).toHaveLength(3));
    const [{ lsn }] = await queryOnce<{ lsn: string }>(cluster.url, "select pg_current_wal_lsn() as lsn");
    const caughtUp = () => queryOnce(cluster.url, "select from pg_stat_replication where flush_lsn >= $1", [lsn]);
    await eventually(async () => expect(await caughtUp()).toHaveLength(1));
    await standby.fallBehind();

    thinking.open();
    await survivor.decide(approvedOnce.approvals[0]);
    await survivor.cancel(cancelled);
    await survivor.invoke(named("missing"));
    await Promise.all(["slow, ends", "slow, pauses"].map(survivor.rested));
    await service.tools.waitFor(({ body }) => body.run === "slow, in flight");
    const before = sent();
    expect(before).toEqual(["missing", "refund", "safely ended", ...begun.toSorted()]);

    // The replica that knows what was lost comes back last.
    proxy.setReachable(false);
    await standby.takeAddress();
    await standby.promote();
    const reported =
      "select from synedrix.replicas p, synedrix.epoch e where p.epoch_id = e.id and now() > began_at + '1 s'";
    await eventually(async () => expect(await queryOnce(cluster.url, reported)).toHaveLength(1));
    const early = [other.invoke(named("missing")), other.decide(approvedOnce.approvals[0]), other.get("/readyz")];
    expect((await Promise.all(early)).map(({ status }) => status)).toEqual([503, 503, 503]);
    proxy.setReachable(true);
    await Promise.all([other, survivor].map(untilReady));

    const asked = [
      (await other.invoke(named("missing"))).body,
      (await other.decide(approvedOnce.approvals[0])).body,
      (await other.decide(cancelled.approvals[0])).body,
      ...(await Promise.all(begun.map(other.rested))),
    ];
    for (const envelope of asked) {
      const pending = envelope.approvals.filter(({ status }) => status === "pending");
      expect(pending, envelope.invocation_id).toMatchObject([{ reasons: [{ code: "database_went_back" }] }]);
      expect(envelope.warnings).toEqual([expect.stringContaining("may have been sent already")]);
      expect(await other.read(envelope, "/audit")).toMatchObject({ valid: true });
    }
    expect(sent()).toEqual(before);

    // A person's word sends it, and runs that lost nothing are asked nothing.
    expect((await other.decide(asked[0].approvals[0])).body.status).toBe("succeeded");
    expect((await other.decide(untouched.approvals[0])).body.status).toBe("succeeded");
    expect((await other.invoke(named("new"))).body).toMatchObject({ status: "succeeded", warnings: [] });
    expect(sent()).toEqual([...before, "missing", "untouched refund", "new"].toSorted());
  });
});

function mustHaveEnded<Envelope extends { status: unknown }>(envelope: Envelope): Envelope {
  expect(envelope.status).toBe("succeeded");
  return envelope;
}
