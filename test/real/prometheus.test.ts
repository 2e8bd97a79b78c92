import { readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { parse, stringify } from "yaml";
import { BUSY_REGISTRY, haveBusyDay } from "../support/busy-day.ts";
import { PUBLIC_URL } from "../support/callbacks.ts";
import { createDeployment, type Deployment } from "../support/deployment.ts";
import { refusingUrl } from "../support/loopback.ts";
import { startPolicyServer } from "../support/policy-server.ts";
import { eventually } from "../support/store.ts";
import { createWorkplace } from "./program.ts";
import { prometheusProgram } from "./prometheus-programs.ts";

type Rule = { alert: string; expr: string };
type Panel = { title: string; targets?: { expr: string }[] };
type Sample = { metric: Record<string, string>; value: [number, string] };

const inRepository = (path: string) => fileURLToPath(new URL(`../../${path}`, import.meta.url));
const read = (path: string) => readFileSync(inRepository(path), "utf8");
const RULES: Rule[] = parse(read("deploy/prometheus/alerts.yml")).groups.flatMap(({ rules }) => rules);
const DASHBOARD = JSON.parse(read("deploy/grafana/dashboard.json"));
const QUERIES = (DASHBOARD.panels as Panel[]).flatMap(({ title, targets = [] }) =>
  targets.map(({ expr }) => ({ title, expr })),
);
const secretOf = (name: string) => `${name}-0123456789abcdef0123456789abcdef`;
const ROLES = { operator: ["invoker", "admin"], prometheus: ["auditor"] };

const workplace = createWorkplace();
let promtool: string;
beforeAll(async () => {
  promtool = await prometheusProgram("promtool");
});
afterAll(() => workplace.close());

test("promtool passes the rules' tests, in which each alert both fires and stays quiet", async () => {
  const file = "deploy/prometheus/alerts.test.yml";
  await workplace.run(promtool, ["test", "rules", inRepository(file)], {});
  const checks: { alertname: string; exp_alerts: unknown[] }[] = parse(read(file)).tests.flatMap(
    ({ alert_rule_test }) => alert_rule_test,
  );
  for (const { alert } of RULES) {
    const fires = checks.filter(({ alertname }) => alertname === alert).map(({ exp_alerts }) => exp_alerts.length > 0);
    expect(new Set(fires), alert).toEqual(new Set([true, false]));
  }
});

test("the runbook has a row for each alert, and for no other", () => {
  const rows = [...read("docs/runbook.md").matchAll(/^\| `(Synedrix\w+)`/gm)].map(([, name]) => name);
  expect(rows).toEqual(RULES.map(({ alert }) => alert));
});

describe("Prometheus, scraping two replicas with the shipped configuration", () => {
  let deployment: Deployment;
  let policy: Awaited<ReturnType<typeof startPolicyServer>>;
  let url: string;

  async function ask(path: string, query: Record<string, string> = {}) {
    const answer = JSON.parse(await (await fetch(`${url}/api/v1/${path}?${new URLSearchParams(query)}`)).text());
    expect(answer.error).toBeUndefined();
    return answer.data;
  }
  /** Fills in what Grafana would. */
  const filled = (expr: string) => expr.replaceAll("$job", "synedrix").replace(/\$__(rate_interval|range)/g, "5m");
  const samples = async (expr: string): Promise<Sample[]> => (await ask("query", { query: filled(expr) })).result;
  const values = async (expr: string) => (await samples(expr)).map(({ value }) => Number(value[1]));
  const panel = (name: string) => QUERIES.find(({ title }) => title === name)?.expr ?? "";

  beforeAll(async () => {
    policy = await startPolicyServer();
    const keys = Object.entries(ROLES).map(([name, roles]) => ({ name, roles, secret: secretOf(name) }));
    deployment = await createDeployment({
      registry: BUSY_REGISTRY,
      env: ({ TOOL_URL }) => ({
        ...policy.env,
        PUBLIC_URL,
        CALLBACK_ALLOWED_ORIGINS: TOOL_URL,
        API_KEYS: JSON.stringify(keys),
      }),
    });
    const replicas = [await deployment.start(), await deployment.start()].map((api) =>
      api.withKey(secretOf("operator")),
    );
    const config = parse(read("deploy/prometheus/prometheus.yml"));
    const [job] = config.scrape_configs;
    config.global = { scrape_interval: "1s", evaluation_interval: "1s" };
    job.static_configs = [{ targets: replicas.map((api) => new URL(api.url).host) }];
    config.scrape_configs.push({ job_name: "keyless", static_configs: job.static_configs });
    workplace.write(job.authorization.credentials_file, `${secretOf("prometheus")}\n`);
    workplace.write("alerts.yml", read("deploy/prometheus/alerts.yml"));
    const file = workplace.write("prometheus.yml", stringify(config, { aliasDuplicateObjects: false }));
    url = await refusingUrl();
    const args = [`--config.file=${file}`, `--web.listen-address=${new URL(url).host}`];
    await workplace.serve(
      await prometheusProgram("prometheus"),
      args,
      {},
      async () => (await fetch(`${url}/-/ready`)).ok,
    );
    await eventually(async () => expect(await values(panel("Replicas up"))).toEqual([2]));

    await haveBusyDay(deployment, policy, replicas);
    // Latencies have no series until the first call, so their rates need calls after a scrape of that.
    await eventually(async () => expect(await samples("synedrix_tool_call_duration_seconds_count")).not.toEqual([]));
    await eventually(async () => {
      await replicas[0].invoke({ input: "send", active_tool_set: ["send"] });
      expect(await samples(panel("Tool calls, 95th percentile"))).not.toEqual([]);
    });
  });
  afterAll(async () => {
    await deployment?.close();
    await policy?.close();
  });

  test("needs its key", () =>
    eventually(async () => {
      const { activeTargets } = await ask("targets");
      const states = activeTargets.map(({ scrapePool, health, lastError }) => `${scrapePool} ${health} ${lastError}`);
      const [refused, scraped] = [expect.stringMatching(/^keyless down .*401/), "synedrix up "];
      expect(states.sort()).toEqual([refused, refused, scraped, scraped]);
    }));

  test.each(QUERIES)("answers $title with a figure above zero", ({ title, expr }) =>
    eventually(async () => {
      const found = await values(expr);
      expect(found.length).toBeGreaterThan(0);
      expect(found.every(Number.isFinite)).toBe(true);
      // No run is active or queued at rest.
      if (title !== "Active and queued runs") expect(Math.max(...found)).toBeGreaterThan(0);
    }),
  );

  test("counts once what both replicas report", async () => {
    for (const title of ["Pending approvals", "Stops in force", "Failing deliveries"])
      expect(await values(panel(title)), title).toEqual([1]);
    await eventually(async () => {
      const waiting = (await samples(panel("Waiting runs"))).map(({ metric, value }) => [metric.kind, value[1]]);
      expect(Object.fromEntries(waiting)).toEqual({ stop: "1", policy: "1", callback: "1" });
    });
  });

  test("offers the job to the dashboard's variable", async () => {
    const { query } = DASHBOARD.templating.list.find(({ name }) => name === "job");
    const [, metric, label] = /^label_values\((\w+), (\w+)\)$/.exec(query) ?? [];
    expect(await ask(`label/${label}/values`, { "match[]": metric })).toEqual(["synedrix"]);
  });

  test("has every series that a rule selects, and raises the alerts that the day calls for", async () => {
    for (const { expr } of RULES)
      for (const [selector] of expr.matchAll(/synedrix_\w+({.*?})?/g))
        expect(await samples(selector), selector).not.toEqual([]);
    await eventually(async () => {
      const { alerts } = await ask("alerts");
      expect(alerts.map(({ labels, state }) => `${labels.alertname} ${state}`).sort()).toEqual([
        "SynedrixPolicyServerUnavailable pending",
        "SynedrixStopStillInForce pending",
        "SynedrixUnauthorizedCall firing",
      ]);
    });
  });
});
