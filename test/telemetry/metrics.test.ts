import { expect, onTestFinished, test } from "vitest";
import { createMetrics } from "../../src/telemetry/metrics.ts";
import type { Api } from "../support/api.ts";
import { BUSY_REGISTRY, haveBusyDay } from "../support/busy-day.ts";
import { PUBLIC_URL } from "../support/callbacks.ts";
import { deploy, iterativeAgent } from "../support/deployment.ts";
import { startPolicyServer } from "../support/policy-server.ts";
import { hasPostgres } from "../support/postgres.ts";
import { eventually } from "../support/store.ts";

/** Each series, without the prefix, and its value. */
async function scrape(api: Api): Promise<Record<string, number>> {
  const text: string = (await api.get("/metrics")).body;
  return Object.fromEntries(
    [...text.matchAll(/^synedrix_(.*) (\S+)$/gm)].map(([, name, value]) => [name, Number(value)]),
  );
}

const BUSY_GAUGES = {
  approvals_pending: 1,
  stops_in_force: 1,
  runs_queued: 0,
  'runs_waiting{kind="stop"}': 1,
  'runs_waiting{kind="policy"}': 1,
  'runs_waiting{kind="callback"}': 1,
  'deliveries_failing{target="callback"}': 1,
  'deliveries_failing{target="hitl_gateway"}': 0,
};
const AGES = ["approvals_oldest_age_seconds", 'deliveries_oldest_failing_age_seconds{target="callback"}'];
const BUSY_COUNTERS = {
  'denials_total{agent="agent",kind="denied"}': 2,
  'denials_total{agent="agent",kind="unauthorized"}': 1,
  'run_failures_total{code="limit_exceeded"}': 1,
  'refusals_total{code="agent_not_found"}': 1,
  'deliveries_total{target="callback",outcome="retrying"}': 1,
  'events_total{type="approval.requested"}': 1,
  'run_duration_seconds_count{agent="agent",status="succeeded"}': 4,
  'agent_cost_usd_total{agent="idle"}': 0,
};
const COST = 'agent_cost_usd_total{agent="agent"}';
const zeros = (names: string[]) => Object.fromEntries(names.map((name) => [name, 0]));

test.skipIf(!hasPostgres)(
  "every series starts at zero, gauges agree across replicas, and counters add up",
  async () => {
    const policy = await startPolicyServer();
    onTestFinished(policy.close);
    const deployment = await deploy({
      registry: BUSY_REGISTRY,
      env: ({ TOOL_URL }) => ({ ...policy.env, PUBLIC_URL, CALLBACK_ALLOWED_ORIGINS: TOOL_URL }),
    });
    const replicas = [await deployment.start(), await deployment.start()];
    const [first] = replicas;
    const gauges = [...Object.keys(BUSY_GAUGES), ...AGES];
    expect(await scrape(first)).toMatchObject(zeros([...gauges, ...Object.keys(BUSY_COUNTERS), COST]));

    const { stop, paused, unheard, stopped, unjudged, working } = await haveBusyDay(deployment, policy, replicas);
    for (const api of replicas) await eventually(async () => expect(await scrape(api)).toMatchObject(BUSY_GAUGES));
    await deployment.database.query("update synedrix.approvals set created_at = now() - interval '1 hour'");
    await deployment.database.query("update synedrix.deliveries set created_at = now() - interval '1 hour'");
    const [a, b] = await Promise.all(replicas.map(scrape));
    for (const name of AGES) expect(Math.floor(b[name] / 600)).toBe(6);
    expect(Object.fromEntries(Object.keys(BUSY_COUNTERS).map((name) => [name, a[name] + b[name]]))).toEqual(
      BUSY_COUNTERS,
    );
    const [{ cost_usd }] = (await first.get("/v1/usage")).body.items;
    expect(cost_usd).toBeGreaterThan(0);
    expect(a[COST] + b[COST]).toBeCloseTo(cost_usd, 9);
    expect(Object.keys({ ...a, ...b }).join()).not.toContain("made up");

    deployment.tools.handle(() => undefined);
    const [{ delivery_id }] = (await first.read(unheard, "/deliveries")).items;
    await first.send("POST", `/v1/invocations/${unheard.invocation_id}/deliveries/${delivery_id}/retry`);
    await Promise.all([first.decide(paused.approvals[0]), first.cancel(unjudged), first.cancel(working)]);
    await first.send("DELETE", `/v1/stops/${stop.stop_id}`);
    await first.rested(stopped);
    await eventually(async () => expect(await scrape(first)).toMatchObject(zeros(gauges)));

    deployment.writeRegistry({ ...BUSY_REGISTRY, agents: { ...BUSY_REGISTRY.agents, added: iterativeAgent() } });
    await first.reload();
    expect(await scrape(first)).toMatchObject(zeros(['agent_cost_usd_total{agent="added"}']));

    // A figure that cannot be read must not pass for a zero.
    await deployment.database.query("alter table synedrix.deliveries rename history to gone");
    expect(Object.keys(await scrape(first)).filter((name) => gauges.includes(name))).toEqual(["stops_in_force"]);
  },
);

test("serves metrics despite a failing gauge and a model server's odd numbers", async () => {
  const metrics = createMetrics();
  metrics.gauge("queued", "Runs queued.", async () => 4);
  metrics.gauge("broken", "Needs the database.", () => Promise.reject(new Error("down")));
  metrics.modelCall("default", "succeeded", 0.2, { input_tokens: 7, output_tokens: -1, cost_usd: null });
  const text = await metrics.render();
  expect(text).toContain("\nsynedrix_queued 4\n");
  expect(text).toContain('synedrix_model_tokens_total{model="default",direction="input"} 7');
  expect(text).not.toMatch(/^synedrix_broken/m);
});
