import type { Wait } from "../contract/envelope.ts";
import { type Backlog, type Pile, readBacklog } from "../store/backlog.ts";
import { DELIVERY_TARGETS } from "../store/deliveries.ts";
import type { GaugeValue } from "../telemetry/metrics.ts";
import type { Runtime } from "./runtime.ts";

const WAIT_KINDS: Wait["kind"][] = ["stop", "policy", "callback"];

function waitingByKind({ parked }: Backlog): GaugeValue {
  return WAIT_KINDS.map((kind) => ({
    labels: { kind },
    value: parked.reduce((sum, { kinds, count }) => sum + (kinds?.includes(kind) ? count : 0), 0),
  }));
}

function failingByTarget({ failing }: Backlog, figure: keyof Pile): GaugeValue {
  return DELIVERY_TARGETS.map((target) => ({
    labels: { target },
    value: failing.find((pile) => pile.target === target)?.[figure] ?? 0,
  }));
}

/** Every replica reports the same value for these, so a query takes their maximum and never their sum. */
const OF_DEPLOYMENT: [name: string, help: string, pick: (backlog: Backlog) => GaugeValue][] = [
  ["runs_queued", "Runs that wait for a slot", ({ queued }) => queued],
  ["runs_waiting", "Runs that wait for a stop, the policy server or a tool's callback", waitingByKind],
  ["approvals_pending", "Approvals that wait for a decision", ({ approvals }) => approvals.count],
  ["approvals_oldest_age_seconds", "Age of the oldest pending approval", ({ approvals }) => approvals.oldest_seconds],
  ["deliveries_failing", "Webhooks that failed and will be tried again", (all) => failingByTarget(all, "count")],
  [
    "deliveries_oldest_failing_age_seconds",
    "Age of the oldest failing webhook",
    (all) => failingByTarget(all, "oldest_seconds"),
  ],
];

export function registerGauges(runtime: Runtime): void {
  const { metrics, store, replica, stops } = runtime;
  // The gauges of a scrape, and scrapes that overlap, share one query, so a slow database gets no pile of them.
  let reading: Promise<Backlog | undefined> | undefined;
  const backlog = () => {
    reading ??= readBacklog(store).finally(() => {
      reading = undefined;
    });
    return reading;
  };
  metrics.gauge("runs_active", "Runs that this replica is running.", () => replica.active.size);
  for (const [name, help, pick] of OF_DEPLOYMENT)
    metrics.gauge(name, `${help}, in the whole deployment.`, () => backlog().then((read) => read && pick(read)));
  metrics.gauge("stops_in_force", "Stops that have not been lifted, in the whole deployment.", () => stops.count);
  metrics.trackAgents(() => runtime.catalog.registry.agents.keys());
}
